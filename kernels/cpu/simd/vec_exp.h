/* The exponential and the logarithm of float vectors, and what is built on them. Inlined, they take from a
 * half to a fifth of the time of SLEEF's. A lane's result never depends on its neighbours.  */
#ifndef NEAP_KERNELS_CPU_SIMD_VEC_EXP_H
#define NEAP_KERNELS_CPU_SIMD_VEC_EXP_H

#include <float.h>

#include "kernels/cpu/simd/vec_library.h"

/* The series are of (e^r - 1 - r) / r^2 for |r| <= ln 2 / 2; of (2 atanh(s) / s - 2) / s^2, in s^2; and of
 * log(erfc(x)) / x, as far as erf is below 1. The first is Taylor's in double, the second always, and the
 * others are minimax fits. LN2_HEAD is short enough to multiply exactly. */
// clang-format off
#ifdef SIMD_f32
typedef uint32_t word __attribute__((vector_size(VECTOR_BYTES)));
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127 };
#define LEAST_NORMAL FLT_MIN
#define LN2_HEAD 0x1.62ep-1
#define LN2_TAIL (M_LN2 - LN2_HEAD)
#define EXP_OVERFLOWS 89
#define EXP_VANISHES (-104)
#define EXP_SUBNORMAL (-88)
#define EXP_SWAMPS_ONE 20
#define ERF_IS_ONE 4.2
#define EXP_SERIES 0.00138592598, 0.00836736698, 0.0416675689, 0.166665351, 0.499999969
#define LOG_SERIES 2. / 9, 2. / 7, 2. / 5, 2. / 3
#define ERF_SERIES 9.25626076e-06, -0.00011764123, 0.000632836701, -0.00166702716, 0.000160395751, \
    0.0191530641, -0.102777831, -0.636619382, -1.12837917
#else
typedef uint64_t word __attribute__((vector_size(VECTOR_BYTES)));
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023 };
#define LEAST_NORMAL DBL_MIN
#define LN2_HEAD 0x1.62e42feep-1
#define LN2_TAIL 1.9082149292705877e-10
#define EXP_OVERFLOWS 710
#define EXP_VANISHES (-746)
#define EXP_SUBNORMAL (-709)
#define EXP_SWAMPS_ONE 40
#define ERF_IS_ONE 6
#define EXP_SERIES 1. / 6227020800, 1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320, \
    1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2
#define LOG_SERIES 2. / 21, 2. / 19, 2. / 17, 2. / 15, 2. / 13, 2. / 11, 2. / 9, 2. / 7, 2. / 5, 2. / 3
#define ERF_SERIES 1.728780821035258e-14, -5.113801008313944e-13, 5.3673978541112035e-12, \
    -2.5556307888215423e-12, -5.65761301650749e-10, 7.580869451582925e-09, -5.72527733688513e-08, \
    2.954517926803108e-07, -1.0904933531594198e-06, 2.7937252691251674e-06, -4.00460478058409e-06, \
    -2.379951362826835e-06, 2.9018965080808687e-05, -6.411972912340827e-05, -2.602642308309243e-05, \
    0.0005901684715860647, -0.0016962151335238522, 0.00020919587613285148, 0.019128446908257834, \
    -0.10277260329762783, -0.6366197723676539, -1.1283791670955123
#endif
// clang-format on

/* Added to a small number, it leaves that number, rounded, in the low bits. */
#define WHOLE_SHIFT (1.5 * ALL_WHOLE)

/* From the highest power down. A long one goes as its odd and even powers, which need not wait for each
 * other. */
INLINE vec polynomial(const elem *terms, int count, vec x) {
    const int step = count > 9 ? 2 : 1;
    const vec power = step == 2 ? x * x : x;
    vec sums[2] = {v_splat(terms[0]), v_splat(terms[1])};
#pragma GCC unroll 32
    for (int i = step; i < count; i++)
        sums[i % step] = v_fma(sums[i % step], power, v_splat(terms[i]));
    return step == 1 ? sums[0] : v_fma(sums[count % 2], x, sums[1 - count % 2]);
}

#define POLYNOMIAL(series, x) polynomial((const elem[]){series}, sizeof((elem[]){series}) / sizeof(elem), x)

/* e^x as 2^power * (1 + excess). */
typedef struct exp_parts {
    mask power;
    vec whole, excess; /* `whole` is the power as a float */
} exp_parts;

INLINE exp_parts exp_split(vec x) {
    const vec shift = v_splat(WHOLE_SHIFT), shifted = v_fma(x, v_splat(M_LOG2E), shift),
              whole = shifted - shift;
    const vec rest = v_fma(whole, v_splat(-LN2_TAIL), v_fma(whole, v_splat(-LN2_HEAD), x));
    return (exp_parts){(mask)shifted - (mask)shift, whole,
                       v_fma(POLYNOMIAL(EXP_SERIES, rest), rest * rest, rest)};
}

INLINE vec two_to_the(mask power) {
    return (vec)((word)(power + EXPONENT_BIAS) << FRACTION_BITS);
}

INLINE vec v_exp(vec x) {
    exp_parts parts = exp_split(v_lesser(v_splat(EXP_OVERFLOWS), v_greater(v_splat(EXP_VANISHES), x)));
#if defined(X86) && VECTOR_BYTES == 64
    return X86(scalef)(parts.excess + v_splat(1), parts.whole);
#else
    /* In two halves, so that results reach the subnormals and infinity. Only the low bits of each count. */
    mask half = (mask)((word)parts.power >> 1);
    vec scale = two_to_the(half);
    return v_fma(parts.excess, scale, scale) * two_to_the(parts.power - half);
#endif
}

/* For x <= 0, as softmax has it. Results that would be subnormal may become 0. */
INLINE vec v_exp_nonpositive(vec x) {
    exp_parts parts = exp_split(v_greater(v_splat(EXP_SUBNORMAL), x));
    vec scale = two_to_the(parts.power);
    return v_fma(parts.excess, scale, scale);
}

/* e^x - 1 with no cancellation near 0, for |x| up to EXP_SWAMPS_ONE. */
INLINE vec moderate_expm1(vec x) {
    exp_parts parts = exp_split(x);
    vec scale = two_to_the(parts.power);
    return v_fma(parts.excess, scale, scale - v_splat(1));
}

INLINE vec v_expm1(vec x) {
    const mask is_large = (mask)(x > v_splat(EXP_SWAMPS_ONE));
    const vec moderate = v_copysign(moderate_expm1(v_greater(v_splat(-EXP_SWAMPS_ONE), x)), x);
    return v_all_set(~is_large) ? moderate : v_blend(is_large, v_exp(x), moderate);
}

INLINE vec v_tanh(vec x) {
    vec growth = moderate_expm1(v_lesser(v_splat(EXP_SWAMPS_ONE), v_abs(x + x)));
    return v_copysign(growth / (growth + v_splat(2)), x);
}

/* As 1 - e^(x q(x)). */
INLINE vec v_erf(vec x) {
    const vec size = v_lesser(v_splat(ERF_IS_ONE), v_abs(x));
    return v_copysign(moderate_expm1(size * POLYNOMIAL(ERF_SERIES, size)), x);
}

/* log(x) + extra, for a normal positive x and a tiny `extra`. With x = 2^power (1 + f) and s = f / (2 + f),
 * log(1 + f) is 2 atanh(s), whose first term 2s is f - s f. */
INLINE vec ordinary_log(vec x, vec extra) {
    const word lowest = (word)v_splat(M_SQRT1_2), one = (word)v_splat(1);
    const word biased = ((word)x + (one - lowest)) >> FRACTION_BITS;
    const vec power = (vec)(biased + (word)v_splat(WHOLE_SHIFT)) - v_splat(WHOLE_SHIFT + EXPONENT_BIAS);
    const vec f = (vec)((word)x + one - (biased << FRACTION_BITS)) - v_splat(1), s = f / (f + v_splat(2));
    const vec series = v_fma(POLYNOMIAL(LOG_SERIES, s * s), s * s, -f);
    return v_fma(power, v_splat(LN2_HEAD), f + v_fma(s, series, v_fma(power, v_splat(LN2_TAIL), extra)));
}

INLINE mask is_ordinary(vec x) {
    return (mask)(x >= v_splat(LEAST_NORMAL)) & (mask)(x < v_infinity());
}

INLINE vec v_log(vec x) {
    const mask usual = is_ordinary(x);
    const vec own = ordinary_log(x, v_splat(-0.0));
    return __builtin_expect(v_all_set(usual), true) ? own : v_blend(usual, own, library_log(x));
}

/* What the rounding of 1 + x lost comes back through the slope. */
INLINE vec v_log1p(vec x) {
    const vec sum = x + v_splat(1);
    const mask usual = is_ordinary(sum);
    const vec own = v_copysign(ordinary_log(sum, (x - (sum - v_splat(1))) / sum), x);
    return __builtin_expect(v_all_set(usual), true) ? own : v_blend(usual, own, library_log(sum));
}

#endif
