/* Mathematical functions on vectors: the vocabulary of formulas.h, for the CPU. */
#ifndef NEAP_KERNELS_CPU_SIMD_VEC_MATH_H
#define NEAP_KERNELS_CPU_SIMD_VEC_MATH_H

#include "kernels/cpu/simd/vec.h"

#if ELEM_IS_FLOAT

/* SLEEF spells a function as family, name, type and lanes, accuracy, instruction set. In the families finz
 * and cinz, a lane's result never depends on its neighbours. The functions are declared here because SLEEF's
 * header picks them by the compiler's own macros, and brings in every intrinsic. */
#if defined(X86) && VECTOR_BYTES == 64
#define SLEEF_F32 f16_
#define SLEEF_F64 d8_
#define SLEEF_ISA avx512f
#define SLEEF_FAMILY Sleef_finz_
#elif defined(X86) && VECTOR_BYTES == 32
#define SLEEF_F32 f8_
#define SLEEF_F64 d4_
#define SLEEF_ISA avx2
#define SLEEF_FAMILY Sleef_finz_
#elif defined(X86)
#define SLEEF_F32 f4_
#define SLEEF_F64 d2_
#define SLEEF_ISA sse2
#define SLEEF_FAMILY Sleef_cinz_
#elif defined(ARM_NEON)
#define SLEEF_F32 f4_
#define SLEEF_F64 d2_
#define SLEEF_ISA advsimd
#define SLEEF_FAMILY Sleef_finz_
#endif

#if defined(SLEEF_ISA) && defined(SIMD_f32)
#define SLEEF(name, accuracy) PASTE(SLEEF_FAMILY, name, SLEEF_F32, accuracy, SLEEF_ISA)
#elif defined(SLEEF_ISA)
#define SLEEF(name, accuracy) PASTE(SLEEF_FAMILY, name, SLEEF_F64, accuracy, SLEEF_ISA)
#endif

#ifdef SLEEF
#define LIBRARY_UNARY(own, name, accuracy) \
    __attribute__((const)) vec SLEEF(name, accuracy)(vec x); \
    INLINE vec own(vec x) { \
        return SLEEF(name, accuracy)(x); \
    }
#define LIBRARY_BINARY(own, name, accuracy) \
    __attribute__((const)) vec SLEEF(name, accuracy)(vec x, vec y); \
    INLINE vec own(vec x, vec y) { \
        return SLEEF(name, accuracy)(x, y); \
    }
#else
#define LIBRARY_UNARY(own, name, accuracy) \
    INLINE vec own(vec x) { \
        for (int i = 0; i < LANES; i++) \
            x[i] = (elem)name(x[i]); \
        return x; \
    }
#define LIBRARY_BINARY(own, name, accuracy) \
    INLINE vec own(vec x, vec y) { \
        for (int i = 0; i < LANES; i++) \
            x[i] = (elem)name(x[i], y[i]); \
        return x; \
    }
#endif

LIBRARY_UNARY(v_expm1, expm1, u10)
LIBRARY_UNARY(v_log, log, u10)
LIBRARY_UNARY(library_log1p, log1p, u10)
LIBRARY_UNARY(v_sin, sin, u35)
LIBRARY_UNARY(v_cos, cos, u35)
LIBRARY_UNARY(v_tan, tan, u35)

LIBRARY_BINARY(v_atan2, atan2, u35)
LIBRARY_BINARY(v_pow, pow, u10)

#define v_infinity() v_splat(INFINITY)

INLINE vec v_abs(vec x) {
    return (vec)((mask)x & ~(mask)v_splat(-0.0));
}

INLINE vec v_copysign(vec magnitude, vec sign) {
    return v_blend((mask)v_splat(-0.0), sign, magnitude);
}

INLINE vec v_sqrt(vec x) {
#ifdef X86
    return X86(sqrt)(x);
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

/* From here up every float is whole, so adding it rounds a smaller one to the nearest, ties to even. */
#define ALL_WHOLE (ELEM_BYTES == 4 ? 0x1p23 : 0x1p52)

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

/* SLEEF's log1p overflows near the largest float, where adding 1 changes nothing anyway. */
INLINE vec v_log1p(vec x) {
    mask huge = (mask)(x > v_splat(1e37));
    return v_all_set(~huge) ? library_log1p(x) : v_blend(huge, v_log(x), library_log1p(x));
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

#ifdef SIMD_f32

/* e^x as 2^power * (1 + excess). */
typedef struct exp_parts {
    mask power;
    vec whole, excess; /* `whole` is the power as a float */
} exp_parts;

INLINE exp_parts exp_split(vec x) {
    /* Adding 1.5 * 2^23 leaves x / ln 2, rounded, in the low bits. ln 2 is subtracted in two parts, of which
     * the first is short enough to multiply exactly. */
    const vec shift = v_splat(0x1.8p23);
    vec shifted = v_fma(x, v_splat(M_LOG2E), shift), whole = shifted - shift;
    vec rest = v_fma(whole, v_splat(0x1.62ep-1 - M_LN2), v_fma(whole, v_splat(-0x1.62ep-1), x));
    /* A minimax fit of (e^r - 1 - r) / r^2 for |r| <= ln 2 / 2. */
    vec series = v_splat(0.00138592598);
    series = v_fma(series, rest, v_splat(0.00836736698));
    series = v_fma(series, rest, v_splat(0.0416675689));
    series = v_fma(series, rest, v_splat(0.166665351));
    series = v_fma(series, rest, v_splat(0.499999969));
    return (exp_parts){(mask)shifted - (mask)shift, whole, v_fma(series, rest * rest, rest)};
}

INLINE vec two_to_the(mask power) {
    typedef uint32_t word __attribute__((vector_size(VECTOR_BYTES)));
    return (vec)((word)(power + 127) << 23);
}

INLINE vec v_exp(vec x) {
    exp_parts parts = exp_split(v_lesser(v_splat(89), v_greater(v_splat(-104), x)));
#if defined(X86) && VECTOR_BYTES == 64
    return X86(scalef)(parts.excess + v_splat(1), parts.whole);
#else
    /* In two halves, so that results reach the subnormals and infinity. */
    mask half = parts.power >> 1;
    vec scale = two_to_the(half);
    return v_fma(parts.excess, scale, scale) * two_to_the(parts.power - half);
#endif
}

/* For x <= 0, as softmax has it. Results under 1e-38 become 0. */
INLINE vec v_exp_nonpositive(vec x) {
    exp_parts parts = exp_split(v_greater(v_splat(-88), x));
    vec scale = two_to_the(parts.power);
    return v_fma(parts.excess, scale, scale);
}

/* e^x - 1 with no cancellation near 0, for |x| up to 87. */
INLINE vec moderate_expm1(vec x) {
    exp_parts parts = exp_split(x);
    vec scale = two_to_the(parts.power);
    return v_fma(parts.excess, scale, scale - v_splat(1));
}

INLINE vec v_tanh(vec x) {
    vec growth = moderate_expm1(v_lesser(v_splat(20), v_abs(x + x)));
    return v_copysign(growth / (growth + v_splat(2)), x);
}

/* As 1 - e^(x q(x)), where q is a minimax fit of log(erfc(x)) / x. From 4 on, erf rounds to 1. GELU rests on
 * this, and SLEEF's takes five times as long. */
INLINE vec v_erf(vec x) {
    static const float fit[] = {9.25626076e-06F, -0.00011764123F, 0.000632836701F,
                                -0.00166702716F, 0.000160395751F, 0.0191530641F,
                                -0.102777831F,   -0.636619382F,   -1.12837917F};
    vec size = v_lesser(v_splat(4.2), v_abs(x)), q = v_splat(fit[0]);
    FOR_UNROLLED (size_t i = 1; i < sizeof fit / sizeof *fit; i++)
        q = v_fma(q, size, v_splat(fit[i]));
    return v_copysign(moderate_expm1(size * q), x);
}

#else

LIBRARY_UNARY(v_exp, exp, u10)
LIBRARY_UNARY(v_exp_nonpositive, exp, u10)
LIBRARY_UNARY(v_tanh, tanh, u35)
LIBRARY_UNARY(v_erf, erf, u10)

#endif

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
