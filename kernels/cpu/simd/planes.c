/* Windows over planes that do not mix, with a plane in each lane: pooling, and depthwise convolution. */
#include "kernels/cpu/simd/vec_math.h"

/* Runs the statement for each tap of the window at `down` and `across` that is inside the input. */
#define FOR_TAPS(window, ...) \
    for (int64_t i = down.first; i < down.end; i++) \
        for (int64_t j = across.first; j < across.end; j++) { \
            const int64_t tap UNUSED = i * (window).x.taps + j; \
            const int64_t at = (down.start + i * (window).y.dilation) * (window).x.size + across.start + \
                               j * (window).x.dilation; \
            __VA_ARGS__; \
        }

/* Runs the statement for each window, with `place` that of its output. */
#define FOR_WINDOWS(window, ...) \
    for (int64_t row = 0, place = 0; row < (window).y.outputs; row++) { \
        const tap_range down = window_taps(&(window).y, row); \
        for (int64_t col = 0; col < (window).x.outputs; col++, place++) { \
            const tap_range across = window_taps(&(window).x, col); \
            __VA_ARGS__; \
        } \
    }

static void convolve(const window_attrs *shared, const void *input, const void *weights, const void *bias,
                     void *to) {
    const window_attrs window = *shared;
    const vec *x = input, *w = weights, start = *(const vec *)bias;
    FOR_WINDOWS(window, {
        vec sum = start;
        FOR_TAPS(window, sum = v_fma(x[at], w[tap], sum))
        ((vec *)to)[place] = sum;
    })
}

static void add_weight_grad(const window_attrs *shared, const void *input, const void *grad, void *to) {
    const window_attrs window = *shared;
    const vec *x = input;
    vec *sums = to;
    FOR_WINDOWS(window, {
        const vec own = ((const vec *)grad)[place];
        FOR_TAPS(window, sums[tap] = v_fma(x[at], own, sums[tap]))
    })
}

/* Gives the peak, and the tap that has it. The first of equals wins, or else the last NaN, as in PyTorch. */
INLINE vec find_peak(const window_attrs *window, const vec *x, tap_range down, tap_range across,
                     mask *winner) {
    vec peak = -v_infinity();
    *winner = (elem_bits)(down.first * window->x.taps + across.first) - (mask){0};
    FOR_TAPS(*window, {
        const mask wins = (mask)(x[at] > peak) | v_isnan(x[at]);
        peak = v_blend(wins, x[at], peak);
        *winner = (mask)v_blend(wins, (vec)((elem_bits)tap - (mask){0}), (vec)*winner);
    })
    return peak;
}

INLINE void pick_in(window_attrs window, const vec *x, const vec *values, vec *to){
    FOR_WINDOWS(window,
                {
                    mask winner;
                    vec picked = find_peak(&window, x, down, across, &winner);
                    if (values)
                        FOR_TAPS(window, picked = v_pick(winner == (elem_bits)tap, values[at], picked))
                    to[place] = picked;
                })}

INLINE void spread_in(window_attrs window, const vec *x, const vec *values, vec *to) {
    FOR_WINDOWS(window, {
        mask winner;
        find_peak(&window, x, down, across, &winner);
        const vec own = values[place];
        FOR_TAPS(window, to[at] += v_pick(winner == (elem_bits)tap, own, ZERO))
    })
}

static void pick(const window_attrs *window, const void *x, const void *values, void *to) {
    if (values)
        pick_in(*window, x, values, to);
    else
        pick_in(*window, x, NULL, to);
}

static void spread(const window_attrs *window, const void *x, const void *values, void *to) {
    spread_in(*window, x, values, to);
}

const plane_loops SIMD_TABLE(planes) = {LANES, convolve, add_weight_grad, pick, spread};
