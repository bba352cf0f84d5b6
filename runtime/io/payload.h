/* What both writers make: a header, and then the elements of each tensor in row-major order. */
#ifndef NEAP_IO_PAYLOAD_H
#define NEAP_IO_PAYLOAD_H

#include "neap.h"

typedef struct payload {
    const char *header;
    int64_t header_bytes;
    const neap_named_tensor *tensors;
    size_t count;
} payload;

/* Replaces the file at `path`. If that is NULL, gives the bytes as a uint8 tensor instead. */
neap_status payload_deliver(neap_context *context, const payload *p, const char *path, neap_tensor **out);

#endif
