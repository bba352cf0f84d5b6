/* Single elements in host memory, as plain numbers. */
#ifndef NEAP_KERNELS_ELEMENT_H
#define NEAP_KERNELS_ELEMENT_H

#include "kernels/dtype.h"

static inline double number_as_real(neap_value number) {
    if (number.kind == NEAP_REAL)
        return number.as.real;
    return number.kind == NEAP_INTEGER ? (double)number.as.integer : number.as.boolean;
}

/* A real must be whole and in range. */
static inline int64_t number_as_integer(neap_value number) {
    if (number.kind == NEAP_REAL)
        return (int64_t)number.as.real;
    return number.kind == NEAP_INTEGER ? number.as.integer : number.as.boolean;
}

static inline neap_value element_read(const void *element, neap_dtype dtype) {
    switch (dtype) {
    case NEAP_BOOL: return neap_boolean(*(const uint8_t *)element != 0);
    case NEAP_UINT8: return neap_integer(*(const uint8_t *)element);
    case NEAP_INT8: return neap_integer(*(const int8_t *)element);
    case NEAP_INT16: return neap_integer(*(const int16_t *)element);
    case NEAP_INT32: return neap_integer(*(const int32_t *)element);
    case NEAP_INT64: return neap_integer(*(const int64_t *)element);
    case NEAP_FLOAT16: return neap_real(float16_to_float(*(const uint16_t *)element));
    case NEAP_BFLOAT16: return neap_real(bfloat16_to_float(*(const uint16_t *)element));
    case NEAP_FLOAT32: return neap_real(*(const float *)element);
    default: return neap_real(*(const double *)element);
    }
}

/* An integer dtype must be able to hold the number. */
static inline void element_write(void *element, neap_dtype dtype, neap_value number) {
    switch (dtype) {
    case NEAP_BOOL: *(uint8_t *)element = number_as_real(number) != 0; break;
    case NEAP_UINT8:
    case NEAP_INT8: *(uint8_t *)element = (uint8_t)number_as_integer(number); break;
    case NEAP_INT16: *(int16_t *)element = (int16_t)number_as_integer(number); break;
    case NEAP_INT32: *(int32_t *)element = (int32_t)number_as_integer(number); break;
    case NEAP_INT64: *(int64_t *)element = number_as_integer(number); break;
    case NEAP_FLOAT16: *(uint16_t *)element = float_to_float16((float)number_as_real(number)); break;
    case NEAP_BFLOAT16: *(uint16_t *)element = float_to_bfloat16((float)number_as_real(number)); break;
    case NEAP_FLOAT32: *(float *)element = (float)number_as_real(number); break;
    default: *(double *)element = number_as_real(number); break;
    }
}

#endif
