/* Every elementwise formula, once for all devices.
 *
 * A device defines FORMULA (the qualifiers of a function), FORMULA_IS_FLOAT, the type `value` (a vector of
 * lanes on the CPU) and the `v_` functions, then includes this file. Formulas choose with `v_pick` and join
 * conditions with & and |, so that they mean the same for one lane as for many. */
#ifndef NEAP_KERNELS_FORMULAS_H
#define NEAP_KERNELS_FORMULAS_H

// clang-format off
/* X(ID, name, arity). Formulas for integers and floats alike. */
#define NUMERIC_FORMULAS(X) \
    X(NEG, neg, 1) X(ABS, abs, 1) X(SIGN, sign, 1) X(RELU, relu, 1) X(FLOOR, floor, 1) X(CEIL, ceil, 1) \
    X(ROUND, round, 1) X(ISNAN, isnan, 1) X(LOGICAL_NOT, logical_not, 1) X(ADD, add, 2) X(SUB, sub, 2) \
    X(MUL, mul, 2) X(POW, pow, 2) X(MOD, mod, 2) X(FLOOR_DIV, floor_div, 2) X(MINIMUM, minimum, 2) \
    X(MAXIMUM, maximum, 2) X(EQ, eq, 2) X(NE, ne, 2) X(LT, lt, 2) X(LE, le, 2) X(GT, gt, 2) X(GE, ge, 2) \
    X(LOGICAL_AND, logical_and, 2) X(LOGICAL_OR, logical_or, 2) X(WHERE, where, 3) X(BETWEEN, between, 3)

/* Formulas for floats only. */
#define FLOAT_FORMULAS(X) \
    X(EXP, exp, 1) X(EXPM1, expm1, 1) X(LOG, log, 1) X(LOG1P, log1p, 1) X(SQRT, sqrt, 1) \
    X(RSQRT, rsqrt, 1) X(SIN, sin, 1) X(COS, cos, 1) X(TAN, tan, 1) X(TANH, tanh, 1) X(ERF, erf, 1) \
    X(SIGMOID, sigmoid, 1) X(SILU, silu, 1) X(SOFTPLUS, softplus, 1) X(GELU_ERF, gelu_erf, 1) \
    X(GELU_TANH, gelu_tanh, 1) X(LEAKY_RELU, leaky_relu, 2) X(DIV, div, 2) X(ATAN2, atan2, 2) \
    X(RELU_BACKWARD, relu_backward, 2) X(TANH_BACKWARD, tanh_backward, 2) \
    X(SIGMOID_BACKWARD, sigmoid_backward, 2) X(SILU_BACKWARD, silu_backward, 2) \
    X(GELU_ERF_BACKWARD, gelu_erf_backward, 2) X(GELU_TANH_BACKWARD, gelu_tanh_backward, 2) \
    X(MULTIPLY_ADD, multiply_add, 3) X(DROP, drop, 3) X(HUBER, huber, 2) X(LOGISTIC_LOSS, logistic_loss, 2) \
    X(LOGISTIC_LOSS_BACKWARD, logistic_loss_backward, 3) X(SCALED_DEVIATION, scaled_deviation, 3)
// clang-format on

#define ALL_FORMULAS(X) NUMERIC_FORMULAS(X) FLOAT_FORMULAS(X)

#define FULL_TURN 6.28318530717958647692
#define SQRT_HALF 0.70710678118654752440
#define NORMAL_PEAK 0.39894228040143267794 /* 1 / sqrt(2 pi) */
/* The tanh form of GELU is x * sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x^2)). */
#define GELU_LINEAR (4 * NORMAL_PEAK)
#define GELU_CUBIC (0.044715 * GELU_LINEAR)

#endif

#if defined(FORMULA) && !defined(NEAP_KERNELS_FORMULA_BODIES)
#define NEAP_KERNELS_FORMULA_BODIES

// clang-format off
#define ZERO v_splat(0)
#define ONE v_splat(1)
#define TRUTH(condition) v_pick(condition, ONE, ZERO)

FORMULA value formula_neg(value x) { return -x; }
FORMULA value formula_abs(value x) { return v_abs(x); }
FORMULA value formula_sign(value x) { return TRUTH(x > ZERO) - TRUTH(x < ZERO); }
FORMULA value formula_relu(value x) { return v_pick(x < ZERO, ZERO, x); }
FORMULA value formula_isnan(value x) { return TRUTH(v_isnan(x)); }
FORMULA value formula_logical_not(value x) { return TRUTH(x == ZERO); }
FORMULA value formula_add(value x, value y) { return x + y; }
FORMULA value formula_sub(value x, value y) { return x - y; }
FORMULA value formula_mul(value x, value y) { return x * y; }
FORMULA value formula_minimum(value x, value y) { return v_pick(v_isnan(x), x, v_lesser(x, y)); }
FORMULA value formula_maximum(value x, value y) { return v_pick(v_isnan(x), x, v_greater(x, y)); }
FORMULA value formula_eq(value x, value y) { return TRUTH(x == y); }
FORMULA value formula_ne(value x, value y) { return TRUTH(x != y); }
FORMULA value formula_lt(value x, value y) { return TRUTH(x < y); }
FORMULA value formula_le(value x, value y) { return TRUTH(x <= y); }
FORMULA value formula_gt(value x, value y) { return TRUTH(x > y); }
FORMULA value formula_ge(value x, value y) { return TRUTH(x >= y); }
FORMULA value formula_logical_and(value x, value y) { return TRUTH((x != ZERO) & (y != ZERO)); }
FORMULA value formula_logical_or(value x, value y) { return TRUTH((x != ZERO) | (y != ZERO)); }
FORMULA value formula_where(value condition, value x, value y) { return v_pick(condition != ZERO, x, y); }
// clang-format on

FORMULA value formula_between(value x, value low, value high) {
    return formula_minimum(formula_maximum(x, low), high);
}

/* 1 where division toward zero, which left `rest`, went past the floor. */
FORMULA value passed_floor(value rest, value y) {
    return TRUTH((rest != ZERO) & ((rest < ZERO) != (y < ZERO)));
}

FORMULA value formula_mod(value x, value y) {
    value rest = v_remainder(x, y);
    return v_pick(passed_floor(rest, y) != ZERO, rest + y, rest);
}

#if FORMULA_IS_FLOAT

// clang-format off
FORMULA value formula_floor(value x) { return v_floor(x); }
FORMULA value formula_ceil(value x) { return v_ceil(x); }
FORMULA value formula_round(value x) { return v_rint(x); }
FORMULA value formula_exp(value x) { return v_exp(x); }
FORMULA value formula_expm1(value x) { return v_expm1(x); }
FORMULA value formula_log(value x) { return v_log(x); }
FORMULA value formula_log1p(value x) { return v_log1p(x); }
FORMULA value formula_sqrt(value x) { return v_sqrt(x); }
FORMULA value formula_rsqrt(value x) { return ONE / v_sqrt(x); }
FORMULA value formula_sin(value x) { return v_sin(x); }
FORMULA value formula_cos(value x) { return v_cos(x); }
FORMULA value formula_tan(value x) { return v_tan(x); }
FORMULA value formula_tanh(value x) { return v_tanh(x); }
FORMULA value formula_erf(value x) { return v_erf(x); }
FORMULA value formula_sigmoid(value x) { return ONE / (ONE + v_exp(-x)); }
FORMULA value formula_silu(value x) { return x / (ONE + v_exp(-x)); }
FORMULA value formula_softplus(value x) { return v_pick(x > v_splat(20), x, v_log1p(v_exp(x))); }
FORMULA value formula_leaky_relu(value x, value slope) { return v_pick(x > ZERO, x, x * slope); }
FORMULA value formula_div(value x, value y) { return x / y; }
FORMULA value formula_atan2(value y, value x) { return v_atan2(y, x); }
FORMULA value formula_multiply_add(value x, value y, value z) { return x * y + z; }
FORMULA value formula_scaled_deviation(value x, value mean, value factor) { return (x - mean) * factor; }
FORMULA value formula_drop(value x, value draw, value p) { return v_pick(draw < p, ZERO, x / (ONE - p)); }
FORMULA value formula_relu_backward(value grad, value y) { return v_pick(y <= ZERO, ZERO, grad); }
FORMULA value formula_tanh_backward(value grad, value y) { return grad * (ONE - y * y); }
FORMULA value formula_sigmoid_backward(value grad, value y) { return grad * (ONE - y) * y; }
// clang-format on

FORMULA value formula_huber(value error, value delta) {
    value near = formula_between(error, -delta, delta);
    return near * (error - v_splat(0.5) * near);
}

/* It is softplus(x) - x y, and softplus(-x) + x (1 - y). In the one whose softplus is small, nothing cancels.
 */
FORMULA value formula_logistic_loss(value x, value y) {
    return v_log1p(v_exp(-v_abs(x))) + x * (TRUTH(x > ZERO) - y);
}

/* The slope is sigmoid(x) - y, and (1 - y) - sigmoid(-x). The small sigmoid is not rounded against 1. */
FORMULA value formula_logistic_loss_backward(value grad, value x, value y) {
    value odds = v_exp(-v_abs(x)), small = odds / (ONE + odds);
    return grad * v_pick(x > ZERO, (ONE - y) - small, small - y);
}

FORMULA value normal_cdf(value x) {
    return v_splat(0.5) * (ONE + v_erf(x * v_splat(SQRT_HALF)));
}

FORMULA value gelu_tanh_gate(value x) {
    return formula_sigmoid(x * (v_splat(GELU_LINEAR) + v_splat(GELU_CUBIC) * x * x));
}

FORMULA value formula_gelu_erf(value x) {
    return x * normal_cdf(x);
}

FORMULA value formula_gelu_tanh(value x) {
    return x * gelu_tanh_gate(x);
}

FORMULA value formula_silu_backward(value grad, value x) {
    value gate = formula_sigmoid(x);
    return grad * gate * (ONE + x * (ONE - gate));
}

FORMULA value formula_gelu_erf_backward(value grad, value x) {
    return grad * (normal_cdf(x) + x * v_splat(NORMAL_PEAK) * v_exp(v_splat(-0.5) * x * x));
}

FORMULA value formula_gelu_tanh_backward(value grad, value x) {
    value gate = gelu_tanh_gate(x), slope = v_splat(GELU_LINEAR) + v_splat(3 * GELU_CUBIC) * x * x;
    return grad * gate * (ONE + x * (ONE - gate) * slope);
}

/* Box and Muller's method: two fractions, for a radius and an angle, become two standard normals. */
FORMULA void make_normal(value *first, value *second) {
    value radius = v_sqrt(v_splat(-2) * v_log(ONE - *first)), angle = v_splat(FULL_TURN) * *second;
    *first = radius * v_cos(angle);
    *second = radius * v_sin(angle);
}

/* The usual exponents need no logarithm. Each lane's result depends on that lane alone. */
FORMULA value formula_pow(value x, value y) {
    if (v_all(y == v_splat(2)))
        return x * x;
    value root = v_pick(x == -v_infinity(), v_infinity(), v_sqrt(x) + ZERO);
    value plain = v_pick(y == v_splat(2), x * x, v_pick(y == v_splat(3), x * x * x, x));
    plain = v_pick(y == v_splat(0.5), root, v_pick(y == -ONE, ONE / x, plain));
    value is_plain =
        TRUTH((y == ONE) | (y == v_splat(2)) | (y == v_splat(3)) | (y == v_splat(0.5)) | (y == -ONE));
    return v_all(is_plain != ZERO) ? plain : v_pick(is_plain != ZERO, plain, v_pow(x, y));
}

/* Built on the exact remainder, because floor(x / y) is one too high where the division rounds up. */
FORMULA value formula_floor_div(value x, value y) {
    value rest = v_remainder(x, y);
    value quotient = v_rint((x - rest) / y - passed_floor(rest, y));
    return v_pick(y == ZERO, x / y, v_pick(quotient == ZERO, v_copysign(ZERO, x / y), quotient));
}

#else

// clang-format off
FORMULA value formula_floor(value x) { return x; }
FORMULA value formula_ceil(value x) { return x; }
FORMULA value formula_round(value x) { return x; }
// clang-format on

FORMULA value formula_floor_div(value x, value y) {
    value quotient = v_quotient(x, y);
    return quotient - passed_floor(x - quotient * y, y);
}

/* By squaring. A negative exponent gives the fraction's whole part: 0, unless the base is 1 or -1. */
FORMULA value formula_pow(value x, value y) {
    value power = v_pick((y < ZERO) & (v_abs(x) != ONE), ZERO, ONE);
    for (value bits = v_pick(y < ZERO, y & ONE, y); !v_all(bits == ZERO); bits >>= 1, x *= x)
        power = v_pick((bits & ONE) != ZERO, power * x, power);
    return power;
}

#endif
#endif
