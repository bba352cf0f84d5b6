/* Packs neighbouring columns of few values into one byte, so that one addition serves them all. Eight flags
 * make one column of 256 bins, whose histogram is summed down to each flag's when splits are sought. */
#include "runtime/boost/booster.h"

#include "runtime/core/heap.h"

/* A bundle's histogram must be short beside the rows that it sums. */
enum { ROWS_PER_BIN = 16, WIDTH_PADDING = 4 };

static int32_t bin_count(const neap_booster *booster, int64_t column) {
    int32_t count = FIRST_VALUE_BIN;
    while (count < MOST_BINS && !isnan(edges_of(booster, column)[count]))
        count++;
    return count;
}

/* Each column's lowest bin on any rank: most have nothing missing. */
static const uint8_t *lowest_bins(builder *b, const neap_booster *booster, const row_set *set) {
    neap_tensor *own = set->rows > 0
                           ? matrix_transposed(b, reduced(b, &min_op, set->by_column, 1U << 1, true))
                           : matrix_of(b, NEAP_UINT8, 0, booster->columns, nullptr);
    const neap_tensor *lowest =
        on_host(b, reduced(b, &min_op, team_gathered(b, booster->options.team, own), 1U, false));
    return lowest ? lowest->layout.data : nullptr;
}

static void choose_bundles(neap_booster *booster, const uint8_t *lowest) {
    const int64_t most = min_i64(MOST_BINS, booster->sets[NEAP_TRAINING_SET].total_rows / ROWS_PER_BIN);
    int32_t filled = MOST_BINS + 1;
    for (int32_t c = 0; c < booster->columns; c++) {
        const int32_t levels = bin_count(booster, c) - lowest[c];
        if ((int64_t)filled * levels > most) {
            booster->bundle_starts[booster->bundles++] = c;
            filled = 1;
        }
        booster->places[c] = (bundle_place){(int32_t)booster->bundles - 1, lowest[c], levels, filled};
        filled *= levels;
        booster->width = max_i64(booster->width, filled);
    }
    booster->bundle_starts[booster->bundles] = (int32_t)booster->columns;
    /* Histograms that lie 4 KB apart would compete for the same places in the cache. */
    booster->width += booster->width == MOST_BINS ? WIDTH_PADDING : 0;
}

/* Short rows are padded so that none lies across two cache lines. */
static neap_status bundle_infer(const op_call *call, op_plan *plan) {
    const int64_t bundles = input_layout(call, 2)->numel - 1;
    int64_t stride = bundles > CACHE_LINE ? bundles : 1;
    while (stride < bundles)
        stride *= 2;
    plan->outputs[0] =
        (neap_layout){.dtype = NEAP_UINT8, .rank = 2, .shape = {input_layout(call, 0)->shape[1], stride}};
    return NEAP_OK;
}

static const neap_op bundle_op = {.name = "bundle", .infer = bundle_infer, .kernel = KERNEL_BUNDLE};

void bundle_columns(builder *b, neap_booster *booster) {
    row_set *set = &booster->sets[NEAP_TRAINING_SET];
    const uint8_t *lowest = b->status ? nullptr : lowest_bins(b, booster, set);
    if (!lowest)
        return;
    if (!(booster->places = heap_alloc(booster->columns, sizeof *booster->places)) ||
        !(booster->bundle_starts = heap_alloc(booster->columns + 1, sizeof *booster->bundle_starts))) {
        builder_check(b, NEAP_NO_MEMORY);
        return;
    }
    choose_bundles(booster, lowest);
    neap_tensor *places = matrix_of(b, NEAP_INT32, booster->columns, sizeof(bundle_place) / sizeof(int32_t),
                                    booster->places),
                *starts = matrix_of(b, NEAP_INT32, 1, booster->bundles + 1, booster->bundle_starts);
    neap_tensor *inputs[] = {set->by_column, moved(b, places, booster->device),
                             moved(b, starts, booster->device)};
    neap_tensor *by_row = narrowed(b, emit(b, &bundle_op, inputs, 3, nullptr), 1, 0, booster->bundles);
    set->by_row = neap_retain(by_row);
}

const sum_pair *column_histogram(const neap_booster *booster, const sum_pair *node, int64_t column,
                                 sum_pair *room) {
    const bundle_place own = booster->places[column],
                       last = booster->places[booster->bundle_starts[own.bundle + 1] - 1];
    const sum_pair *cell = node + own.bundle * booster->width,
                   *end = cell + (int64_t)last.stride * last.levels;
    if (end - cell == own.levels)
        return cell;
    memset(room, 0, own.levels * sizeof *room);
    while (cell < end)
        for (int level = 0; level < own.levels; level++)
            for (int i = 0; i < own.stride; i++)
                room[level] = pair_plus(room[level], *cell++);
    return room;
}
