/* NumPy's .npy: a magic string, a version in two bytes, the header's length, the header, and the elements.
 * The header is a Python dict, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }. */
#ifndef NEAP_IO_NPY_H
#define NEAP_IO_NPY_H

#include "runtime/io/signature.h"

enum { MAGIC_BYTES = sizeof NPY_MAGIC - 1, LENGTH_OFFSET = MAGIC_BYTES + 2 };

/* The kind and size in a 'descr', after its byte order. NumPy has no bfloat16. */
static const char *const npy_codes[NEAP_DTYPE_COUNT] = {
    [NEAP_BOOL] = "b1",    [NEAP_UINT8] = "u1",   [NEAP_INT8] = "i1",
    [NEAP_INT16] = "i2",   [NEAP_INT32] = "i4",   [NEAP_INT64] = "i8",
    [NEAP_FLOAT16] = "f2", [NEAP_FLOAT32] = "f4", [NEAP_FLOAT64] = "f8"};

#endif
