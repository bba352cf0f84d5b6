/* Windows over planes that do not mix, with a plane in each lane: pooling, and depthwise convolution. */
#include "kernels/cpu/simd/vec_math.h"

/* Runs the statement for each tap of the window at `down` and `across` that is inside the input. */
#define FOR_TAPS(window, ...) \
    for (int64_t i = down.first; i < down.end; i++) \
        for (int64_t j = across.first; j < across.end; j++) { \
            [[maybe_unused]] const int64_t tap = i * (window).x.taps + j; \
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

/* The first of equals wins, or else the last NaN, as in PyTorch. */
INLINE mask outdoes(vec later, vec earlier) {
    return (mask)(later > earlier) | v_isnan(later);
}

/* Gives the peak, and the tap that has it. */
INLINE vec find_peak(const window_attrs *window, const vec *x, tap_range down, tap_range across,
                     mask *winner) {
    vec peak = -v_infinity();
    *winner = (elem_bits)(down.first * window->x.taps + across.first) - (mask){};
    FOR_TAPS(*window, {
        const mask wins = outdoes(x[at], peak);
        peak = v_blend(wins, x[at], peak);
        *winner = (mask)v_blend(wins, (vec)((elem_bits)tap - (mask){}), (vec)*winner);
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
        pick_in(*window, x, nullptr, to);
}

static void spread(const window_attrs *window, const void *x, const void *values, void *to) {
    spread_in(*window, x, values, to);
}

/* The usual pool, of squares of 2 x 2, needs no turning: a vector holds half as many squares as it has lanes.
 */

typedef struct square_peaks {
    vec peak;          /* in both lanes of each square */
    mask upper, lower; /* the winner's lane, in the one that has it */
} square_peaks;

/* Lane i takes lane (i >> right << left) + offset. */
INLINE vec v_gather_lanes(vec x, int right, int left, int offset) {
    mask order = {};
    FOR_UNROLLED (int i = 0; i < LANES; i++)
        order[i] = ((i >> right << left) + offset) % LANES;
    return v_permute(x, order);
}

INLINE square_peaks find_square_peaks(vec upper, vec lower) {
    vec rows[2] = {upper, lower};
    mask is_right = {}, winners[2];
    FOR_UNROLLED (int i = 1; i < LANES; i += 2)
        is_right[i] = -1;
    FOR_UNROLLED (int r = 0; r < 2; r++) {
        const vec left = v_gather_lanes(rows[r], 1, 1, 0), right = v_gather_lanes(rows[r], 1, 1, 1);
        const mask right_wins = outdoes(right, left);
        rows[r] = v_blend(right_wins, right, left);
        winners[r] = ~(right_wins ^ is_right);
    }
    const mask lower_wins = outdoes(rows[1], rows[0]);
    return (square_peaks){v_blend(lower_wins, rows[1], rows[0]), winners[0] & ~lower_wins,
                          winners[1] & lower_wins};
}

enum { FETCHED_AHEAD = 2048 / ELEM_BYTES };

static void halve(const panel *from, void *to) {
    const int64_t cols = from->cols / 2 * 2, stride = from->row_stride;
    const elem *x = from->data;
    elem *y = to;
    for (int64_t r = 0; r + 1 < from->rows; r += 2, x += 2 * stride, y += cols / 2)
        FOR_VECTORS(cols, {
            __builtin_prefetch(x + 2 * at + FETCHED_AHEAD);
            __builtin_prefetch(x + 2 * at + FETCHED_AHEAD + LANES);
            const vec peak =
                find_square_peaks(v_load_some(x + at, some), v_load_some(x + stride + at, some)).peak;
            v_store_some(y + at / 2, v_gather_lanes(peak, 0, 1, 0), some / 2);
        });
}

static void spread_halves(const panel *from, const void *values, void *to) {
    const int64_t cols = from->cols / 2 * 2, stride = from->row_stride;
    const elem *x = from->data, *given = values;
    elem *y = to;
    for (int64_t r = 0; r + 1 < from->rows; r += 2, x += 2 * stride, y += 2 * stride, given += cols / 2)
        FOR_VECTORS(cols, {
            FOR_UNROLLED (int line = 0; line < 2; line++) {
                __builtin_prefetch(x + 2 * at + FETCHED_AHEAD + line * LANES);
                __builtin_prefetch(y + 2 * at + FETCHED_AHEAD + line * LANES, 1);
            }
            const square_peaks peaks =
                find_square_peaks(v_load_some(x + at, some), v_load_some(x + stride + at, some));
            const vec own = v_gather_lanes(v_load_some(given + at / 2, some / 2), 1, 0, 0);
            v_store_some(y + at, v_blend(peaks.upper, own, ZERO), some);
            v_store_some(y + stride + at, v_blend(peaks.lower, own, ZERO), some);
        });
}

const plane_loops SIMD_TABLE(planes) = {LANES, convolve, add_weight_grad, pick, spread, halve, spread_halves};
