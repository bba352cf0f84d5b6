/* safetensors: the header's length in 8 bytes, the header, and the elements of every tensor with no gaps. The
 * header is a JSON object that gives each name a dtype, a shape, and a range of the bytes after it. */
#ifndef NEAP_IO_SAFETENSORS_H
#define NEAP_IO_SAFETENSORS_H

#include "runtime/io/json.h"

#define METADATA_KEY "__metadata__"

enum { LENGTH_BYTES = 8, LARGEST_HEADER = 100000000 };

static const char *const dtype_codes[NEAP_DTYPE_COUNT] = {
    [NEAP_BOOL] = "BOOL",   [NEAP_UINT8] = "U8",   [NEAP_INT8] = "I8",     [NEAP_INT16] = "I16",
    [NEAP_INT32] = "I32",   [NEAP_INT64] = "I64",  [NEAP_FLOAT16] = "F16", [NEAP_BFLOAT16] = "BF16",
    [NEAP_FLOAT32] = "F32", [NEAP_FLOAT64] = "F64"};

#endif
