/* Sparse tensors, given as indices, values and a dense shape; and sums by segment.
 *
 * The static records are steps of the public ops. They trust one another's results, so they are not listed.
 */
#include "runtime/autograd/tape.h"
#include "runtime/ops/rules.h"

#define SPARSE_PARAMS \
    INDEX_PARAM("indices"), TENSOR_PARAM("values"), PARAM("dense_shape", INTEGERS, dense_shape, REQUIRED)

enum { INDICES, VALUES, DEFAULT };

static void plan_vector(neap_layout *out, neap_dtype dtype, int64_t size) {
    out->dtype = dtype;
    shape_assign(out, &size, 1);
}

static neap_status check_sparse(const op_call *call, size_list *dense_shape) {
    const neap_layout *indices = input_layout(call, INDICES), *values = input_layout(call, VALUES);
    const integer_list *given = &call->attrs->dense_shape;
    if (given->count < 1 || given->count > NEAP_MAX_RANK)
        return invalid("'dense_shape' has %" PRId64 " dimensions, but must have 1 to %d", given->count,
                       NEAP_MAX_RANK);
    for (dense_shape->count = 0; dense_shape->count < given->count; dense_shape->count++)
        if ((dense_shape->values[dense_shape->count] = given->values[dense_shape->count]) < 0)
            return invalid("the dense shape %s has a negative size",
                           sizes_text(given->values, (int)given->count).text);
    /* An empty Lua table cannot show how long its rows would be. */
    const bool is_empty_table = indices->rank == 1 && indices->numel == 0;
    if (!is_empty_table && (indices->rank != 2 || indices->shape[1] != given->count))
        return invalid("'indices' has shape %s, but the dense shape %s needs {n, %" PRId64 "}",
                       shape_text(indices).text, sizes_text(given->values, (int)given->count).text,
                       given->count);
    if (values->rank != 1 || values->shape[0] != indices->shape[0])
        return invalid("'values' has shape %s, but 'indices' of shape %s needs {%" PRId64 "}",
                       shape_text(values).text, shape_text(indices).text, indices->shape[0]);
    return NEAP_OK;
}

static neap_status segment_sum_infer(const op_call *call, op_plan *plan) {
    const neap_layout *values = input_layout(call, 0), *ids = input_layout(call, 1);
    TRY(require_rank(values, 1));
    if (ids->rank != 1 || ids->shape[0] != values->shape[0])
        return invalid("'segment_ids' has shape %s, but 'values' of shape %s needs {%" PRId64 "}",
                       shape_text(ids).text, shape_text(values).text, values->shape[0]);
    plan->outputs[0] = *values;
    plan->outputs[0].shape[0] = call->attrs->along.count;
    return NEAP_OK;
}

static neap_tensor *segment_sum_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return indexed(b, &index_select_op, call->grad, 0, saved_input(call, 1), nullptr);
}

const neap_op segment_sum_op = {.name = "segment_sum",
                                .params = PARAMS(TENSOR_PARAM("values"), INDEX_PARAM("segment_ids"),
                                                 PARAM("n", INTEGER, along.count, REQUIRED)),
                                .infer = segment_sum_infer,
                                .kernel = KERNEL_SEGMENT_SUM,
                                .backward = segment_sum_backward,
                                .checks_data = true,
                                .saves = {SAVE_SECOND}};

static neap_tensor *summed_by(builder *b, neap_tensor *values, neap_tensor *ids, int64_t segments) {
    return emit(b, &segment_sum_op, (neap_tensor *[]){values, ids}, 2, &(op_attrs){.along.count = segments});
}

static neap_status positions_infer(const op_call *call, op_plan *plan) {
    plan_vector(&plan->outputs[0], NEAP_INT64, input_layout(call, 0)->shape[0]);
    return NEAP_OK;
}

/* Where each entry lies in the flattened dense tensor. */
static const neap_op positions_op = {
    .name = "sparse_to_dense", .infer = positions_infer, .kernel = KERNEL_SPARSE_POSITIONS};

static neap_tensor *to_dense_compose(builder *b, const op_call *call) {
    op_attrs attrs = no_attrs;
    const size_list *shape = &attrs.sparse.dense_shape;
    if (!builder_check(b, check_sparse(call, &attrs.sparse.dense_shape)) ||
        !builder_check(b, shape_check(shape->values, shape->count)))
        return nullptr;
    neap_layout dense;
    shape_assign(&dense, shape->values, shape->count);
    neap_tensor *positions = unary_with(b, &positions_op, call->inputs[INDICES], attrs);
    return reshaped(b, summed_by(b, call->inputs[VALUES], positions, layout_span(&dense, 0, dense.rank)),
                    &dense);
}

const neap_op sparse_to_dense_op = {
    .name = "sparse_to_dense", .params = PARAMS(SPARSE_PARAMS), .compose = to_dense_compose};

static neap_status split_infer(const op_call *call, op_plan *plan) {
    plan_vector(&plan->outputs[0], input_layout(call, 1)->dtype, input_layout(call, 0)->numel);
    plan->outputs[1] = (neap_layout){.dtype = input_layout(call, 1)->dtype};
    return NEAP_OK;
}

static const neap_op split_op = {.name = "sparse_fill_empty_rows_grad",
                                 .infer = split_infer,
                                 .kernel = KERNEL_SPARSE_FILL_GRAD,
                                 .extra_results = 1,
                                 .checks_data = true};

/* The elements of `grad` that the map names, and the sum of the others. Both need a gradient of their own if
 * a tape is watching, which takes plain ops. */
static void split_gradient(builder *b, neap_tensor *map, neap_tensor *grad, neap_tensor **results) {
    if (!tape_tracks(b->context, grad)) {
        emit_several(b, &split_op, (neap_tensor *[]){map, grad}, 2, nullptr, results);
        return;
    }
    results[0] = indexed(b, &index_select_op, grad, 0, map, nullptr);
    neap_tensor *named = summed_by(b, cast(b, map, NEAP_BOOL), map, grad->layout.numel);
    results[1] = reduced(b, &sum_op, where(b, named, number(b, 0), grad), ALL_DIMS, false);
}

static void fill_grad_compose(builder *b, const op_call *call, neap_tensor **results) {
    const neap_layout *map = input_layout(call, 0), *grad = input_layout(call, 1);
    if (map->rank != 1 || grad->rank != 1)
        builder_check(b, invalid("needs two vectors, got shapes %s and %s", shape_text(map).text,
                                 shape_text(grad).text));
    else if (grad->dtype == NEAP_BOOL)
        builder_check(b, invalid("'grad_values' must be numbers, got bool"));
    split_gradient(b, call->inputs[0], call->inputs[1], results);
}

const neap_op sparse_fill_empty_rows_grad_op = {
    .name = "sparse_fill_empty_rows_grad",
    .params = PARAMS(INDEX_PARAM("reverse_index_map"), TENSOR_PARAM("grad_values")),
    .compose_several = fill_grad_compose,
    .extra_results = 1};

static neap_status survey_infer(const op_call *call, op_plan *plan) {
    plan_vector(&plan->outputs[0], NEAP_INT64, SURVEY_FINDINGS);
    plan_vector(&plan->outputs[1], NEAP_BOOL, call->attrs->sparse.dense_shape.values[0]);
    return NEAP_OK;
}

/* Checks every coordinate, and gives its findings and a flag for each empty row. */
static const neap_op survey_op = {.name = "sparse_fill_empty_rows",
                                  .infer = survey_infer,
                                  .kernel = KERNEL_SPARSE_SURVEY,
                                  .extra_results = 1};

static neap_status fill_infer(const op_call *call, op_plan *plan) {
    const neap_layout *values = input_layout(call, VALUES);
    const int64_t filled = values->numel + call->attrs->sparse.empty_rows;
    plan_vector(&plan->outputs[0], values->dtype, filled);
    plan_vector(&plan->outputs[1], NEAP_INT64, values->numel);
    plan->outputs[2] = (neap_layout){
        .dtype = NEAP_INT64, .rank = 2, .shape = {filled, call->attrs->sparse.dense_shape.count}};
    return NEAP_OK;
}

/* One pass gives both gradients, so that of the default waits in `shared`. */
static neap_tensor *fill_backward(builder *b, grad_call *call, int input) {
    if (call->shared)
        return call->shared;
    neap_tensor *grads[NEAP_MAX_RESULTS];
    split_gradient(b, call->outputs[1].tensor, call->grad, grads);
    call->shared = grads[1];
    return grads[input == DEFAULT];
}

/* Takes indices, values, the default and the empty rows. Gives values, the reverse map and indices. */
static const neap_op fill_op = {.name = "sparse_fill_empty_rows",
                                .infer = fill_infer,
                                .kernel = KERNEL_SPARSE_FILL,
                                .backward = fill_backward,
                                .saves = {[VALUES] = SAVE_SECOND_OUTPUT, [DEFAULT] = SAVE_SECOND_OUTPUT},
                                .extra_results = 2};

static neap_status check_fillable(const op_call *call, size_list *shape) {
    TRY(check_sparse(call, shape));
    for (int d = 1; d < shape->count; d++)
        if (shape->values[d] == 0 && shape->values[0] > 0)
            return invalid("the rows of the dense shape %s have no place for a default",
                           sizes_text(shape->values, shape->count).text);
    const neap_tensor *fallback = call->inputs[DEFAULT];
    if (fallback->layout.rank > 0)
        return invalid("'default' must be a number or a scalar, got shape %s",
                       shape_text(&fallback->layout).text);
    return fallback->weak ? number_check_fits(tensor_first(fallback), input_layout(call, VALUES)->dtype)
                          : require_same_dtype(input_layout(call, VALUES), &fallback->layout);
}

/* The size of the results depends on the data, so this reads a value. */
static void fill_compose(builder *b, const op_call *call, neap_tensor **results) {
    op_attrs attrs = no_attrs;
    if (!builder_check(b, check_fillable(call, &attrs.sparse.dense_shape)))
        return;
    neap_tensor *indices = cast(b, call->inputs[INDICES], NEAP_INT64), *values = call->inputs[VALUES];
    neap_tensor *surveyed[NEAP_MAX_RESULTS], *filled[NEAP_MAX_RESULTS];
    neap_value findings[SURVEY_FINDINGS];
    emit_several(b, &survey_op, &indices, 1, &attrs, surveyed);
    if (b->status || !builder_check(b, neap_read(surveyed[0], 0, SURVEY_FINDINGS, findings)))
        return;
    attrs.sparse.empty_rows = findings[SURVEY_EMPTY_ROWS].as.integer;
    attrs.sparse.ordered = findings[SURVEY_ORDERED].as.integer;
    emit_several(b, &fill_op, (neap_tensor *[]){indices, values, call->inputs[DEFAULT], surveyed[1]}, 4,
                 &attrs, filled);
    results[0] = filled[2];
    results[1] = filled[0];
    results[2] = surveyed[1];
    results[3] = filled[1];
}

const neap_op sparse_fill_empty_rows_op = {.name = "sparse_fill_empty_rows",
                                           .params = PARAMS(SPARSE_PARAMS, OPERAND_PARAM("default")),
                                           .compose_several = fill_compose,
                                           .extra_results = 3};
