/* Keys are numbered in the order of their first rows. The rest is a segment_sum in double precision. */
#include "runtime/resources/device_batch.h"

#include "runtime/ops/builder.h"

static neap_status first_rows_infer(const op_call *call, op_plan *plan) {
    plan->outputs[0] = *input_layout(call, 0);
    plan->outputs[0].dtype = NEAP_INT64;
    return NEAP_OK;
}

static const neap_op first_rows_op = {
    .name = "accumulate", .infer = first_rows_infer, .kernel = KERNEL_FIRST_ROWS};

/* One row for each key, on the host. */
typedef struct reduced_batch {
    const neap_tensor *rows, *partitions, *features, *sums;
} reduced_batch;

static neap_tensor *rows_of(builder *b, neap_tensor *column, neap_tensor *rows) {
    return indexed(b, &index_select_op, column, 0, rows, nullptr);
}

static neap_tensor *as_matrix(builder *b, neap_tensor *column) {
    const neap_layout *layout = &column->layout;
    return reshaped(
        b, column,
        &(neap_layout){.rank = 2, .shape = {layout->shape[0], layout_span(layout, 1, layout->rank)}});
}

static reduced_batch reduce(builder *b, const neap_stats *batch) {
    const neap_layout *ids = &batch->partition_ids->layout;
    const op_attrs numbering = {.make = {.dtype = NEAP_INT64,
                                         .device = ids->device,
                                         .first = neap_integer(1),
                                         .last = neap_integer(ids->numel),
                                         .step = neap_integer(1)}};
    neap_tensor *first = binary(b, &first_rows_op, batch->partition_ids, batch->feature_ids);
    neap_tensor *is_first = binary(b, &eq_op, first, emit(b, &range_op, nullptr, 0, &numbering));
    neap_tensor *rows = flattened(b, unary(b, &nonzero_op, is_first), 0, 1);
    neap_tensor *keys = rows_of(b, unary(b, &cumsum_op, is_first), first);
    neap_tensor *columns[] = {as_matrix(b, batch->gradients), as_matrix(b, batch->hessians)};
    neap_tensor *terms = cast(b, emit(b, &cat_op, columns, 2, &(op_attrs){.along.dim = 1}), NEAP_FLOAT64);
    neap_tensor *sums = emit(b, &segment_sum_op, (neap_tensor *[]){terms, keys}, 2,
                             &(op_attrs){.along.count = rows ? rows->layout.numel : 0});
    reduced_batch out = {.rows = on_host(b, rows)};
    out.partitions = on_host(b, rows_of(b, batch->partition_ids, rows));
    out.features = on_host(b, rows_of(b, batch->feature_ids, rows));
    out.sums = on_host(b, sums);
    return out;
}

static neap_status fill_table(const neap_context *context, reduced_batch from, sum_table *table) {
    const int64_t keys = from.rows->layout.numel, *rows = from.rows->layout.data,
                  *features = from.features->layout.data;
    const int32_t *partitions = from.partitions->layout.data;
    const double *sums = from.sums->layout.data;
    shared_account funds = shared_account_of(context);
    if (!sums_make_room(table, &funds, keys))
        return shared_account_status(&funds);
    for (int64_t i = 0; i < keys; i++) {
        TRY(dimension_check(features[2 * i + 1], rows[i]));
        sum_entry *entry = sums_entry(table, table->count++);
        entry->key = sum_key_of(partitions[i], features[2 * i + 1] + KEY_BIAS, features[2 * i]);
        memcpy(entry->sums, sums + i * table->width, table->width * sizeof *sums);
    }
    return NEAP_OK;
}

neap_status device_batch_sum(neap_context *context, const neap_stats *batch, sum_table *out) {
    builder b;
    builder_start(&b, context);
    const reduced_batch reduced = reduce(&b, batch);
    if (!b.status)
        b.status = fill_table(context, reduced, out);
    return builder_finish(&b, nullptr, nullptr);
}
