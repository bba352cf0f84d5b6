/* Quantile binning. The sample depends on the rows' numbers alone, so any number of ranks find the same
 * edges. */
#include "runtime/boost/booster.h"

#include <float.h>

enum { SAMPLE_ROWS = 1 << 17, BAND_ELEMENTS = 1 << 19 };

/* One row from each of SAMPLE_ROWS stretches, so that sorted or periodic data is sampled fairly too. */
static neap_tensor *sampled_rows(builder *b, const row_set *set) {
    const int64_t count = min_i64(set->total_rows, SAMPLE_ROWS);
    neap_tensor *rows = matrix_of(b, NEAP_INT64, 1, count, nullptr);
    int64_t own = 0;
    for (int64_t i = 0; rows && i < count; i++) {
        const int64_t start = set->total_rows * i / count, length = set->total_rows * (i + 1) / count - start;
        const int64_t row = start + (int64_t)(random_word(0, i) >> 16) % length - set->first_row;
        if (row >= 0 && row < set->rows)
            ((int64_t *)rows->layout.data)[own++] = row + 1;
    }
    return narrowed(b, selected(b, rows, 0, 0), 0, 0, own);
}

static int64_t run_length(const float *sorted, int64_t first, int64_t count) {
    int64_t end = first + 1;
    while (end < count && sorted[end] == sorted[first])
        end++;
    return end - first;
}

/* Each value gets a bin if there are enough. Otherwise a heavy one gets a bin to itself, lest it swallow the
 * rare values beside it, and the other bins get equal shares of the other rows. */
static void choose_cuts(const float *sorted, int64_t count, int64_t bins, float *cuts) {
    const int64_t heavy = 2 * count / bins + 1;
    int64_t values = 0, light_rows = count, light_bins = bins, made = 0;
    for (int64_t i = 0, run; i < count; i += run, values++) {
        run = run_length(sorted, i, count);
        light_rows -= run >= heavy ? run : 0;
        light_bins -= run >= heavy ? 2 : 0;
    }
    for (int64_t i = 0, start = 0, run, before = 0; i < count; i += run, before = run, values--) {
        run = run_length(sorted, i, count);
        const int64_t filled = before < heavy ? i - start : 0;
        const bool is_full = light_bins > 1 && filled * light_bins >= light_rows;
        if (i > 0 && made < bins - 1 &&
            (is_full || run >= heavy || before >= heavy || values < bins - made)) {
            cuts[made++] = fminf(sorted[i], FLT_MAX);
            start = i;
            light_rows -= filled;
            light_bins -= is_full;
        }
    }
}

/* `sorted` ends with the NaNs. */
static void choose_edges(const float *sorted, int64_t count, int64_t value_bins, float *edges) {
    while (count > 0 && isnan(sorted[count - 1]))
        count--;
    for (; count > 0 && sorted[0] <= -FLT_MAX; count--)
        sorted++;
    for (int bin = 0; bin < MOST_BINS; bin++)
        edges[bin] = NAN;
    edges[MINUS_INFINITY_BIN] = -INFINITY;
    edges[FIRST_VALUE_BIN] = -FLT_MAX;
    choose_cuts(sorted, count, value_bins, edges + FIRST_VALUE_BIN + 1);
}

static neap_status find_band(neap_booster *booster, neap_tensor *x, neap_tensor *rows, int64_t first,
                             int64_t columns) {
    builder b;
    builder_start(&b, booster->context);
    neap_tensor *own = indexed(&b, &index_select_op, narrowed(&b, x, 1, first, columns), 0, rows, nullptr);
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
    return builder_finish(&b, nullptr, nullptr);
}

void find_edges(builder *b, neap_booster *booster, neap_tensor *x) {
    const row_set *set = &booster->sets[NEAP_TRAINING_SET];
    neap_tensor *rows = moved(b, sampled_rows(b, set), booster->device);
    neap_tensor *edges = matrix_of(b, NEAP_FLOAT32, booster->columns, MOST_BINS, nullptr);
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
    set->by_column = neap_retain(bins);
}
