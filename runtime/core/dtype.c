/* Dtypes: names, promotion, ranges and single elements. */
#include "runtime/core/dtype.h"

#include <math.h>

#include "runtime/core/error.h"

static const struct {
    const char *name;
    int64_t lowest, highest;
} dtypes[NEAP_DTYPE_COUNT] = {
    [NEAP_BOOL] = {"bool", 0, 1},
    [NEAP_UINT8] = {"uint8", 0, UINT8_MAX},
    [NEAP_INT8] = {"int8", INT8_MIN, INT8_MAX},
    [NEAP_INT16] = {"int16", INT16_MIN, INT16_MAX},
    [NEAP_INT32] = {"int32", INT32_MIN, INT32_MAX},
    [NEAP_INT64] = {"int64", INT64_MIN, INT64_MAX},
    [NEAP_FLOAT16] = {.name = "float16"},
    [NEAP_BFLOAT16] = {.name = "bfloat16"},
    [NEAP_FLOAT32] = {.name = "float32"},
    [NEAP_FLOAT64] = {.name = "float64"},
};

const char *neap_dtype_name(neap_dtype dtype) {
    return (unsigned)dtype < NEAP_DTYPE_COUNT ? dtypes[dtype].name : nullptr;
}

size_t neap_dtype_size(neap_dtype dtype) {
    return (unsigned)dtype < NEAP_DTYPE_COUNT ? dtype_size(dtype) : 0;
}

neap_status neap_dtype_parse(const char *name, neap_dtype *out) {
    for (neap_dtype dtype = 0; dtype < NEAP_DTYPE_COUNT; dtype++)
        if (strcmp(name, dtypes[dtype].name) == 0) {
            *out = dtype;
            return NEAP_OK;
        }
    return invalid("unknown dtype '%.60s' (the dtypes are bool, uint8, int8, int16, int32, int64, float16, "
                   "bfloat16, float32 and float64)",
                   name);
}

neap_dtype dtype_promote(neap_dtype a, neap_dtype b) {
    neap_dtype low = a < b ? a : b, high = a < b ? b : a;
    if (low == NEAP_UINT8 && high == NEAP_INT8)
        return NEAP_INT16;
    return low == NEAP_FLOAT16 && high == NEAP_BFLOAT16 ? NEAP_FLOAT32 : high;
}

neap_value dtype_lowest(neap_dtype dtype) {
    return dtype_is_float(dtype) ? neap_real(-INFINITY) : neap_integer(dtypes[dtype].lowest);
}

neap_value dtype_highest(neap_dtype dtype) {
    return dtype_is_float(dtype) ? neap_real(INFINITY) : neap_integer(dtypes[dtype].highest);
}

static bool real_is_int64(double x) {
    return x >= -0x1p63 && x < 0x1p63 && x == (double)(int64_t)x;
}

bool number_is_whole(neap_value number) {
    if (number.kind != NEAP_REAL)
        return true;
    return real_is_int64(number.as.real) || (isfinite(number.as.real) && fabs(number.as.real) >= 0x1p63);
}

bool number_is_int64(neap_value number) {
    return number.kind == NEAP_INTEGER || (number.kind == NEAP_REAL && real_is_int64(number.as.real));
}

neap_status number_check_fits(neap_value number, neap_dtype dtype) {
    if (!value_is_number(number))
        return invalid("expected a number or a boolean, got %s", value_text(number).text);
    if (!dtype_is_integer(dtype) || number.kind == NEAP_BOOLEAN)
        return NEAP_OK;
    if (number_is_int64(number) && number_as_integer(number) >= dtypes[dtype].lowest &&
        number_as_integer(number) <= dtypes[dtype].highest)
        return NEAP_OK;
    return invalid("%s cannot hold %s (it holds whole numbers from %" PRId64 " to %" PRId64 ")",
                   dtypes[dtype].name, value_text(number).text, dtypes[dtype].lowest, dtypes[dtype].highest);
}

neap_status number_check_countable(neap_value number, neap_dtype dtype) {
    if (dtype_is_integer(dtype))
        return number_check_fits(number, dtype);
    const int64_t highest = dtype == NEAP_BOOL ? 1 : (int64_t)1 << dtype_precision(dtype);
    const int64_t lowest = dtype == NEAP_BOOL ? 0 : -highest, value = number_as_integer(number);
    if (value >= lowest && value <= highest)
        return NEAP_OK;
    return invalid("%s holds every whole number only from %" PRId64 " to %" PRId64 ", not as far as %" PRId64,
                   dtypes[dtype].name, lowest, highest, value);
}
