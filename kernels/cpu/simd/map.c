/* A loop for each elementwise formula. */
#include "kernels/cpu/simd/vec_math.h"

#define INPUT(k) v_load_some((const elem *)args.data[k] + (at & args.masks[k]), some)
#define INPUTS_1(read) read(0)
#define INPUTS_2(read) read(0), read(1)
#define INPUTS_3(read) read(0), read(1), read(2)

/* The arguments are copied so that the compiler knows that no store changes them. */
#define DEFINE_LOOP(ID, name, arity) \
    static void map_##name(const map_args *shared, int64_t count) { \
        const map_args args = *shared; \
        FOR_VECTORS(count, v_store_some((elem *)args.data[arity] + at, \
                                        formula_##name(INPUTS_##arity(INPUT)), some)); \
    }
#define LIST_LOOP(ID, name, arity) [KERNEL_##ID] = map_##name,

#if ELEM_IS_FLOAT
#define FORMULAS ALL_FORMULAS
#else
#define FORMULAS NUMERIC_FORMULAS
#endif

FORMULAS(DEFINE_LOOP)

#ifdef SIMD_f32

/* The formulas so cheap that converting through buffers would take most of their time. */
// clang-format off
#define BFLOAT16_FORMULAS(X) \
    X(NEG, neg, 1) X(ABS, abs, 1) X(RELU, relu, 1) X(FLOOR, floor, 1) X(CEIL, ceil, 1) X(ROUND, round, 1) \
    X(SQRT, sqrt, 1) X(ADD, add, 2) X(SUB, sub, 2) X(MUL, mul, 2) X(DIV, div, 2) X(MINIMUM, minimum, 2) \
    X(MAXIMUM, maximum, 2) X(RELU_BACKWARD, relu_backward, 2) X(TANH_BACKWARD, tanh_backward, 2) \
    X(SIGMOID_BACKWARD, sigmoid_backward, 2)
// clang-format on

enum { PAIRED_LANES = 2 * LANES };
constexpr uint32_t HIGH_HALF = 0xffff0000;

/* Runs the loop once more, on padded copies of the elements from `at` on. */
static void finish_pairs(map_loop loop, const map_args *args, int arity, int64_t at, int64_t count) {
    vec padded[3] = {};
    map_args rest = {.data = {&padded[0], &padded[1], &padded[2]}};
    const size_t bytes = (count - at) * sizeof(uint16_t);
    for (int k = 0; k < arity; k++)
        memcpy(&padded[k], (const uint16_t *)args->data[k] + (at & args->masks[k]), bytes);
    loop(&rest, PAIRED_LANES);
    memcpy((uint16_t *)args->data[arity] + at, &padded[arity], bytes);
}

INLINE unsigned_lanes load_pairs(const map_args *args, int k, int64_t at) {
    unsigned_lanes pairs;
    memcpy(&pairs, (const uint16_t *)args->data[k] + (at & args->masks[k]), sizeof pairs);
    return pairs;
}

/* A lane holds two elements, so widening and narrowing need no shuffles. */
#define EVEN(k) (vec)(load_pairs(&args, k, at) << 16)
#define ODD(k) (vec)(load_pairs(&args, k, at) & HIGH_HALF)
#define DEFINE_PAIR_LOOP(ID, name, arity) \
    static void pairs_##name(const map_args *shared, int64_t count) { \
        const map_args args = *shared; \
        int64_t at = 0; \
        for (; at + PAIRED_LANES <= count; at += PAIRED_LANES) { \
            const unsigned_lanes pairs = \
                v_round_to_bfloat16(formula_##name(INPUTS_##arity(EVEN))) >> 16 | \
                (v_round_to_bfloat16(formula_##name(INPUTS_##arity(ODD))) & HIGH_HALF); \
            memcpy((uint16_t *)args.data[arity] + at, &pairs, sizeof pairs); \
        } \
        if (at < count) \
            finish_pairs(pairs_##name, shared, arity, at, count); \
    }
#define LIST_PAIR_LOOP(ID, name, arity) [KERNEL_##ID] = pairs_##name,

BFLOAT16_FORMULAS(DEFINE_PAIR_LOOP)

const map_loops SIMD_TABLE(map) = {{FORMULAS(LIST_LOOP)}, {BFLOAT16_FORMULAS(LIST_PAIR_LOOP)}};
#else
const map_loops SIMD_TABLE(map) = {.formulas = {FORMULAS(LIST_LOOP)}};
#endif
