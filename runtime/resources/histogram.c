/* Builds histograms on the device of their rows, and turns them into tables. */
#include "runtime/resources/histogram.h"

#include <float.h>
#include <math.h>

#include "kernels/bins.h"
#include "runtime/core/device.h"
#include "runtime/resources/batch.h"

static neap_status terms_infer(const op_call *call, op_plan *plan) {
    const int64_t rows = input_layout(call, 0)->numel;
    const bool keeps_all = call->attrs->terms.kept_share >= EVERY_ROW;
    plan->outputs[0] = (neap_layout){.dtype = NEAP_FLOAT32, .rank = 2, .shape = {rows, 2}};
    plan->outputs[1] = (neap_layout){.dtype = NEAP_INT32, .rank = 1, .shape = {keeps_all ? 0 : rows}};
    return NEAP_OK;
}

static const neap_op terms_op = {
    .name = "histogram_terms", .infer = terms_infer, .kernel = KERNEL_TERMS, .extra_results = 1};

static neap_status histogram_infer(const op_call *call, op_plan *plan) {
    const histogram_attrs *wanted = &call->attrs->histogram;
    plan->outputs[0] =
        (neap_layout){.dtype = NEAP_FLOAT64,
                      .rank = 4,
                      .shape = {wanted->nodes, input_layout(call, 1)->shape[1], wanted->width, 2}};
    return NEAP_OK;
}

static const neap_op histogram_op = {
    .name = "histogram", .infer = histogram_infer, .kernel = KERNEL_HISTOGRAM};

neap_status largest_terms(builder *b, neap_tensor *gradients, neap_tensor *hessians, double largest[2]) {
    largest[0] = largest[1] = 0;
    if (b->status || gradients->layout.numel == 0)
        return b->status;
    neap_tensor *ends[4];
    for (int i = 0; i < 4; i++)
        ends[i] = reduced(b, i % 2 ? &max_op : &min_op, i / 2 ? hessians : gradients, ALL_DIMS, false);
    const neap_tensor *found = on_host(b, emit(b, &stack_op, ends, 4, nullptr));
    for (int i = 0; found && i < 4; i++) {
        const float end = ((const float *)found->layout.data)[i];
        if (!isfinite(end))
            builder_check(
                b, invalid("a %s is %s", i / 2 ? "hessian" : "gradient", isnan(end) ? "NaN" : "infinite"));
        else
            largest[i / 2] = fmax(largest[i / 2], fabsf(end));
    }
    return b->status;
}

/* Near 1.5 * 2^e, doubles are the multiples of 2^(e - 52), and no sum comes to half of 2^e. */
void choose_offsets(const double largest[2], int64_t rows, terms_attrs *attrs) {
    for (int i = 0; i < 2; i++)
        attrs->offsets[i] = ldexp(1.5, ilogb(fmax(largest[i] * (double)rows, FLT_TRUE_MIN)) + 2);
}

void make_terms(builder *b, neap_tensor *gradients, neap_tensor *hessians, terms_attrs attrs,
                neap_tensor **terms, neap_tensor **nodes) {
    neap_tensor *inputs[] = {unary(b, &contiguous_op, gradients), unary(b, &contiguous_op, hessians)},
                *results[2];
    emit_several(b, &terms_op, inputs, 2, &(op_attrs){.terms = attrs}, results);
    *terms = results[0];
    *nodes = attrs.kept_share < EVERY_ROW ? results[1] : nullptr;
}

neap_status histogram_build(neap_context *context, binned_rows rows, histogram_attrs wanted, histogram *out) {
    builder b;
    builder_start(&b, context);
    neap_tensor *sums = emit(&b, &histogram_op, (neap_tensor *[]){rows.partitions, rows.bins, rows.terms}, 3,
                             &(op_attrs){.histogram = wanted});
    *out = (histogram){nullptr, wanted.first_node};
    return builder_finish(&b, on_host(&b, sums), &out->sums);
}

static neap_status check_batch(const neap_context *context, const neap_binned_stats *batch) {
    const int64_t rows = batch->partition_ids ? batch->partition_ids->layout.numel : 0;
    const int64_t columns = batch->bins && batch->bins->layout.rank == 2 ? batch->bins->layout.shape[1] : 1;
    const batch_column wanted[] = {{"partition_ids", batch->partition_ids, NEAP_INT32, 0, nullptr},
                                   {"bins", batch->bins, NEAP_UINT8, 1, &columns},
                                   {"gradients", batch->gradients, NEAP_FLOAT32, 0, nullptr},
                                   {"hessians", batch->hessians, NEAP_FLOAT32, 0, nullptr}};
    TRY(batch_columns_check(context, wanted, rows));
    if (rows > NEAP_MAX_BINNED_ROWS || columns > NEAP_MAX_BINNED_COLUMNS)
        return invalid("%" PRId64 " rows of %" PRId64 " columns are more than %d of %d", rows, columns,
                       NEAP_MAX_BINNED_ROWS, NEAP_MAX_BINNED_COLUMNS);
    return NEAP_OK;
}

/* The partitions from the lowest to the highest. */
static histogram_attrs span_of(builder *b, neap_tensor *partitions) {
    const neap_tensor *lowest = on_host(b, reduced(b, &min_op, partitions, ALL_DIMS, false)),
                      *highest = on_host(b, reduced(b, &max_op, partitions, ALL_DIMS, false));
    if (b->status)
        return (histogram_attrs){};
    const int64_t first = tensor_first(lowest).as.integer, last = tensor_first(highest).as.integer;
    if (last - first >= NEAP_MAX_BINNED_PARTITIONS)
        builder_check(b, invalid("the partitions run from %" PRId64 " to %" PRId64
                                 ", which is more than %d in a row",
                                 first, last, NEAP_MAX_BINNED_PARTITIONS));
    return (histogram_attrs){first, last - first + 1, MOST_BINS};
}

neap_status histogram_of_batch(neap_context *context, const neap_binned_stats *batch, histogram *out) {
    *out = (histogram){};
    TRY(check_batch(context, batch));
    if (batch->bins->layout.numel == 0)
        return NEAP_OK;
    builder b;
    builder_start(&b, context);
    binned_rows rows = {unary(&b, &contiguous_op, batch->partition_ids), batch->bins, nullptr};
    if (rows.bins->layout.strides[1] != 1)
        rows.bins = unary(&b, &contiguous_op, rows.bins);
    const histogram_attrs wanted = span_of(&b, rows.partitions);
    terms_attrs rounding = {.kept_share = EVERY_ROW};
    double largest[2];
    largest_terms(&b, batch->gradients, batch->hessians, largest);
    choose_offsets(largest, batch->gradients->layout.numel, &rounding);
    neap_tensor *no_nodes;
    make_terms(&b, batch->gradients, batch->hessians, rounding, &rows.terms, &no_nodes);
    if (!b.status)
        b.status = histogram_build(context, rows, wanted, out);
    return builder_finish(&b, nullptr, nullptr);
}

static bool has_key(const double *pair) {
    return pair[0] != 0 || pair[1] != 0;
}

int64_t histogram_keys(histogram dense) {
    int64_t keys = 0;
    for (int64_t i = 0; dense.sums && i < dense.sums->layout.numel; i += 2)
        keys += has_key((const double *)dense.sums->layout.data + i);
    return keys;
}

bool histograms_match(histogram a, histogram b) {
    return a.sums && b.sums && a.first_partition == b.first_partition &&
           same_shape(&a.sums->layout, &b.sums->layout);
}

void histogram_add(histogram to, histogram from) {
    double *restrict sums = to.sums->layout.data;
    const double *restrict terms = from.sums->layout.data;
    for (int64_t i = 0; i < to.sums->layout.numel; i++)
        sums[i] += terms[i];
}

bool histogram_to_table(histogram dense, sum_table *table, shared_account *funds) {
    if (!dense.sums)
        return true;
    if (!sums_make_room(table, funds, histogram_keys(dense)))
        return false;
    const int64_t *shape = dense.sums->layout.shape;
    const double *pair = dense.sums->layout.data;
    for (int64_t partition = dense.first_partition; partition < dense.first_partition + shape[0]; partition++)
        for (int64_t column = 0; column < shape[1]; column++)
            for (int64_t bin = 0; bin < shape[2]; bin++, pair += 2) {
                if (!has_key(pair))
                    continue;
                sum_entry *entry = sums_entry(table, table->count++);
                entry->key = sum_key_of((int32_t)partition, column + KEY_BIAS, bin);
                memcpy(entry->sums, pair, 2 * sizeof *pair);
            }
    return true;
}

void histogram_clear(histogram *dense) {
    neap_release(dense->sums);
    *dense = (histogram){};
}
