/* The `value` and the `v_` functions that the shared formulas need, in the arithmetic type of DTYPE_0. */
#pragma once

#include "kernels/nvrtc/kernel.cuh"

typedef widened<DTYPE_0> number;

#define ELEM_BYTES sizeof(number)
#define FORMULA INLINE
#define FORMULA_IS_FLOAT DTYPE_0_IS_FLOAT

// clang-format off
#if FORMULA_IS_FLOAT

typedef number value;

#define LIBRARY_UNARY(name) INLINE value v_##name(value x) { return name(x); }
LIBRARY_UNARY(floor) LIBRARY_UNARY(ceil) LIBRARY_UNARY(rint) LIBRARY_UNARY(exp) LIBRARY_UNARY(expm1)
LIBRARY_UNARY(log) LIBRARY_UNARY(log1p) LIBRARY_UNARY(sqrt) LIBRARY_UNARY(sin) LIBRARY_UNARY(cos)
LIBRARY_UNARY(tan) LIBRARY_UNARY(tanh) LIBRARY_UNARY(erf)

INLINE value v_abs(value x) { return fabs(x); }
INLINE value v_pow(value x, value y) { return pow(x, y); }
INLINE value v_atan2(value y, value x) { return atan2(y, x); }
INLINE value v_copysign(value x, value y) { return copysign(x, y); }
INLINE value v_remainder(value x, value y) { return fmod(x, y); }
INLINE value v_quick_sqrt(value x) { return v_sqrt(x); }
INLINE value v_fma(value x, value y, value z) { return fma(x, y, z); }
INLINE value v_infinity() { return highest<value>(); }

#else

/* An integer whose arithmetic wraps, which C++ promises only for unsigned ones. */
struct value {
    typedef choose<sizeof(number) == 4, uint32_t, uint64_t> word;
    number own;
    value() = default;
    explicit value(word bits) : own((number)bits) {}
    explicit operator number() const { return own; }
};

#define WRAPPING(op) INLINE value operator op(value x, value y) { return value((value::word)x.own op (value::word)y.own); }
#define COMPARISON(op) INLINE bool operator op(value x, value y) { return x.own op y.own; }
WRAPPING(+) WRAPPING(-) WRAPPING(*) WRAPPING(&)
COMPARISON(==) COMPARISON(!=) COMPARISON(<) COMPARISON(<=) COMPARISON(>) COMPARISON(>=)

INLINE value operator-(value x) { return value(0) - x; }
INLINE void operator*=(value &x, value y) { x = x * y; }
INLINE void operator>>=(value &x, int count) { x.own >>= count; }

INLINE value v_abs(value x) { return x.own < 0 ? -x : x; }
INLINE value v_quotient(value x, value y) { return y.own == -1 ? -x : y.own == 0 ? x : value(x.own / y.own); }
INLINE value v_remainder(value x, value y) { return x - v_quotient(x, y) * y; }

#endif

#define v_splat(x) value(x)
INLINE value v_pick(bool condition, value x, value y) { return condition ? x : y; }
INLINE bool v_all(bool condition) { return condition; }
INLINE bool v_isnan(value x) { return x != x; }
INLINE value v_lesser(value x, value y) { return x < y ? x : y; }
INLINE value v_greater(value x, value y) { return x > y ? x : y; }
// clang-format on

#include "kernels/formulas.h"
