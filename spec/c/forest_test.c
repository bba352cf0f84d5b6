/* Forests, against a plain walk of the trees that they were made from. */
#include <float.h>
#include <string.h>

#include "runtime/boost/forest.h"
#include "runtime/core/heap.h"
#include "spec/c/check.h"

enum { COLUMNS = 23, OUTPUTS = 3, TREES = 210, MOST_NODES = 101, ROWS = 300 };

typedef struct sample {
    uint64_t random;
    tree_place trees[TREES];
    tree_node nodes[TREES * MOST_NODES];
    float bases[OUTPUTS], x[ROWS][COLUMNS];
    forest_parts parts;
} sample;

static int below(sample *s, int limit) {
    s->random = s->random * 6364136223846793005U + 1442695040888963407U;
    return (int)((s->random >> 33) % limit);
}

/* Few enough that values often equal thresholds. */
static float awkward_number(sample *s) {
    static const float numbers[] = {-INFINITY, -FLT_MAX, -2,           -1, -FLT_TRUE_MIN,
                                    -0.0F,     0,        FLT_TRUE_MIN, 1,  1 + FLT_EPSILON,
                                    3,         FLT_MAX,  INFINITY};
    return numbers[below(s, sizeof numbers / sizeof *numbers)];
}

/* From a lone leaf to a depth of about 20. Every fifth column is unused. */
static int32_t grow_tree(sample *s, tree_node *nodes) {
    const int32_t count = 1 + 2 * below(s, below(s, 2) ? MOST_NODES / 2 : 8);
    for (int32_t i = 0; i < count; i++)
        nodes[i] =
            (tree_node){.left = NO_CHILD, .right = NO_CHILD, .value = (float)(below(s, 2001) - 1000) / 777};
    for (int32_t used = 1; used < count;) {
        tree_node *node = &nodes[below(s, 3) ? below(s, used) : used - 1];
        if (node->left != NO_CHILD)
            continue;
        const int column = below(s, COLUMNS);
        *node = (tree_node){.left = used + 1, .right = used, .column = column - (column % 5 == 4)};
        node->missing_goes_left = below(s, 2);
        node->value = awkward_number(s);
        used += 2;
    }
    return count;
}

static const sample *new_sample(void) {
    static sample s;
    s = (sample){.random = 1, .bases = {0.5F, -1, 2}};
    for (int64_t t = 0; t < TREES; t++)
        s.trees[t] =
            (tree_place){t * MOST_NODES, grow_tree(&s, s.nodes + t * MOST_NODES), below(&s, OUTPUTS)};
    for (int r = 0; r < ROWS; r++)
        for (int c = 0; c < COLUMNS; c++)
            s.x[r][c] = below(&s, 8) ? awkward_number(&s) : below(&s, 2) ? NAN : -NAN;
    s.parts = (forest_parts){.objective = NEAP_MULTICLASS,
                             .columns = COLUMNS,
                             .outputs = OUTPUTS,
                             .bases = s.bases,
                             .trees = s.trees,
                             .tree_count = TREES,
                             .nodes = s.nodes};
    return &s;
}

static bool is_walked_sum(const sample *s, int row, const float *scores) {
    float sums[OUTPUTS] = {s->bases[0], s->bases[1], s->bases[2]};
    for (const tree_place *tree = s->trees; tree < s->trees + TREES; tree++) {
        const tree_node *nodes = s->nodes + tree->first_node, *node = nodes;
        while (node->left != NO_CHILD) {
            const float x = s->x[row][node->column];
            node = &nodes[(isnan(x) ? node->missing_goes_left : x < node->value) ? node->left : node->right];
        }
        sums[tree->output] += node->value;
    }
    return sums[0] == scores[0] && sums[1] == scores[1] && sums[2] == scores[2];
}

static void check_rows(neap_context *context, const sample *s, neap_forest *forest, int rows) {
    neap_tensor *x, *scores;
    CHECK(!neap_from_data(context, NEAP_FLOAT32, 2, (int64_t[]){rows, COLUMNS}, s->x, &x));
    neap_tensor *there =
        must_call(context, "to", ARGS(neap_arg(x), neap_string(tests_cuda() ? "cuda" : "cpu")));
    CHECK(!neap_forest_predict(context, forest, there, true, &scores));
    neap_tensor *here = must_call(context, "to", ARGS(neap_arg(scores), neap_string("cpu")));
    int right = 0;
    for (int r = 0; r < rows; r++)
        right += is_walked_sum(s, r, (const float *)neap_layout_of(here)->data + (ptrdiff_t)r * OUTPUTS);
    CHECK(right == rows);
    neap_release(here);
    neap_release(scores);
    neap_release(there);
    neap_release(x);
}

TEST(forest_gives_the_bits_of_a_plain_walk_for_any_batch_size) {
    const sample *s = new_sample();
    neap_forest *forest;
    CHECK(!forest_new(context, &s->parts, &forest));
    for (int rows = 0; rows <= 80; rows++)
        check_rows(context, s, forest, rows);
    for (int threads = 1; threads <= 3; threads++) {
        CHECK(!neap_set_threads(context, threads));
        check_rows(context, s, forest, ROWS);
    }
    for (int r = 0; r < ROWS; r++) {
        float scores[OUTPUTS];
        CHECK(!neap_forest_predict_row(context, forest, s->x[r], COLUMNS, true, scores));
        CHECK(is_walked_sum(s, r, scores));
    }
    neap_forest_release(forest);
}
