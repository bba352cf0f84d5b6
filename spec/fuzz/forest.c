/* Tree models: one that loads predicts the same for a row as for a batch, and after a save as before. */
#include <math.h>
#include <string.h>

#include "spec/fuzz/fuzz.h"

/* More rows than a block of the batch kernel. */
enum { ROWS = 67, MOST_COLUMNS = 64, MOST_OUTPUTS = 64 };

static neap_tensor *some_rows(neap_context *context, int64_t columns) {
    static const float values[] = {0, 0.5F, -1, NAN, 2, INFINITY, -0.25F, -INFINITY, 1, -0.0F, 1e30F};
    float rows[ROWS * MOST_COLUMNS];
    for (int64_t i = 0; i < ROWS * columns; i++)
        rows[i] = values[(i * i / 7 + i) % (sizeof values / sizeof *values)];
    neap_tensor *x;
    REQUIRE(!neap_from_data(context, NEAP_FLOAT32, 2, (int64_t[]){ROWS, columns}, rows, &x));
    return x;
}

static void check_predictions(neap_context *context, neap_forest *first, neap_forest *second, bool raw) {
    const neap_forest_info *info = neap_forest_info_of(first);
    neap_tensor *x = some_rows(context, info->columns), *before, *after;
    REQUIRE(!neap_forest_predict(context, first, x, raw, &before));
    REQUIRE(!neap_forest_predict(context, second, x, raw, &after));
    REQUIRE(same_bits(before, after));
    const neap_layout *batch = neap_layout_of(before);
    const int64_t outputs = batch->numel / ROWS;
    for (int64_t r = 0; r < ROWS; r += 11) {
        const float *row = (const float *)neap_layout_of(x)->data + r * info->columns;
        const float *expected = (const float *)batch->data + r * outputs;
        float alone[MOST_OUTPUTS];
        REQUIRE(!neap_forest_predict_row(context, first, row, info->columns, raw, alone));
        for (int64_t k = 0; k < outputs; k++)
            REQUIRE(alone[k] == expected[k] || (isnan(alone[k]) && isnan(expected[k])));
    }
    neap_release(x);
    neap_release(before);
    neap_release(after);
}

void check_forest(neap_context *context, const char *bytes, size_t count) {
    neap_forest *first, *second;
    neap_tensor *saved, *saved_again, *gains;
    if (!accepted(neap_forest_decode(context, bytes, count, count % 2, &first)))
        return;
    REQUIRE(!neap_forest_encode(context, first, &saved));
    REQUIRE(!neap_forest_decode(context, CONTENTS(saved), false, &second));
    REQUIRE(!neap_forest_encode(context, second, &saved_again));
    REQUIRE(same_bits(saved, saved_again));
    const neap_forest_info *info = neap_forest_info_of(first);
    for (int raw = 0; raw < 2 && info->columns <= MOST_COLUMNS && info->outputs <= MOST_OUTPUTS; raw++)
        check_predictions(context, first, second, raw);
    if (accepted(neap_forest_importance(context, first, "gain", &gains)))
        neap_release(gains);
    neap_forest_release(first);
    neap_forest_release(second);
    neap_release(saved);
    neap_release(saved_again);
}
