/* IDX files, the format of MNIST: two zero bytes, a type code, the rank, the sizes as 32-bit integers, then
 * the elements in row-major order. All is big-endian. zlib reads plain and gzipped files alike. */
#include <errno.h>
#include <fcntl.h>
#include <stdckdint.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "runtime/io/stored.h"

enum { READ_BUFFER = 1 << 17, LARGEST_READ = 1 << 30, DEFLATE_BEST_RATIO = 1032 };

typedef struct idx_file {
    gzFile stream;
    const char *path;
    int64_t most_bytes; /* that the file's length could stand for */
} idx_file;

/* Gives fewer bytes than `wanted` only at the end of the file. */
static neap_status read_bytes(const idx_file *file, void *to, int64_t wanted, int64_t *got) {
    int read = 1, error;
    for (*got = 0; *got < wanted && read > 0; *got += max_i64(read, 0))
        read = gzread(file->stream, (char *)to + *got, (unsigned)min_i64(wanted - *got, LARGEST_READ));
    const char *message = gzerror(file->stream, &error), *reason = strstr(message, ": ");
    return error == Z_OK ? NEAP_OK : damaged(file, "cannot be read: %s", reason ? reason + 2 : message);
}

static neap_dtype dtype_of(uint8_t code) {
    switch (code) {
    case 0x08: return NEAP_UINT8;
    case 0x09: return NEAP_INT8;
    case 0x0B: return NEAP_INT16;
    case 0x0C: return NEAP_INT32;
    case 0x0D: return NEAP_FLOAT32;
    case 0x0E: return NEAP_FLOAT64;
    default: return NEAP_DTYPE_COUNT;
    }
}

static neap_status read_header(const idx_file *file, neap_layout *layout) {
    uint8_t magic[4] = {};
    uint32_t sizes[NEAP_MAX_RANK] = {};
    int64_t got;
    TRY(read_bytes(file, magic, sizeof magic, &got));
    *layout = (neap_layout){.dtype = dtype_of(magic[2]), .device = NEAP_CPU, .rank = magic[3]};
    if (got < 4 || magic[0] != 0 || magic[1] != 0 || layout->dtype == NEAP_DTYPE_COUNT)
        return damaged(file, "is not an IDX file: %s",
                       got < 4 ? "it is shorter than a header"
                               : "it does not start with two zero bytes and a type code");
    if (layout->rank > NEAP_MAX_RANK)
        return damaged(file, "has %d dimensions, but a tensor has at most %d", layout->rank, NEAP_MAX_RANK);
    TRY(read_bytes(file, sizes, (int64_t)4 * layout->rank, &got));
    if (got < (int64_t)4 * layout->rank)
        return damaged(file, "is cut short: it ends within its %d sizes", layout->rank);
    from_big_endian(sizes, layout->rank, 4);
    for (int d = 0; d < layout->rank; d++)
        layout->shape[d] = sizes[d];
    if (shape_check(layout->shape, layout->rank) ||
        layout_span(layout, 0, layout->rank) * dtype_size(layout->dtype) > file->most_bytes)
        return damaged(file, "is cut short: it is too small to hold shape %s", shape_text(layout).text);
    return NEAP_OK;
}

/* Reading on to the end also makes zlib verify its checksum. */
static neap_status read_elements(const idx_file *file, const neap_layout *layout) {
    const int64_t bytes = layout->numel * dtype_size(layout->dtype);
    int64_t got;
    TRY(read_bytes(file, layout->data, bytes, &got));
    if (got < bytes)
        return damaged(file, "is cut short: shape %s needs %" PRId64 " bytes, but it has %" PRId64,
                       shape_text(layout).text, bytes, got);
    char extra;
    TRY(read_bytes(file, &extra, 1, &got));
    if (got > 0)
        return damaged(file, "has more data than its shape %s needs", shape_text(layout).text);
    from_big_endian(layout->data, layout->numel, dtype_size(layout->dtype));
    return NEAP_OK;
}

static neap_status open_file(idx_file *file) {
    const int descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return damaged(file, "cannot be opened: %s", strerror(errno));
    struct stat info;
    if (fstat(descriptor, &info) != 0 || !S_ISREG(info.st_mode) ||
        ckd_mul(&file->most_bytes, info.st_size, DEFLATE_BEST_RATIO))
        file->most_bytes = INT64_MAX;
    file->stream = gzdopen(descriptor, "rb");
    if (!file->stream) {
        close(descriptor);
        return neap_fail(NEAP_NO_MEMORY, "out of memory: zlib could not start");
    }
    gzbuffer(file->stream, READ_BUFFER);
    return NEAP_OK;
}

neap_status neap_read_idx(neap_context *context, const char *path, neap_tensor **out) {
    idx_file file = {.path = path};
    TRY(error_in("read_idx", open_file(&file)));
    neap_layout layout;
    neap_tensor *tensor = nullptr;
    neap_status status = read_header(&file, &layout);
    if (!status)
        status = tensor_new(context, &layout, &tensor);
    if (!status)
        status = read_elements(&file, &tensor->layout);
    gzclose(file.stream);
    if (status)
        neap_release(tensor);
    else
        *out = tensor;
    return error_in("read_idx", status);
}
