/* Sums of trees. Every path adds a row's leaves in the order of the trees, so all give the same bits. */
#include "kernels/forest.h"
#include "kernels/cpu/simd/vec.h"

/* Rows that share the loads of a crown's tests. More would not fit the registers. */
enum { STRIPE_VECTORS = VECTOR_BYTES == 64 ? 4 : 2, STRIPE = STRIPE_VECTORS * LANES };
enum { WALKERS = 8 };
static_assert(STRIPE % WALKERS == 0, "every walker starts from an end of the crown");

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
        ends.part[v] = c.ends[node] - (mask){};
    return ends;
}

INLINE stripe choose(crown c, int node, stripe first, stripe second) {
    const packed_test test = c.tests[node];
    FOR_UNROLLED (int v = 0; v < STRIPE_VECTORS; v++) {
        const mask keys = (mask)v_load((const elem *)c.keys + test.line + v * LANES);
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
                                                const int32_t *keys, uint32_t *to) {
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

/* Takes WALKERS places down to their leaves, in step and with no branch, so that their loads overlap. They
 * belong to neighbouring rows of a block, or else all to one row. */
INLINE void descend(const int32_t *table, const int32_t *keys, bool is_block, const uint32_t *from,
                    float *scores) {
    uint64_t places[WALKERS], common_bits = 1;
    FOR_UNROLLED (int w = 0; w < WALKERS; w++)
        common_bits &= places[w] = from[w];
    while (!is_leaf_place(common_bits)) {
        common_bits = 1;
        FOR_UNROLLED (int w = 0; w < WALKERS; w++) {
            const packed_node *node = node_at(table, places[w]);
            const int32_t key = is_block ? (keys + w)[node->test.line] : keys[node->test.line / FOREST_BLOCK];
            common_bits &= places[w] = node->places[key > node->test.limit];
        }
    }
    FOR_UNROLLED (int w = 0; w < WALKERS; w++)
        scores[w] = leaf_score(table, places[w]);
}

/* From the bits of `count` floats. */
static void make_keys(int32_t *keys, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const int32_t bits = keys[i];
        keys[i] = forest_key(bits, false);
        keys[count + i] = forest_key(bits, true);
    }
}

/* Rows past the last have keys that mean nothing, but any key leads to some leaf. */
static void add_tree(const int32_t *table, const packed_tree *tree, const int32_t *keys, int64_t rows,
                     float *sums) {
    alignas(VECTOR_BYTES) uint32_t ends[FOREST_BLOCK];
    for (int64_t r = 0; r < rows; r += STRIPE)
        find_ends(table, tree, keys + r, ends + r);
    for (int64_t r = 0; r < rows && tree->goes_on; r += WALKERS)
        descend(table, keys + r, true, ends + r, (float *)ends + r);
    for (int64_t r = 0; r < rows; r += LANES)
        v_store(sums + r, v_load(sums + r) + v_load((const elem *)ends + r));
}

static void score_block(const forest_attrs *attrs, const int32_t *table, int32_t *keys, int64_t rows,
                        float *to) {
    const packed_output *outputs = packed_outputs(attrs, table);
    make_keys(keys, (int64_t)attrs->used_columns * FOREST_BLOCK);
    for (int64_t k = 0, t = 0; k < attrs->outputs; k++) {
        alignas(VECTOR_BYTES) float sums[FOREST_BLOCK];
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
    make_keys(keys, attrs->used_columns);
    for (int64_t k = 0, t = 0; k < attrs->outputs; k++) {
        float sum = outputs[k].start;
        while (t < outputs[k].end_tree) {
            uint32_t roots[WALKERS];
            float scores[WALKERS];
            const int64_t count = min_i64(WALKERS, outputs[k].end_tree - t);
            FOR_UNROLLED (int w = 0; w < WALKERS; w++)
                roots[w] = ((const packed_tree *)table)[t + min_i64(w, count - 1)].root;
            descend(table, keys, false, roots, scores);
            for (int w = 0; w < count; w++)
                sum += scores[w];
            t += count;
        }
        to[k] = sum;
    }
}

const forest_loops SIMD_TABLE(forest) = {score_block, score_row};
