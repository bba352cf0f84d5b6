/* Checks batches, and has them summed. */
#include "runtime/resources/batch.h"
#include "runtime/core/device.h"
#include "runtime/resources/device_batch.h"

#include "runtime/autograd/tape.h"
#include "runtime/core/heap.h"
#include "runtime/ops/builder.h"
#include "runtime/resources/presum.h"

neap_status slot_shapes_check(const neap_slot_shapes *shapes) {
    const int rank = shapes->gradient_rank, hessian_rank = shapes->hessian_rank;
    const int64_t classes = gradient_width(shapes);
    bool valid = rank == 0 ? hessian_rank == 0 : rank == 1 && (hessian_rank == 1 || hessian_rank == 2);
    for (int d = 0; valid && d < hessian_rank; d++)
        valid = shapes->hessian[d] == classes;
    if (!valid)
        return invalid(
            "a gradient of shape %s does not go with a hessian of shape %s (they are {} and {}, {k} "
            "and {k}, or {k} and {k, k})",
            sizes_text(shapes->gradient, rank).text, sizes_text(shapes->hessian, hessian_rank).text);
    if (classes < 1 || classes > NEAP_MAX_CLASSES)
        return invalid("%" PRId64 " classes are outside 1..%d", classes, NEAP_MAX_CLASSES);
    return NEAP_OK;
}

static neap_status check_column(const neap_context *context, batch_column c, int64_t count) {
    if (!c.tensor)
        return invalid("'%s' is missing", c.name);
    const neap_layout *given = &c.tensor->layout;
    neap_layout wanted = {.rank = c.rank + 1, .shape = {count}};
    for (int d = 0; d < c.rank; d++)
        wanted.shape[d + 1] = c.shape[d];
    if (given->dtype != c.dtype || !same_shape(given, &wanted))
        return invalid("'%s' must be %s of shape %s, got %s of shape %s", c.name, neap_dtype_name(c.dtype),
                       shape_text(&wanted).text, neap_dtype_name(given->dtype), shape_text(given).text);
    if (tape_tracks(context, c.tensor))
        return invalid("has no gradient, but '%s' is being differentiated (detach it)", c.name);
    return NEAP_OK;
}

neap_status batch_columns_check(const neap_context *context, const batch_column wanted[4], int64_t rows) {
    for (int i = 0; i < 4; i++) {
        TRY(check_column(context, wanted[i], rows));
        TRY(devices_agree(wanted[0].tensor->layout.device, wanted[i].tensor->layout.device));
    }
    return NEAP_OK;
}

/* The builder keeps any copies that it takes to read the batch. One on a GPU is summed at once, and leaves no
 * rows. */
static neap_status read_batch(builder *b, batch *given, presum *out) {
    out->out = &given->sums;
    const neap_stats *stats = given->stats;
    const neap_slot_shapes *shapes = given->shapes;
    const batch_column wanted[] = {
        {"partition_ids", stats->partition_ids, NEAP_INT32, 0, nullptr},
        {"feature_ids", stats->feature_ids, NEAP_INT64, 1, &(int64_t){2}},
        {"gradients", stats->gradients, NEAP_FLOAT32, shapes->gradient_rank, shapes->gradient},
        {"hessians", stats->hessians, NEAP_FLOAT32, shapes->hessian_rank, shapes->hessian}};
    const int64_t count = stats->partition_ids ? stats->partition_ids->layout.numel : 0;
    TRY(batch_columns_check(b->context, wanted, count));
    if (stats->partition_ids->layout.device != NEAP_CPU)
        return device_batch_sum(b->context, stats, &given->sums);
    const void *data[4];
    for (int i = 0; i < 4; i++) {
        const neap_tensor *readable = on_host(b, wanted[i].tensor);
        if (!readable)
            return b->status;
        data[i] = readable->layout.data;
    }
    out->in = (columns){data[0], data[1], data[2], data[3], count, gradient_width(shapes)};

    return NEAP_OK;
}

static neap_status check_dimensions(const presum *checked) {
    for (int64_t i = 0; checked->has_wide_dimension && i < checked->in.rows; i++)
        TRY(dimension_check(checked->in.features[2 * i + 1], i + 1));
    return NEAP_OK;
}

static neap_status in_batch(int i, int count, neap_status status) {
    return status == NEAP_INVALID && count > 1 ? invalid("batch %d: %s", i + 1, neap_last_error_detail())
                                               : status;
}

neap_status batches_sum(neap_context *context, batch *batches, int count) {
    for (int i = 0; i < count; i++)
        batches[i].sums = (sum_table){.width = slot_width(batches[i].shapes)};
    presum *read = heap_alloc(count, sizeof *read);
    if (!read)
        return NEAP_NO_MEMORY;
    builder b;
    builder_start(&b, context);
    neap_status status = NEAP_OK;
    for (int i = 0; i < count && !status; i++)
        status = in_batch(i, count, read_batch(&b, &batches[i], &read[i]));
    if (!status)
        status = presum_all(context, read, count);
    for (int i = 0; i < count && !status; i++)
        status = in_batch(i, count, check_dimensions(&read[i]));
    for (int i = 0; i < count && status; i++)
        sums_clear(&batches[i].sums);
    builder_finish(&b, nullptr, nullptr);
    free(read);
    return status;
}
