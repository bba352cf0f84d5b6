/* Predictions. The op takes the packed table as an input, so a plan keeps it alive as it does any tensor. */
#include "runtime/boost/model.h"
#include "runtime/core/launch.h"
#include "runtime/cuda/transfer.h"
#include "runtime/ops/op.h"

static neap_status predict_infer(const op_call *call, op_plan *plan) {
    const neap_layout *x = input_layout(call, 0);
    neap_layout *out = &plan->outputs[0];
    *out = (neap_layout){.dtype = NEAP_FLOAT32, .rank = x->rank - 1, .shape = {x->shape[0]}};
    if (call->attrs->forest.outputs > 1)
        out->shape[out->rank++] = call->attrs->forest.outputs;
    return NEAP_OK;
}

/* Unlisted, since its kernels trust the table. */
static const neap_op predict_op = {.name = "predict", .infer = predict_infer, .kernel = KERNEL_FOREST};

static op_attrs attrs_of(const neap_forest *forest, bool raw) {
    op_attrs attrs = no_attrs;
    attrs.forest = forest->attrs;
    if (raw)
        attrs.forest.link = LINK_NONE;
    return attrs;
}

/* The copy is made at once, even during a recording, because the forest keeps it. */
static neap_status table_on(neap_context *context, neap_forest *forest, neap_device device,
                            neap_tensor **out) {
    *out = device == NEAP_CPU ? forest->table : forest->gpu_table;
    if (device == NEAP_CPU || *out)
        return NEAP_OK;
    const neap_layout *words = &forest->table->layout;
    neap_tensor *copy;
    TRY(neap_empty(context, NEAP_INT32, device, 1, words->shape, &copy));
    const neap_status status = cuda_upload(&copy->layout, 0, words->numel, words->data);
    if (!status && atomic_compare_exchange_strong(&forest->gpu_table, out, copy))
        *out = copy;
    else
        neap_release(copy);
    return status;
}

static neap_status predict(neap_context *context, neap_forest *forest, neap_tensor *x, bool raw,
                           neap_tensor **out) {
    const neap_layout *layout = &x->layout;
    const int64_t columns = forest->info.columns;
    if (layout->rank < 1 || layout->rank > 2 || layout->shape[layout->rank - 1] != columns)
        return invalid("the model has %" PRId64 " column%s, so x must have shape {n, %" PRId64
                       "}, or {%" PRId64 "} for one row, but it has shape %s",
                       columns, columns == 1 ? "" : "s", columns, columns, shape_text(layout).text);
    neap_tensor *inputs[] = {x, nullptr};
    TRY(table_on(context, forest, layout->device, &inputs[1]));
    const op_attrs attrs = attrs_of(forest, raw);
    return op_run(&(op_call){context, &predict_op, inputs, 2, &attrs}, out);
}

neap_status neap_forest_predict(neap_context *context, neap_forest *forest, neap_tensor *x, bool raw,
                                neap_tensor **out) {
    return error_in("predict", predict(context, forest, x, raw, out));
}

neap_status neap_forest_predict_row(neap_context *context, const neap_forest *forest, const float *row,
                                    int64_t columns, bool raw, float *out) {
    if (columns != forest->info.columns)
        return error_in("predict",
                        invalid("the model has %" PRId64 " column%s, but the row has %" PRId64,
                                forest->info.columns, forest->info.columns == 1 ? "" : "s", columns));
    const int64_t outputs = forest->info.outputs;
    const neap_layout x = {(void *)row, NEAP_FLOAT32, NEAP_CPU, 1, true, columns, {columns}, {1}},
                      scores = {out, NEAP_FLOAT32, NEAP_CPU, 1, true, outputs, {outputs}, {1}};
    const op_attrs attrs = attrs_of(forest, raw);
    kernel_call call = {.id = KERNEL_FOREST,
                        .inputs = (const neap_layout *[]){&x, &forest->table->layout},
                        .input_count = 2,
                        .outputs = (const neap_layout *[]){&scores},
                        .output_count = 1,
                        .attrs = &attrs};
    return error_in("predict", launch_kernel(context, NEAP_CPU, predict_op.name, &call, nullptr));
}
