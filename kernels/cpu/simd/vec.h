/* The vector of the instruction set and arithmetic type being compiled.
 * The build defines SIMD_ISA (a name), SIMD_TYPE (a name) and SIMD_<TYPE>. */
#ifndef NEAP_KERNELS_CPU_SIMD_VEC_H
#define NEAP_KERNELS_CPU_SIMD_VEC_H

#include <math.h>

#include "kernels/cpu/simd/loops.h"

#define PASTE_NOW(a, b, c, d, e) a##b##c##d##e
#define PASTE(a, b, c, d, e) PASTE_NOW(a, b, c, d, e)
/* The name under which this object exports its table, such as map_f32_avx2. */
#define SIMD_TABLE(name) PASTE(name, _, SIMD_TYPE, _, SIMD_ISA)

extern const convert_loops SIMD_TABLE(convert);
#define load_tile SIMD_TABLE(convert).load

/* For a loop of a few constant steps, so that what it indexes stays in registers. */
#define FOR_UNROLLED(...) _Pragma("GCC unroll 16") for (__VA_ARGS__)

#if defined(SIMD_f32)
typedef float elem;
typedef int32_t elem_bits;
#define ELEM_DTYPE NEAP_FLOAT32
#define ELEM_BYTES 4
#define X86_SUFFIX ps
#define X86_SUFFIX_TEXT "ps"
#elif defined(SIMD_f64)
typedef double elem;
typedef int64_t elem_bits;
#define ELEM_DTYPE NEAP_FLOAT64
#define ELEM_BYTES 8
#define X86_SUFFIX pd
#define X86_SUFFIX_TEXT "pd"
#elif defined(SIMD_u8)
typedef uint8_t elem;
typedef int8_t elem_bits;
#define ELEM_DTYPE NEAP_UINT8
#define ELEM_BYTES 1
#elif defined(SIMD_i16)
typedef int16_t elem, elem_bits;
#define ELEM_DTYPE NEAP_INT16
#define ELEM_BYTES 2
#elif defined(SIMD_i32)
typedef int32_t elem, elem_bits;
#define ELEM_DTYPE NEAP_INT32
#define ELEM_BYTES 4
#define ELEM_LOWEST INT32_MIN
#define ELEM_HIGHEST INT32_MAX
#else
typedef int64_t elem, elem_bits;
#define ELEM_DTYPE NEAP_INT64
#define ELEM_BYTES 8
#define ELEM_LOWEST INT64_MIN
#define ELEM_HIGHEST INT64_MAX
#endif

#if defined(SIMD_f32) || defined(SIMD_f64)
#define ELEM_IS_FLOAT 1
#define ELEM_LOWEST (-INFINITY)
#define ELEM_HIGHEST INFINITY
#else
#define ELEM_IS_FLOAT 0
#endif

/* Defining VECTOR_BYTES selects plain C at that width, as on a processor that has no branch below. */
#if defined(VECTOR_BYTES)
#elif defined(__AVX512F__)
#define VECTOR_BYTES 64
#define X86_PREFIX _mm512
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define X86_PREFIX _mm256
#elif defined(__SSE2__)
#define VECTOR_BYTES 16
#define X86_PREFIX _mm
#elif defined(__aarch64__)
#define VECTOR_BYTES 16
#define ARM_NEON 1
#else
#define VECTOR_BYTES 16
#endif

#if defined(X86_PREFIX) && VECTOR_BYTES > 16
#include <immintrin.h>
#elif defined(X86_PREFIX)
#include <emmintrin.h>
#elif defined(ARM_NEON)
#include <arm_neon.h>
#endif

#if defined(X86_PREFIX) && ELEM_IS_FLOAT
#define X86(name) PASTE(X86_PREFIX, _, name, _, X86_SUFFIX)
#endif

#define LANES ((int64_t)(VECTOR_BYTES / ELEM_BYTES))

typedef elem vec __attribute__((vector_size(VECTOR_BYTES)));
/* The result of comparing vectors: each lane is all ones or all zeros. */
typedef elem_bits mask __attribute__((vector_size(VECTOR_BYTES)));

/* Subtracting zero broadcasts, and unlike adding it keeps the sign of -0. */
#define v_splat(x) ((elem)(x) - (vec){})
#define v_pick(condition, yes, no) v_blend((mask)(condition), yes, no)
#define v_all(condition) v_all_set((mask)(condition))

INLINE vec v_blend(mask condition, vec yes, vec no) {
    return (vec)((condition & (mask)yes) | (~condition & (mask)no));
}

INLINE bool v_all_set(mask condition) {
#if defined(X86_PREFIX) && VECTOR_BYTES == 32
    return _mm256_movemask_epi8((__m256i)condition) == -1;
#elif defined(X86_PREFIX) && VECTOR_BYTES == 64
    return _mm512_movepi8_mask((__m512i)condition) == UINT64_MAX;
#else
    elem_bits all = -1;
    for (int i = 0; i < LANES; i++)
        all &= condition[i];
    return all != 0;
#endif
}

/* Set in the first `count` lanes. */
INLINE mask v_first(int64_t count) {
    mask lane = {};
    FOR_UNROLLED (int i = 0; i < LANES; i++)
        lane[i] = i;
    return (mask)(lane < (elem_bits)count);
}

INLINE vec v_load(const elem *from) {
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void v_store(elem *to, vec x) {
    memcpy(to, &x, sizeof x);
}

/* The `_some` pair touches `count` elements, or one vector if that is fewer. Other lanes load as 0. */
INLINE vec v_load_some(const elem *from, int64_t count) {
    if (count >= LANES)
        return v_load(from);
#if defined(X86_PREFIX) && VECTOR_BYTES == 64
    return (vec)_mm512_maskz_loadu_epi8((1ULL << (count * ELEM_BYTES)) - 1, from);
#elif defined(X86_PREFIX) && VECTOR_BYTES == 32 && ELEM_BYTES >= 4
    return (vec)_mm256_maskload_ps((const float *)from, (__m256i)v_first(count));
#elif ELEM_BYTES < 4
    vec x = {};
    memcpy(&x, from, count * sizeof *from);
    return x;
#else
    vec x = {};
    FOR_UNROLLED (int i = 0; i < LANES - 1; i++)
        x[i] = i < count ? from[i] : 0;
    return x;
#endif
}

INLINE void v_store_some(elem *to, vec x, int64_t count) {
    if (count >= LANES) {
        v_store(to, x);
        return;
    }
#if defined(X86_PREFIX) && VECTOR_BYTES == 64
    _mm512_mask_storeu_epi8(to, (1ULL << (count * ELEM_BYTES)) - 1, (__m512i)x);
#else
    /* In halving pieces: AVX2's masked store is microcoded on AMD. */
    const elem *from = (const elem *)&x;
    FOR_UNROLLED (int64_t piece = LANES / 2; piece > 0; piece /= 2) {
        if (count & piece) {
            memcpy(to, from, piece * sizeof *to);
            to += piece;
            from += piece;
        }
    }
#endif
}

INLINE vec v_load_padded(const elem *from, int64_t count, vec padding) {
    return count >= LANES ? v_load(from) : v_blend(v_first(count), v_load_some(from, count), padding);
}

INLINE mask v_isnan(vec x) {
    vec same = x;
    return (mask)(x != same);
}

/* With AVX, GCC turns these intrinsics into a comparison and a blend, and often fails to turn them back. */
#if defined(X86) && VECTOR_BYTES > 16 && !defined(__clang__)
#define X86_EXTREME(name, x, y) \
    ({ \
        vec extreme; \
        __asm__("v" #name X86_SUFFIX_TEXT " %2, %1, %0" : "=v"(extreme) : "v"(x), "vm"(y)); \
        extreme; \
    })
#else
#define X86_EXTREME(name, x, y) X86(name)(x, y)
#endif

/* These two return `y` where either is NaN. */
INLINE vec v_lesser(vec x, vec y) {
#ifdef X86
    return X86_EXTREME(min, x, y);
#else
    return v_pick(x < y, x, y);
#endif
}

INLINE vec v_greater(vec x, vec y) {
#ifdef X86
    return X86_EXTREME(max, x, y);
#else
    return v_pick(x > y, x, y);
#endif
}

/* x y + z, in one rounding where the hardware has that. Nothing else is ever contracted. */
INLINE vec v_fma(vec x, vec y, vec z) {
#if defined(X86) && VECTOR_BYTES > 16
    return X86(fmadd)(x, y, z);
#elif defined(ARM_NEON) && defined(SIMD_f32)
    return vfmaq_f32(z, x, y);
#elif defined(ARM_NEON) && defined(SIMD_f64)
    return vfmaq_f64(z, x, y);
#else
    return x * y + z;
#endif
}

#ifdef SIMD_f32
typedef uint32_t unsigned_lanes __attribute__((vector_size(VECTOR_BYTES)));

/* float_to_bfloat16, in the high half of each lane. The low half is junk. */
INLINE unsigned_lanes v_round_to_bfloat16(vec x) {
    const unsigned_lanes bits = (unsigned_lanes)x;
    const vec rounded = (vec)(bits + 0x7fff + (bits >> 16 & 1));
#if defined(X86) && VECTOR_BYTES == 32
    return (unsigned_lanes)_mm256_blendv_ps(rounded, v_splat(NAN), (vec)v_isnan(x));
#else
    return (unsigned_lanes)v_blend(v_isnan(x), v_splat(NAN), rounded);
#endif
}
#endif

/* Lane i takes lane order[i]. */
INLINE vec v_permute(vec x, mask order) {
#ifdef __clang__
    vec moved = x;
    FOR_UNROLLED (int i = 0; i < LANES; i++)
        moved[i] = x[order[i]];
    return moved;
#else
    return __builtin_shuffle(x, order);
#endif
}

/* Lane i takes lane i ^ distance: log2(LANES) such steps combine every lane with every other. */
INLINE vec v_exchange(vec x, int distance) {
    mask order = {};
    FOR_UNROLLED (int i = 0; i < LANES; i++)
        order[i] = i ^ distance;
    return v_permute(x, order);
}

/* The sum of the lanes, in every lane. */
INLINE vec v_total(vec x) {
    FOR_UNROLLED (int distance = LANES / 2; distance > 0; distance /= 2)
        x += v_exchange(x, distance);
    return x;
}

/* Runs the statement for each vector of `count` elements, with `at` its start and `some` its length. The
 * statement is written out twice, so that whole vectors are compiled with no test of their length. */
#define FOR_VECTORS(count, ...) \
    do { \
        int64_t at = 0; \
        for (; at + LANES <= (count); at += LANES) { \
            const int64_t some = LANES; \
            __VA_ARGS__; \
        } \
        if (at < (count)) { \
            const int64_t some = ((count) - at) & (LANES - 1); \
            __VA_ARGS__; \
        } \
    } while (0)

#endif
