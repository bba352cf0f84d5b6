/* A tensor whose elements lie in a file as they would in memory. */
#ifndef NEAP_IO_STORED_H
#define NEAP_IO_STORED_H

#include "runtime/io/source.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they lie in memory");

typedef struct stored_tensor {
    const char *name;   /* for messages */
    neap_layout layout; /* its dtype, its shape and the device that it goes to */
    int64_t offset;
    bool big_endian, column_major;
} stored_tensor;

/* Checks the shape, and gives the bytes that the elements take. */
neap_status stored_measure(const source *from, const stored_tensor *stored, int64_t *bytes);
/* It must have been measured, and found to lie within the source. The result is contiguous. */
neap_status stored_read(const source *from, const stored_tensor *stored, neap_tensor **out);

void from_big_endian(void *data, int64_t count, int64_t size);

#endif
