/* The bytes that a reader decodes: a file's, or the caller's. */
#ifndef NEAP_IO_SOURCE_H
#define NEAP_IO_SOURCE_H

#include "runtime/core/tensor.h"

typedef struct source {
    neap_context *context;
    const char *path;  /* NULL for the caller's bytes */
    const char *bytes; /* NULL for a file that is read where it lies */
    int descriptor;
    int64_t size;
} source;

/* Decodes a source, with the options and results in `job`. */
typedef neap_status (*source_reader)(const source *from, void *job);

neap_status read_from_file(neap_context *context, const char *path, source_reader reader, void *job);
neap_status read_from_bytes(neap_context *context, const void *bytes, size_t count, source_reader reader,
                            void *job);

/* Refuses a range that goes past the end. */
neap_status source_read(const source *from, int64_t offset, int64_t count, void *to);
/* The same into a new uint8 tensor, with a zero byte after the range. */
neap_status source_read_text(const source *from, int64_t offset, int64_t count, neap_tensor **out);

/* Sets a message whose subject is the file, as in "'model.npy' is cut short". */
void source_blame(const char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define damaged(from, ...) (source_blame((from)->path, __VA_ARGS__), (from)->path ? NEAP_IO : NEAP_INVALID)

#endif
