/* Folds lines of DTYPE_0 as VARIANT says. A long line is folded in parts, and then its parts are. */
#include "kernels/nvrtc/team.cuh"

typedef widened<DTYPE_0> number;
/* Unsigned, so that it wraps. */
typedef choose<is_float<number>, number, uint64_t> total;

// clang-format off
struct sum_fold {
    typedef total state;
    INLINE state identity() { return 0; }
    INLINE state start(number x, int64_t) { return (state)x; }
    INLINE state combine(state x, state y) { return x + y; }
    INLINE state finish(state x, int64_t) { return x; }
};

struct mean_fold : sum_fold {
    INLINE double finish(state x, int64_t count) { return (double)x / (double)count; }
};

struct prod_fold : sum_fold {
    INLINE state identity() { return 1; }
    INLINE state combine(state x, state y) { return x * y; }
};

template <bool largest> struct extreme_fold {
    typedef number state;
    INLINE state identity() { return largest ? lowest<number>() : highest<number>(); }
    INLINE state start(number x, int64_t) { return x; }
    INLINE state combine(state x, state y) { return keeping_extreme<largest>()(x, y); }
    INLINE state finish(state x, int64_t) { return x; }
};

/* A NaN wins, and of equals the first. */
template <bool largest> struct position_fold {
    struct state { number x; int64_t position; };
    INLINE state identity() { return {extreme_fold<largest>::identity(), INT64_MAX}; }
    INLINE state start(number x, int64_t position) { return {x, position}; }
    INLINE state combine(state a, state b) {
        const bool tied = a.x == b.x || (a.x != a.x && b.x != b.x);
        return (tied ? a.position < b.position : a.x != a.x || (largest ? a.x > b.x : a.x < b.x)) ? a : b;
    }
    INLINE int64_t finish(state found, int64_t) { return found.position + 1; }
};
// clang-format on

typedef VARIANT fold;
typedef fold::state state;
static_assert(sizeof(state) <= LARGEST_FOLD_STATE, "the host lends no more for a part");

/* A line of parts is short and has one axis, which spares compiling the other loops. */
template <class T, bool of_parts, class Start> INLINE void fold_part(const reduce_args &a, Start start) {
    /* Neighbouring blocks read neighbouring memory. */
    uint32_t high = blockIdx.x;
    const uint32_t low = take_digit(high, a.team.across ? gridDim.x / (uint32_t)a.parts : a.parts);
    const team own(a.team, a.team.across ? low : high);
    const bool has_line = own.line < a.lines.cells;
    const int64_t part = a.team.across ? high : low, first = part * a.part_length;
    const int64_t end = has_line ? lesser(first + a.part_length, a.line.cells) : 0;
    const T *line = (const T *)a.input + (has_line ? locate(a.lines, own.line).of[0] : 0);
    const int64_t stride = a.line.axes[0].strides[0];
    const auto combine = [](state x, state y) { return fold::combine(x, y); };
    const auto read_straight = [&](int64_t i) { return start(line[i * stride], i); };
    const auto read_anywhere = [&](int64_t i) { return start(line[locate(a.line, i).of[0]], i); };
    const state result =
        !of_parts && a.team.in_vectors ? own.fold_vectors(line, first, end, fold::identity(), start, combine)
        : of_parts || a.line.rank == 1
            ? own.fold_range(first, end, fold::identity(), read_straight, combine)
            : own.template fold_range<THREAD_ITEMS>(first, end, fold::identity(), read_anywhere, combine);
    if (!has_line || own.lane > 0)
        return;
    if (a.parts > 1)
        ((state *)a.partials)[own.line * a.parts + part] = result;
    else
        store(a.output, own.line, fold::finish(result, a.count));
}

KERNEL(fold_elements, reduce_args) {
    fold_part<stored<DTYPE_0>, false>(
        a, [](stored<DTYPE_0> x, int64_t i) { return fold::start(convert<number>(x), i); });
}

KERNEL(fold_partials, reduce_args) {
    fold_part<state, true>(a, [](state x, int64_t) { return x; });
}
