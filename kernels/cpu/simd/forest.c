/* Sums of trees. Every path adds a row's leaves in the order of the trees, so all give the same bits. */
#include "kernels/forest.h"
#include "kernels/cpu/simd/vec.h"

/* Rows that share the loads of a crown's tests. More would not fit the registers. */
enum { STRIPE_VECTORS = VECTOR_BYTES == 64 ? 4 : 2, STRIPE = STRIPE_VECTORS * LANES };

typedef struct stripe {
    mask part[STRIPE_VECTORS];
} stripe;

typedef struct crown {
    const packed_test *tests; /* those below test i are 2i + 1 and 2i + 2 */
    const int32_t *ends;      /* numbered as if they were tests */
    const int32_t *keys;
} crown;

INLINE stripe ends_below_0(crown c, int node) {
    stripe ends;
    FOR_UNROLLED (int v = 0; v < STRIPE_VECTORS; v++)
        ends.part[v] = c.ends[node] - (mask){0};
    return ends;
}

INLINE stripe choose(crown c, int node, stripe first, stripe second) {
    const packed_test test = c.tests[node];
    FOR_UNROLLED (int v = 0; v < STRIPE_VECTORS; v++) {
        const mask keys = (mask)v_load((const elem *)c.keys + test.slot + v * LANES);
        first.part[v] = (mask)v_pick(keys > test.limit, (vec)second.part[v], (vec)first.part[v]);
    }
    return first;
}

/* C cannot inline a recursion. */
#define DEFINE_LEVEL(depth, lower) \
    INLINE stripe ends_below_##depth(crown c, int node) { \
        const stripe first = ends_below_##lower(c, 2 * node + 1); \
        return choose(c, node, first, ends_below_##lower(c, 2 * node + 2)); \
    }
DEFINE_LEVEL(1, 0)
DEFINE_LEVEL(2, 1)
DEFINE_LEVEL(3, 2)
DEFINE_LEVEL(4, 3)
DEFINE_LEVEL(5, 4)
DEFINE_LEVEL(6, 5)

/* Running all 63 tests on whole vectors takes less than each row looking up its own six. */
static __attribute__((noinline)) void find_ends(const int32_t *table, const packed_tree *tree,
                                                const int32_t *keys, int32_t *to) {
    const int32_t *words = table + tree->crown;
    const crown c = {(const packed_test *)words, words + (1 << tree->crown_depth) - 1, keys};
    stripe ends;
    switch (tree->crown_depth) {
    case 0: ends = ends_below_0(c, 0); break;
    case 1: ends = ends_below_1(c, 0); break;
    case 2: ends = ends_below_2(c, 0); break;
    case 3: ends = ends_below_3(c, 0); break;
    case 4: ends = ends_below_4(c, 0); break;
    case 5: ends = ends_below_5(c, 0); break;
    default: ends = ends_below_6(c, 0); break;
    }
    FOR_UNROLLED (int v = 0; v < STRIPE_VECTORS; v++)
        v_store((elem *)to + v * LANES, (vec)ends.part[v]);
}

/* Takes each place down to a leaf. They belong to the rows of a block, or else all to one row. Each steps in
 * turn with no branch, so that their loads overlap, and drops out at its leaf. */
INLINE void descend(const int32_t *table, const int32_t *keys, bool is_block, int32_t *places,
                    int64_t count) {
    uint8_t walkers[FOREST_BLOCK];
    int64_t walking = 0;
    for (int64_t i = 0; i < count; i++) {
        walkers[walking] = (uint8_t)i;
        walking += places[i] >= 0;
    }
    while (walking > 0) {
        const int64_t before = walking;
        walking = 0;
        for (int64_t w = 0; w < before; w++) {
            const int64_t i = walkers[w], slot = ((const packed_split *)(table + places[i]))->test.slot;
            const packed_split *split = (const packed_split *)(table + places[i]);
            places[i] = split->places[keys[is_block ? slot * FOREST_BLOCK + i : slot] > split->test.limit];
            walkers[walking] = (uint8_t)i;
            walking += places[i] >= 0;
        }
    }
}

INLINE void make_keys(int32_t *keys, int64_t used_columns, int64_t line) {
    for (int64_t u = 0; u < used_columns; u++, keys += 2 * line)
        for (int64_t r = 0; r < line; r++) {
            const int32_t bits = keys[r];
            keys[r] = forest_key(bits, false);
            keys[line + r] = forest_key(bits, true);
        }
}

static void add_tree(const int32_t *table, const packed_tree *tree, const int32_t *keys, int64_t rows,
                     float *sums) {
    _Alignas(VECTOR_BYTES) int32_t ends[FOREST_BLOCK];
    for (int64_t r = 0; r < rows; r += STRIPE)
        find_ends(table, tree, keys + r, ends + r);
    if (tree->goes_on) {
        descend(table, keys, true, ends, rows);
        for (int64_t r = 0; r < rows; r++)
            sums[r] += leaf_score(table, ends[r]);
        return;
    }
    for (int64_t r = 0; r < rows; r += LANES)
        v_store(sums + r, v_load(sums + r) + v_load((const elem *)ends + r));
}

static void score_block(const forest_attrs *attrs, const int32_t *table, int32_t *keys, int64_t rows,
                        float *to) {
    const packed_output *outputs = packed_outputs(attrs, table);
    make_keys(keys, attrs->used_columns, FOREST_BLOCK);
    for (int64_t k = 0, t = 0; k < attrs->outputs; k++) {
        _Alignas(VECTOR_BYTES) float sums[FOREST_BLOCK];
        for (int r = 0; r < FOREST_BLOCK; r++)
            sums[r] = outputs[k].start;
        for (; t < outputs[k].end_tree; t++)
            add_tree(table, (const packed_tree *)table + t, keys, rows, sums);
        for (int64_t r = 0; r < rows; r++)
            to[r * attrs->outputs + k] = sums[r];
    }
}

static void score_row(const forest_attrs *attrs, const int32_t *table, int32_t *keys, float *to) {
    const packed_output *outputs = packed_outputs(attrs, table);
    make_keys(keys, attrs->used_columns, 1);
    for (int64_t k = 0, t = 0; k < attrs->outputs; k++) {
        float sum = outputs[k].start;
        while (t < outputs[k].end_tree) {
            int32_t places[FOREST_BLOCK];
            const int64_t count = min_i64(FOREST_BLOCK, outputs[k].end_tree - t);
            for (int64_t i = 0; i < count; i++)
                places[i] = ((const packed_tree *)table)[t++].root;
            descend(table, keys, false, places, count);
            for (int64_t i = 0; i < count; i++)
                sum += leaf_score(table, places[i]);
        }
        to[k] = sum;
    }
}

const forest_loops SIMD_TABLE(forest) = {STRIPE / 6, score_block, score_row};
