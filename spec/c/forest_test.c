/* Forests, against a plain walk of the trees that they were made from. */
#include <float.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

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

/* On the device under test. */
static neap_tensor *sample_rows(neap_context *context, const sample *s, int rows) {
    neap_tensor *x;
    CHECK(!neap_from_data(context, NEAP_FLOAT32, 2, (int64_t[]){rows, COLUMNS}, s->x, &x));
    neap_tensor *moved =
        must_call(context, "to", ARGS(neap_arg(x), neap_string(tests_cuda() ? "cuda" : "cpu")));
    neap_release(x);
    return moved;
}

static void check_rows(neap_context *context, const sample *s, neap_forest *forest, int rows) {
    neap_tensor *x = sample_rows(context, s, rows), *scores;
    CHECK(!neap_forest_predict(context, forest, x, true, &scores));
    neap_tensor *here = must_call(context, "to", ARGS(neap_arg(scores), neap_string("cpu")));
    int right = 0;
    for (int r = 0; r < rows; r++)
        right += is_walked_sum(s, r, (const float *)neap_layout_of(here)->data + (ptrdiff_t)r * OUTPUTS);
    CHECK(right == rows);
    neap_release(here);
    neap_release(scores);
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

typedef struct predictor {
    const sample *s;
    neap_forest *forest;
} predictor;

static void *predict_on_own_thread(void *argument) {
    const predictor *p = argument;
    neap_context *context;
    if (CHECK(!neap_context_new(&context))) {
        check_rows(context, p->s, p->forest, ROWS);
        neap_context_free(context);
    }
    return nullptr;
}

TEST(threads_share_a_forest) {
    predictor shared = {new_sample(), nullptr};
    CHECK(!forest_new(context, &shared.s->parts, &shared.forest));
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], nullptr, predict_on_own_thread, &shared) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], nullptr);
    neap_forest_release(shared.forest);
}

TEST(a_forest_refuses_bad_parts_and_a_short_row) {
    const sample *s = new_sample();
    const char *names[COLUMNS];
    for (int c = 0; c < COLUMNS; c++)
        names[c] = c == 2 ? "caf\xe9" : "tea";
    neap_forest *forest = nullptr;
    forest_parts parts = s->parts;
    parts.names = names;
    CHECK(forest_new(context, &parts, &forest) == NEAP_INVALID && error_has("column 3 must be UTF-8"));
    parts.outputs = 0;
    CHECK(forest_new(context, &parts, &forest) == NEAP_INVALID && error_has("outputs") && !forest);
    CHECK(!forest_new(context, &s->parts, &forest));
    float scores[OUTPUTS];
    CHECK(neap_forest_predict_row(context, forest, s->x[0], 2, false, scores) == NEAP_INVALID &&
          error_has("predict: the model has 23 columns, but the row has 2"));
    neap_forest_release(forest);
}

/* A failure must have changed nothing, so the same call is made again. */
#define RETRY(call) \
    for (neap_status status; (status = (call));) \
        if (!CHECK(status == NEAP_NO_MEMORY && error_has("out of memory") && ++failures == 1)) \
            abort();

/* Makes a forest, takes it through a string and a file, and uses it. Returns how many calls failed. */
static int live_a_life(neap_context *context, const forest_parts *parts, neap_tensor *x, const char *path) {
    int failures = 0;
    neap_forest *made, *decoded, *loaded;
    neap_tensor *text, *first, *last, *gains;
    RETRY(forest_new(context, parts, &made))
    RETRY(neap_forest_encode(context, made, &text))
    const neap_layout *bytes = neap_layout_of(text);
    RETRY(neap_forest_decode(context, bytes->data, bytes->numel, false, &decoded))
    RETRY(neap_forest_save(context, path, decoded))
    RETRY(neap_forest_load(context, path, false, &loaded))
    RETRY(neap_forest_predict(context, made, x, false, &first))
    RETRY(neap_forest_predict(context, loaded, x, false, &last))
    RETRY(neap_forest_importance(context, loaded, "gain", &gains))
    CHECK(failures == (heap_failure_countdown == 0));
    heap_failure_countdown = 0;
    const neap_forest_info *info = neap_forest_info_of(loaded);
    CHECK(strcmp(info->objective, "multiclass") == 0 && info->trees == parts->tree_count &&
          strcmp(info->names[COLUMNS - 1], "a \"name\"") == 0);
    neap_tensor *same = must_call(context, "equal", ARGS(neap_arg(first), neap_arg(last)));
    neap_value value;
    CHECK(!neap_read(same, 0, 1, &value) && value.as.boolean);
    for (neap_tensor **t = (neap_tensor *[]){text, first, last, gains, same, nullptr}; *t; t++)
        neap_release(*t);
    neap_forest_release(made);
    neap_forest_release(decoded);
    neap_forest_release(loaded);
    return failures;
}

TEST(a_failed_allocation_changes_and_leaks_nothing_in_forests) {
    const sample *s = new_sample();
    const char *names[COLUMNS];
    for (int c = 0; c < COLUMNS; c++)
        names[c] = "a \"name\"";
    forest_parts parts = s->parts;
    parts.names = names;
    parts.tree_count = 12;
    char path[] = "/tmp/neap-forest-XXXXXX";
    close(mkstemp(path));
    neap_tensor *x = sample_rows(context, s, 40);
    const int64_t live = neap_live_bytes(context);
    long nth = 0;
    for (int failures = 1; failures == 1;) {
        neap_trim_memory();
        heap_failure_countdown = ++nth;
        failures = live_a_life(context, &parts, x, path);
        CHECK(neap_live_bytes(context) == live);
    }
    CHECK(nth > 50);
    neap_release(x);
    unlink(path);
}
