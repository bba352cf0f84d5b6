/* Facts about element types that kernels and the runtime share. */
#ifndef NEAP_KERNELS_DTYPE_H
#define NEAP_KERNELS_DTYPE_H

#include <string.h>

#include "neap.h"

static inline int64_t dtype_size(neap_dtype dtype) {
    static const uint8_t sizes[NEAP_DTYPE_COUNT] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
    return sizes[dtype];
}

static inline bool dtype_is_float(neap_dtype dtype) {
    return dtype >= NEAP_FLOAT16;
}

static inline bool dtype_is_integer(neap_dtype dtype) {
    return dtype != NEAP_BOOL && !dtype_is_float(dtype);
}

/* The significant bits of a float dtype. */
static inline int dtype_precision(neap_dtype dtype) {
    static const uint8_t bits[NEAP_DTYPE_COUNT] = {0, 0, 0, 0, 0, 0, 11, 8, 24, 53};
    return bits[dtype];
}

/* Every kernel can compute in these four types; the narrow dtypes are widened on the way in. */
static inline neap_dtype dtype_widened(neap_dtype dtype) {
    if (dtype < NEAP_INT32)
        return NEAP_INT32;
    return dtype == NEAP_FLOAT16 || dtype == NEAP_BFLOAT16 ? NEAP_FLOAT32 : dtype;
}

/* An integer dtype of the same size, for moving bits. */
static inline neap_dtype dtype_as_bits(neap_dtype dtype) {
    const int64_t size = dtype_size(dtype);
    return size == 8 ? NEAP_INT64 : size == 4 ? NEAP_INT32 : size == 2 ? NEAP_INT16 : NEAP_UINT8;
}

static inline uint32_t float_bits(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline float bfloat16_to_float(uint16_t half) {
    return float_from_bits((uint32_t)half << 16);
}

/* Both narrowings round to nearest, ties to even. */
static inline uint16_t float_to_bfloat16(float x) {
    uint32_t bits = float_bits(x);
    return (uint16_t)(x != x ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

static inline float float16_to_float(uint16_t half) {
    uint32_t magnitude = half & 0x7fffU, sign = (uint32_t)(half & 0x8000U) << 16;
    if (magnitude < 0x400)
        return float_from_bits(sign | float_bits((float)magnitude * 0x1p-24F));
    uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    return float_from_bits(sign | ((magnitude << 13) + (rebias << 23)));
}

static inline uint16_t float_to_float16(float x) {
    uint32_t magnitude = float_bits(x) & 0x7fffffffU, sign = (float_bits(x) >> 16) & 0x8000U;
    if (magnitude >= float_bits(65536.0F))
        return (uint16_t)(sign | (x != x ? 0x7e00 : 0x7c00));
    /* Floats near 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding. */
    if (magnitude < float_bits(0x1p-14F))
        return (uint16_t)(sign | (float_bits(float_from_bits(magnitude) + 0.5F) - float_bits(0.5F)));
    return (uint16_t)(sign | ((magnitude - ((127U - 15) << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13));
}

#endif
