/* Quantile binning. The sample depends on the rows' numbers alone, so any number of ranks find the same
 * edges. */
#include "runtime/boost/booster.h"

#include <float.h>

enum { SAMPLE_ROWS = 1 << 17, BAND_ELEMENTS = 1 << 20 };

/* One row from each of SAMPLE_ROWS stretches, so that sorted or periodic data is sampled fairly too. */
static neap_tensor *sampled_rows(builder *b, const row_set *set) {
    const int64_t count = min_i64(set->total_rows, SAMPLE_ROWS);
    neap_tensor *rows = matrix_of(b, NEAP_INT64, 1, count, NULL);
    int64_t own = 0;
    for (int64_t i = 0; rows && i < count; i++) {
        const int64_t start = set->total_rows * i / count, length = set->total_rows * (i + 1) / count - start;
        const int64_t row = start + (int64_t)(random_word(0, i) >> 16) % length - set->first_row;
        if (row >= 0 && row < set->rows)
            ((int64_t *)rows->layout.data)[own++] = row + 1;
    }
    return narrowed(b, selected(b, rows, 0, 0), 0, 0, own);
}

/* Each value gets a bin if there are enough; otherwise bins get equal shares of what is left. `sorted` ends
 * with the NaNs. */
static void choose_edges(const float *sorted, int64_t count, int64_t value_bins, float *edges) {
    while (count > 0 && isnan(sorted[count - 1]))
        count--;
    for (; count > 0 && sorted[0] <= -FLT_MAX; count--)
        sorted++;
    int64_t changes = 0, bins = 0;
    for (int64_t i = 1; i < count; i++)
        changes += sorted[i] != sorted[i - 1];
    edges[bins++] = NAN;
    edges[bins++] = -INFINITY;
    edges[bins++] = -FLT_MAX;
    for (int64_t i = 1, start = 0; i < count && value_bins > 1; i++) {
        if (sorted[i] == sorted[i - 1])
            continue;
        if (changes < value_bins || (i - start) * value_bins >= count - start) {
            edges[bins++] = fminf(sorted[i], FLT_MAX);
            start = i;
            value_bins--;
        }
        changes--;
    }
    for (int64_t unused = bins; unused < MOST_BINS; unused++)
        edges[unused] = NAN;
}

static neap_status find_band(neap_booster *booster, neap_tensor *x, neap_tensor *rows, int64_t first,
                             int64_t columns) {
    builder b;
    builder_start(&b, booster->context);
    neap_tensor *own = indexed(&b, &index_select_op, narrowed(&b, x, 1, first, columns), 0, rows, NULL);
    neap_tensor *sample = team_gathered(&b, booster->options.team, cast(&b, own, NEAP_FLOAT32)), *results[2];
    sample = on_host(&b, matrix_transposed(&b, sample));
    emit_several(&b, &sort_op, &sample, 1, &(op_attrs){.along.dim = 1}, results);
    const neap_tensor *sorted = on_host(&b, results[0]);
    for (int64_t c = 0; sorted && c < columns; c++) {
        const int64_t count = sorted->layout.shape[1];
        choose_edges((const float *)sorted->layout.data + c * count, count,
                     min_i64(booster->options.bins, MOST_BINS - FIRST_VALUE_BIN),
                     (float *)booster->edges->layout.data + (first + c) * MOST_BINS);
    }
    return builder_finish(&b, NULL, NULL);
}

void find_edges(builder *b, neap_booster *booster, neap_tensor *x) {
    const row_set *set = &booster->sets[NEAP_TRAINING_SET];
    neap_tensor *rows = moved(b, sampled_rows(b, set), booster->device);
    neap_tensor *edges = matrix_of(b, NEAP_FLOAT32, booster->columns, MOST_BINS, NULL);
    if (!edges)
        return;
    booster->edges = neap_retain(edges);
    const int64_t band = BAND_ELEMENTS / min_i64(set->total_rows, SAMPLE_ROWS);
    for (int64_t first = 0; !b->status && first < booster->columns; first += band)
        builder_check(b, find_band(booster, x, rows, first, min_i64(band, booster->columns - first)));
}

static neap_status bin_infer(const op_call *call, op_plan *plan) {
    plan->outputs[0] = layout_transposed(input_layout(call, 0), 0, 1);
    plan->outputs[0].dtype = NEAP_UINT8;
    return NEAP_OK;
}

static const neap_op bin_op = {.name = "bin", .infer = bin_infer, .kernel = KERNEL_BIN};

void bin_rows(builder *b, const neap_booster *booster, neap_tensor *x, row_set *set) {
    neap_tensor *bins = binary(b, &bin_op, x, moved(b, booster->edges, booster->device));
    set->by_column = bins ? neap_retain(bins) : NULL;
}
