/* Writes version 1 of .npy, byte for byte as NumPy does. */
#include <stdio.h>

#include "runtime/io/npy.h"
#include "runtime/io/payload.h"

/* NumPy leaves room for the first size to grow to SIZE_DIGITS in place. */
enum { DICT_OFFSET = LENGTH_OFFSET + 2, ALIGNMENT = 64, SIZE_DIGITS = 21, LARGEST_HEADER = 512 };

/* Returns its size. */
static int print_header(const neap_layout *layout, char header[LARGEST_HEADER]) {
    const short_text braced = shape_text(layout);
    const char *sizes = braced.text + 1;
    const int end =
        DICT_OFFSET + snprintf(header + DICT_OFFSET, LARGEST_HEADER - DICT_OFFSET,
                               "{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                               dtype_size(layout->dtype) == 1 ? '|' : '<', npy_codes[layout->dtype],
                               (int)strlen(sizes) - 1, sizes, layout->rank == 1 ? "," : "");
    const int room = layout->rank ? SIZE_DIGITS - (int)strcspn(sizes, ",}") : 0;
    const int size = (int)round_up(end + room + 2, ALIGNMENT);
    memset(header + end, ' ', size - end);
    header[size - 1] = '\n';
    memcpy(mempcpy(header, NPY_MAGIC "\1\0", LENGTH_OFFSET), &(uint16_t){size - DICT_OFFSET}, 2);
    return size;
}

static neap_status write_array(neap_context *context, neap_tensor *tensor, const char *path,
                               neap_tensor **out) {
    if (!npy_codes[tensor->layout.dtype])
        return invalid("NumPy has no %s; cast the tensor to float32, or use safetensors",
                       neap_dtype_name(tensor->layout.dtype));
    char header[LARGEST_HEADER];
    const int size = print_header(&tensor->layout, header);
    return payload_deliver(context, &(payload){header, size, &(neap_named_tensor){"", tensor}, 1}, path, out);
}

neap_status neap_save_npy(neap_context *context, const char *path, neap_tensor *tensor) {
    return error_in("save_npy", write_array(context, tensor, path, nullptr));
}

neap_status neap_encode_npy(neap_context *context, neap_tensor *tensor, neap_tensor **out) {
    return error_in("encode_npy", write_array(context, tensor, nullptr, out));
}
