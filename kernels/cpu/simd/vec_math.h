/* Mathematical functions on vectors: the vocabulary of formulas.h, for the CPU. */
#ifndef NEAP_KERNELS_CPU_SIMD_VEC_MATH_H
#define NEAP_KERNELS_CPU_SIMD_VEC_MATH_H

#include "kernels/cpu/simd/vec.h"

#if ELEM_IS_FLOAT

#include "kernels/cpu/simd/vec_exp.h"

INLINE vec v_sqrt(vec x) {
#ifdef X86
    return X86(sqrt)(x);
#elif defined(ARM_NEON) && defined(SIMD_f32)
    return vsqrtq_f32(x);
#elif defined(ARM_NEON) && defined(SIMD_f64)
    return vsqrtq_f64(x);
#else
    FOR_UNROLLED (int i = 0; i < LANES; i++)
        x[i] = (elem)sqrt(x[i]);
    return x;
#endif
}

/* Within an ulp, for 0 and normal numbers. It leaves the divider free, which is what Adam waits for. */
INLINE vec v_quick_sqrt(vec x) {
#if defined(X86) && VECTOR_BYTES == 64 && defined(SIMD_f32)
    const vec inverse = X86(rsqrt14)(x), root = x * inverse;
    const vec refined = v_fma(v_fma(-root, root, x), v_splat(0.5) * inverse, root);
    return v_pick((x == v_splat(0)) | (x == v_infinity()), x, refined);
#else
    return v_sqrt(x);
#endif
}

#if defined(X86) && VECTOR_BYTES == 64
#define X86_ROUND(x, mode) X86(roundscale)(x, (mode) | _MM_FROUND_NO_EXC)
#elif defined(X86) && VECTOR_BYTES == 32
#define X86_ROUND(x, mode) X86(round)(x, (mode) | _MM_FROUND_NO_EXC)
#endif

INLINE vec v_rint(vec x) {
#ifdef X86_ROUND
    return X86_ROUND(x, _MM_FROUND_TO_NEAREST_INT);
#else
    vec magnitude = v_abs(x), shift = v_splat(ALL_WHOLE);
    return v_pick(magnitude < shift, v_copysign(magnitude + shift - shift, x), x);
#endif
}

INLINE vec v_floor(vec x) {
#ifdef X86_ROUND
    return X86_ROUND(x, _MM_FROUND_TO_NEG_INF);
#else
    vec nearest = v_rint(x);
    return v_pick(nearest > x, nearest - v_splat(1), nearest);
#endif
}

INLINE vec v_ceil(vec x) {
    return -v_floor(-x);
}

/* C's fmod. With a quotient small enough to be exact, one fused step gives the exact remainder; the rounded
 * division can only have been one too high. */
INLINE vec v_remainder(vec x, vec y) {
#if (defined(X86) && VECTOR_BYTES > 16) || defined(ARM_NEON)
    vec dividend = v_abs(x), divisor = v_abs(y), quotient = v_floor(dividend / divisor);
    if (v_all((quotient < v_splat(ALL_WHOLE)) & (divisor < v_infinity()))) {
        quotient -= v_pick(v_fma(-quotient, divisor, dividend) < v_splat(0), v_splat(1), v_splat(0));
        return v_copysign(v_fma(-quotient, divisor, dividend), x);
    }
#endif
    for (int i = 0; i < LANES; i++)
        x[i] = (elem)fmod(x[i], y[i]);
    return x;
}

#else

INLINE vec v_abs(vec x) {
    return v_pick(x < 0, -x, x);
}

/* Division toward zero that never traps: the lowest integer over -1 wraps, and the padding's 0 acts as 1. */
INLINE vec v_quotient(vec x, vec y) {
    const mask negates = (mask)((y == v_splat(-1)) & (y < v_splat(0)));
    vec safe = v_pick((mask)(y == 0) | negates, v_splat(1), y);
#ifdef SIMD_i32
    /* Exact in double, and several times faster than the scalar divider. */
    typedef double wide __attribute__((vector_size(2 * VECTOR_BYTES)));
    vec quotient =
        __builtin_convertvector(__builtin_convertvector(x, wide) / __builtin_convertvector(safe, wide), vec);
#elif defined(SIMD_i64) && VECTOR_BYTES == 64
    typedef double real __attribute__((vector_size(VECTOR_BYTES)));
    const bool is_exact = v_all((v_abs(x) | v_abs(safe)) >> 52 == 0);
    vec quotient = is_exact ? __builtin_convertvector(
                                  __builtin_convertvector(x, real) / __builtin_convertvector(safe, real), vec)
                            : x / safe;
#else
    vec quotient = x / safe;
#endif
    return v_pick(negates, -x, quotient);
}

INLINE vec v_remainder(vec x, vec y) {
    return x - v_quotient(x, y) * y;
}

#endif

typedef vec value;
#define FORMULA INLINE
#define FORMULA_IS_FLOAT ELEM_IS_FLOAT
#include "kernels/formulas.h"

#endif
