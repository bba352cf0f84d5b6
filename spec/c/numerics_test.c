/* The arithmetic that neap does itself, against libm and published values. */
#include <float.h>
#include <math.h>

#include "kernels/cpu/cpu.h"
#include "kernels/keys.h"
#include "spec/c/check.h"

/* Every 4,099th float: a prime step, so that all exponents and many mantissas come up. */
static double worst_ulps(neap_context *context, const char *op, double (*exact)(double)) {
    enum { STEP = 4099, COUNT = UINT32_MAX / STEP };
    neap_tensor *input = must_call(context, "zeros", ARGS(SHAPE(COUNT)));
    float *x = neap_layout_of(input)->data;
    for (uint32_t i = 0; i < COUNT; i++)
        x[i] = float_from_bits(i * STEP);
    neap_tensor *output = must_call(context, op, ARGS(neap_arg(input)));
    const float *y = neap_layout_of(output)->data;
    double worst = 0;
    for (int i = 0; i < COUNT; i++) {
        const double want = exact(x[i]);
        if (isfinite((float)want) && isfinite(y[i]))
            worst = fmax(worst, fabs(y[i] - want) / ldexp(FLT_EPSILON, ilogb(fmax(fabs(want), FLT_MIN))));
        else
            CHECK(isnan(want) ? isnan(y[i]) : y[i] == (float)want);
    }
    neap_release(input);
    neap_release(output);
    return worst;
}

TEST(float32_functions_are_within_a_few_ulps) {
    CHECK(worst_ulps(context, "exp", exp) < 1.5);
    CHECK(worst_ulps(context, "tanh", tanh) < 3);
    CHECK(worst_ulps(context, "erf", erf) < 3);
    CHECK(worst_ulps(context, "log", log) < 1.5);
    CHECK(worst_ulps(context, "log1p", log1p) < 1.5);
    CHECK(worst_ulps(context, "expm1", expm1) < 2);
    CHECK(worst_ulps(context, "sin", sin) < 3.5);
    CHECK(worst_ulps(context, "round", rint) == 0);
    CHECK(worst_ulps(context, "floor", floor) == 0);
    CHECK(worst_ulps(context, "ceil", ceil) == 0);
}

/* Doubles of every exponent, numbers near 1 and up to where exp overflows, and the special ones. */
static double worst_double_ulps(neap_context *context, const char *op, long double (*exact)(long double)) {
    enum { COUNT = 120000 };
    neap_tensor *input = must_call(context, "zeros", ARGS(SHAPE(COUNT), neap_string("float64")));
    double *x = neap_layout_of(input)->data;
    for (uint64_t i = 0; i < COUNT; i++) {
        const uint64_t bits = pair_hash(i, 0);
        memcpy(&x[i], &bits, sizeof bits);
        if (i % 4 > 0)
            x[i] = (double)(int64_t)bits * 0x1p-63 * (i % 4 == 1 ? 2 : i % 4 == 2 ? 7 : 750);
    }
    memcpy(x, (double[]){0, -0.0, 1, -1, INFINITY, -INFINITY, DBL_MAX, DBL_TRUE_MIN}, 8 * sizeof *x);
    neap_tensor *output = must_call(context, op, ARGS(neap_arg(input)));
    const double *y = neap_layout_of(output)->data;
    double worst = 0;
    for (int i = 0; i < COUNT; i++) {
        const long double want = exact(x[i]);
        const double rounded = (double)want;
        CHECK(isnan(rounded) ? isnan(y[i])
                             : !signbit(y[i]) == !signbit(rounded) && !isfinite(y[i]) == !isfinite(rounded));
        if (isfinite(rounded))
            worst = fmax(worst, (double)(fabsl(y[i] - want) /
                                         ldexp(DBL_EPSILON, ilogb(fmax(fabs(rounded), DBL_MIN)))));
    }
    neap_release(input);
    neap_release(output);
    return worst;
}

TEST(float64_functions_are_within_a_few_ulps) {
    CHECK(worst_double_ulps(context, "exp", expl) < 1.5);
    CHECK(worst_double_ulps(context, "expm1", expm1l) < 2);
    CHECK(worst_double_ulps(context, "log", logl) < 1.5);
    CHECK(worst_double_ulps(context, "log1p", log1pl) < 1.5);
    CHECK(worst_double_ulps(context, "tanh", tanhl) < 3);
    CHECK(worst_double_ulps(context, "erf", erfl) < 4);
}

/* Each finite half, the midpoint to the next one, and the floats on either side of that. */
static void check_rounding(neap_context *context, const char *dtype, float (*widen)(uint16_t),
                           int64_t infinity) {
    neap_tensor *floats = must_call(context, "zeros", ARGS(SHAPE(infinity, 4)));
    float (*x)[4] = neap_layout_of(floats)->data;
    for (int64_t bits = 0; bits < infinity; bits++) {
        const float value = widen(bits),
                    gap = bits + 1 < infinity ? widen(bits + 1) - value : value - widen(bits - 1);
        x[bits][0] = -value;
        x[bits][1] = value + gap / 2;
        x[bits][2] = nextafterf(x[bits][1], 0);
        x[bits][3] = nextafterf(x[bits][1], INFINITY);
    }
    neap_tensor *halves = must_call(context, "cast", ARGS(neap_arg(floats), neap_string(dtype)));
    const uint16_t (*y)[4] = neap_layout_of(halves)->data;
    for (int64_t bits = 0; bits < infinity; bits++)
        CHECK(y[bits][0] == (bits | 0x8000) && y[bits][1] == bits + bits % 2 && y[bits][2] == bits &&
              y[bits][3] == bits + 1);
    neap_release(floats);
    neap_release(halves);
}

TEST(halves_round_to_nearest_even) {
    CHECK(float16_to_float(1) == 0x1p-24F && float16_to_float(0x3c00) == 1 &&
          float16_to_float(0x7bff) == 65504);
    CHECK(isnan(float16_to_float(float_to_float16(NAN))) && isnan(bfloat16_to_float(float_to_bfloat16(NAN))));
    check_rounding(context, "float16", float16_to_float, 0x7c00);
    check_rounding(context, "bfloat16", bfloat16_to_float, 0x7f80);
}

/* The known answers of Random123 for a key and counter of all zeros, and of all ones. */
TEST(the_generator_is_philox4x32_10) {
    static const uint32_t zeros[] = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
    static const uint32_t ones[] = {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd};
    enum { BLOCKS = RANDOM_BATCH / 4 };
    uint32_t first[RANDOM_BATCH], last[RANDOM_BATCH];
    cpu_loops(NEAP_FLOAT32)->random->words((neap_random_state){0, 0}, 0, first);
    cpu_loops(NEAP_FLOAT32)
        ->random->words((neap_random_state){UINT64_MAX, UINT64_MAX}, UINT64_MAX / BLOCKS, last);
    for (int64_t word = 0; word < 4; word++)
        CHECK(first[word * BLOCKS] == zeros[word] && last[word * BLOCKS + BLOCKS - 1] == ones[word]);
}
