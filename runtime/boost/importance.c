/* How much a forest's splits use each column, by XGBoost's measures. */
#include "kernels/forest.h"
#include "runtime/boost/model.h"
#include "runtime/core/heap.h"

typedef enum measure { SPLITS, GAIN, COVER, MEASURES } measure;

typedef struct importance_kind {
    const char *name;
    measure summed;
    bool is_mean;
} importance_kind;

static const importance_kind kinds[] = {{"gain", GAIN, true},
                                        {"weight", SPLITS, false},
                                        {"cover", COVER, true},
                                        {"total_gain", GAIN, false},
                                        {"total_cover", COVER, false}};

/* `result` starts as zeros. Until the end, a used column's place in it holds its row of `totals`. */
static void add_up(const neap_forest *forest, const importance_kind *kind, double (*totals)[MEASURES],
                   void *result) {
    const int32_t *used = packed_columns(&forest->attrs, forest->table->layout.data);
    int32_t *rows = result;
    for (int32_t i = 0; i < forest->attrs.used_columns; i++)
        rows[used[i]] = i;
    for (const tree_node *node = forest->nodes; node < forest->nodes + forest->node_count; node++) {
        if (is_leaf(node))
            continue;
        double *total = totals[rows[node->column]];
        total[SPLITS]++;
        total[GAIN] += node->gain;
        total[COVER] += node->cover;
    }
    for (int32_t i = 0; i < forest->attrs.used_columns; i++)
        ((float *)result)[used[i]] =
            (float)(totals[i][kind->summed] / (kind->is_mean ? totals[i][SPLITS] : 1));
}

/* The count of columns is only a file's claim, so nothing but the result is sized by it. */
static neap_status measure_columns(neap_context *context, const neap_forest *forest,
                                   const importance_kind *kind, neap_tensor **out) {
    double (*totals)[MEASURES] = heap_alloc(forest->attrs.used_columns, sizeof *totals);
    if (!totals)
        return NEAP_NO_MEMORY;
    const neap_status status = neap_empty(context, NEAP_FLOAT32, NEAP_CPU, 1, &forest->info.columns, out);
    if (!status)
        add_up(forest, kind, totals, memset((*out)->layout.data, 0, layout_bytes(&(*out)->layout)));
    free(totals);
    return status;
}

neap_status neap_forest_importance(neap_context *context, const neap_forest *forest, const char *kind,
                                   neap_tensor **out) {
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (strcmp(kinds[i].name, kind) == 0)
            return error_in("importance", measure_columns(context, forest, &kinds[i], out));
    return error_in("importance",
                    invalid("the kind must be \"gain\", \"weight\", \"cover\", \"total_gain\" or "
                            "\"total_cover\", got \"%.60s\"",
                            kind));
}
