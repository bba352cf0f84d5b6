/* Reads versions 1 to 3 of .npy. The header is scanned, never evaluated. */
#include <stdlib.h>

#include "runtime/core/device.h"
#include "runtime/io/npy.h"
#include "runtime/io/stored.h"
#include "runtime/io/text.h"

enum { LONGEST_WORD = 32, LARGEST_HEADER = 1 << 20 };

typedef struct scanner {
    const source *from;
    const char *next; /* in text that ends with a zero byte */
} scanner;

typedef struct request {
    neap_device device;
    neap_tensor **out;
} request;

static neap_status unexpected(const scanner *s, const char *wanted) {
    return damaged(s->from, "has a damaged header: expected %s at \"%.*s\"", wanted,
                   (int)text_valid_length(s->next, min_i64((int64_t)strcspn(s->next, "\n"), 20)), s->next);
}

static bool take(scanner *s, const char *token) {
    s->next += strspn(s->next, " \t\r\n");
    const bool found = strncmp(s->next, token, strlen(token)) == 0;
    s->next += found ? strlen(token) : 0;
    return found;
}

static neap_status take_string(scanner *s, char word[LONGEST_WORD]) {
    const char *end = take(s, "'") || take(s, "\"") ? strchr(s->next, s->next[-1]) : nullptr;
    if (!end || end - s->next >= LONGEST_WORD)
        return unexpected(s, "a short string");
    *(char *)mempcpy(word, s->next, end - s->next) = 0;
    s->next = end + 1;
    return NEAP_OK;
}

static const char *kind_name(char kind) {
    switch (kind) {
    case 'O': return "pickled Python objects";
    case 'u': return "unsigned integers";
    case 'f': return "extended floats";
    case 'c': return "complex numbers";
    case 'S':
    case 'U': return "strings";
    case 'M':
    case 'm': return "dates or durations";
    default: return "elements";
    }
}

static neap_status take_dtype(scanner *s, stored_tensor *array) {
    char descr[LONGEST_WORD] = "";
    if (take(s, "["))
        return damaged(s->from, "holds a structured array; save each field as an array of its own");
    TRY(take_string(s, descr));
    const char *code = descr + (descr[0] && strchr("<>|=", descr[0]));
    array->big_endian = descr[0] == '>';
    for (neap_dtype dtype = 0; dtype < NEAP_DTYPE_COUNT; dtype++)
        if (npy_codes[dtype] && strcmp(code, npy_codes[dtype]) == 0) {
            array->layout.dtype = dtype;
            return NEAP_OK;
        }
    return damaged(s->from, "holds %s of dtype '%s', which neap lacks; convert the array with astype",
                   kind_name(code[0]), descr);
}

static neap_status take_order(scanner *s, stored_tensor *array) {
    array->column_major = take(s, "True");
    return array->column_major || take(s, "False") ? NEAP_OK : unexpected(s, "True or False");
}

static neap_status take_shape(scanner *s, stored_tensor *array) {
    neap_layout *layout = &array->layout;
    if (!take(s, "("))
        return unexpected(s, "a shape");
    for (bool more = true; !take(s, ")"); more = take(s, ",")) {
        if (!more || !is_digit(*s->next))
            return unexpected(s, "a size or the end of the shape");
        if (layout->rank == NEAP_MAX_RANK)
            return damaged(s->from, "has more dimensions than a tensor's %d", NEAP_MAX_RANK);
        char *end;
        layout->shape[layout->rank++] = strtoll(s->next, &end, 10);
        s->next = end + (*end == 'L'); /* as Python 2 wrote them */
    }
    return NEAP_OK;
}

static neap_status take_dict(scanner *s, stored_tensor *array) {
    static const struct {
        const char *key;
        neap_status (*take)(scanner *s, stored_tensor *array);
    } fields[] = {{"descr", take_dtype}, {"fortran_order", take_order}, {"shape", take_shape}};
    enum { FIELDS = sizeof fields / sizeof *fields };
    bool seen[FIELDS] = {false};
    for (int i = 0; i < FIELDS; i++) {
        char key[LONGEST_WORD] = "";
        if (!take(s, i == 0 ? "{" : ","))
            return unexpected(s, "a dict of descr, fortran_order and shape");
        TRY(take_string(s, key));
        int field = 0;
        while (field < FIELDS && strcmp(key, fields[field].key) != 0)
            field++;
        if (field == FIELDS || seen[field] || !take(s, ":"))
            return unexpected(s, "descr, fortran_order and shape, once each,");
        seen[field] = true;
        TRY(fields[field].take(s, array));
    }
    take(s, ",");
    return take(s, "}") && take(s, "") && !*s->next ? NEAP_OK : unexpected(s, "the end of the header");
}

static neap_status read_header(const source *from, stored_tensor *array) {
    uint8_t start[LENGTH_OFFSET] = {};
    TRY(source_read(from, 0, min_i64(from->size, sizeof start), start));
    if (memcmp(start, NPY_MAGIC, MAGIC_BYTES) != 0)
        return refuse_format(from, "an .npy file", "it does not start as one does");
    const int major = start[MAGIC_BYTES], minor = start[MAGIC_BYTES + 1], length_bytes = major > 1 ? 4 : 2;
    uint32_t length = 0;
    TRY(source_read(from, LENGTH_OFFSET, length_bytes, &length));
    if (major < 1 || major > 3 || minor != 0)
        return damaged(from, "is in version %d.%d of .npy, but neap reads 1.0, 2.0 and 3.0", major, minor);
    if (length > LARGEST_HEADER)
        return damaged(from, "has a header of %" PRIu32 " bytes, but the limit is %d", length,
                       LARGEST_HEADER);
    array->offset = LENGTH_OFFSET + length_bytes + (int64_t)length;
    neap_tensor *text;
    TRY(source_read_text(from, LENGTH_OFFSET + length_bytes, length, &text));
    const neap_status status = take_dict(&(scanner){from, text->layout.data}, array);
    neap_release(text);
    return status;
}

static neap_status read_array(const source *from, void *job) {
    const request *wanted = job;
    stored_tensor array = {.name = "the array", .layout.device = wanted->device};
    int64_t bytes;
    TRY(device_check(wanted->device));
    TRY(read_header(from, &array));
    TRY(stored_measure(from, &array, &bytes));
    const int64_t available = from->size - array.offset;
    if (bytes != available)
        return damaged(from, "is %s: shape %s takes %" PRId64 " bytes, but %" PRId64 " follow the header",
                       bytes > available ? "cut short" : "too long", shape_text(&array.layout).text, bytes,
                       available);
    return stored_read(from, &array, wanted->out);
}

neap_status neap_load_npy(neap_context *context, const char *path, neap_device device, neap_tensor **out) {
    return error_in("load_npy", read_from_file(context, path, read_array, &(request){device, out}));
}

neap_status neap_decode_npy(neap_context *context, const void *bytes, size_t count, neap_device device,
                            neap_tensor **out) {
    return error_in("decode_npy",
                    read_from_bytes(context, bytes, count, read_array, &(request){device, out}));
}
