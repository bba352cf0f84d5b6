/* How much a forest's splits use each column, by XGBoost's measures. */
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

static neap_status measure_columns(neap_context *context, const neap_forest *forest,
                                   const importance_kind *kind, neap_tensor **out) {
    double(*totals)[MEASURES] = heap_alloc(forest->info.columns, sizeof *totals);
    if (!totals)
        return NEAP_NO_MEMORY;
    for (const tree_node *node = forest->nodes; node < forest->nodes + forest->node_count; node++) {
        if (is_leaf(node))
            continue;
        totals[node->column][SPLITS]++;
        totals[node->column][GAIN] += node->gain;
        totals[node->column][COVER] += node->cover;
    }
    const neap_status status = neap_empty(context, NEAP_FLOAT32, NEAP_CPU, 1, &forest->info.columns, out);
    for (int64_t c = 0; c < forest->info.columns && !status; c++)
        ((float *)(*out)->layout.data)[c] =
            (float)(totals[c][kind->summed] / (kind->is_mean ? fmax(totals[c][SPLITS], 1) : 1));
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
