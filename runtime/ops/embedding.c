/* Rows of a table, by id: one by one, or summed in bags. */
#include "runtime/ops/rules.h"

enum { IDS, WEIGHT, OFFSETS };

static neap_status check_table(const neap_layout *weight) {
    return weight->rank == 2
               ? NEAP_OK
               : invalid("needs a weight of shape {ids, size}, got %s", shape_text(weight).text);
}

static neap_tensor *as_vector(builder *b, neap_tensor *x) {
    return reshaped(b, x, &(neap_layout){.rank = 1, .shape = {x ? x->layout.numel : 0}});
}

static neap_tensor *embedding_compose(builder *b, const op_call *call) {
    neap_layout result = *input_layout(call, IDS);
    if (!builder_check(b, check_table(input_layout(call, WEIGHT))) ||
        !builder_check(b, shape_insert_dim(&result, result.rank, input_layout(call, WEIGHT)->shape[1])))
        return nullptr;
    return reshaped(
        b, indexed(b, &index_select_op, call->inputs[WEIGHT], 0, as_vector(b, call->inputs[IDS]), nullptr),
        &result);
}

const neap_op embedding_op = {.name = "embedding",
                              .params = PARAMS(INDEX_PARAM("ids"), TENSOR_PARAM("weight")),
                              .compose = embedding_compose,
                              .group = GROUP_NN};

/* From where each bag starts, the bag of each of `count` ids. */
static neap_status bags_infer(const op_call *call, op_plan *plan) {
    plan->outputs[0] = (neap_layout){.dtype = NEAP_INT64, .rank = 1, .shape = {call->attrs->along.count}};
    return NEAP_OK;
}

static const neap_op bags_op = {
    .name = "bags", .infer = bags_infer, .kernel = KERNEL_BAGS, .checks_data = true};

/* (values, segments, rows) adds row rows[i] of the values to row segments[i] of the result. Its gradient goes
 * the other way. */
static neap_status sum_rows_infer(const op_call *call, op_plan *plan) {
    plan->outputs[0] = *input_layout(call, 0);
    plan->outputs[0].shape[0] = call->attrs->along.count;
    return NEAP_OK;
}

static neap_tensor *sum_rows_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return emit(b, call->op, (neap_tensor *[]){call->grad, saved_input(call, 2), saved_input(call, 1)}, 3,
                &(op_attrs){.along.count = call->inputs[0].layout.shape[0]});
}

static const neap_op sum_rows_op = {.name = "embedding_bag",
                                    .infer = sum_rows_infer,
                                    .kernel = KERNEL_SEGMENT_SUM,
                                    .backward = sum_rows_backward,
                                    .checks_data = true,
                                    .saves = {SAVE_SECOND | SAVE_THIRD}};

static neap_status check_bags(const op_call *call) {
    const neap_layout *ids = input_layout(call, IDS),
                      *offsets = call->inputs[OFFSETS] ? input_layout(call, OFFSETS) : nullptr;
    TRY(check_table(input_layout(call, WEIGHT)));
    TRY(require_float(input_layout(call, WEIGHT), "the weight"));
    if (ids->rank != (offsets ? 1 : 2) || (offsets && offsets->rank != 1))
        return invalid("needs a matrix of ids with a bag in each row, or a vector of ids and a vector of "
                       "offsets; got %s and %s",
                       shape_text(ids).text, offsets ? shape_text(offsets).text : "no offsets");
    return offsets && offsets->numel == 0 && ids->numel > 0 ? invalid("there are ids, but no offsets")
                                                            : NEAP_OK;
}

static neap_tensor *bags_of_rows(builder *b, const neap_layout *ids) {
    const op_attrs rows = {.make = {.dtype = NEAP_INT64,
                                    .device = ids->device,
                                    .first = neap_integer(1),
                                    .last = neap_integer(ids->shape[0]),
                                    .step = neap_integer(1)}};
    return as_vector(b, expanded(b, unsqueezed(b, emit(b, &range_op, nullptr, 0, &rows), 1), ids));
}

static neap_tensor *embedding_bag_compose(builder *b, const op_call *call) {
    if (!builder_check(b, check_bags(call)))
        return nullptr;
    const neap_layout *given = input_layout(call, IDS);
    neap_tensor *weight = call->inputs[WEIGHT], *offsets = call->inputs[OFFSETS],
                *ids = as_vector(b, call->inputs[IDS]);
    neap_tensor *bags = offsets ? unary_with(b, &bags_op, offsets, (op_attrs){.along.count = given->numel})
                                : bags_of_rows(b, given);
    const op_attrs count = {.along.count = offsets ? offsets->layout.numel : given->shape[0]};
    const neap_layout each = {.dtype = dtype_widened(weight->layout.dtype),
                              .device = given->device,
                              .rank = 1,
                              .shape = {given->numel}};
    /* Of a table of halves, only the rows that are used get widened. */
    neap_tensor *sums =
        weight->layout.dtype == each.dtype
            ? emit(b, &sum_rows_op, (neap_tensor *[]){weight, bags, ids}, 3, &count)
            : emit(b, &segment_sum_op,
                   (neap_tensor *[]){widened(b, indexed(b, &index_select_op, weight, 0, ids, nullptr)), bags},
                   2, &count);
    if (call->attrs->choice == 0) {
        neap_tensor *sizes =
            offsets
                ? unsqueezed(
                      b, emit(b, &segment_sum_op, (neap_tensor *[]){constant(b, &each, 1), bags}, 2, &count),
                      1)
                : nullptr;
        sums = over(b, sums,
                    offsets ? binary(b, &maximum_op, sizes, number(b, 1))
                            : number(b, (double)max_i64(given->shape[1], 1)));
    }
    return cast(b, sums, weight->layout.dtype);
}

static const char *const bag_modes[] = {"mean", "sum", nullptr};

const neap_op embedding_bag_op = {.name = "embedding_bag",
                                  .params =
                                      PARAMS(INDEX_PARAM("ids"), TENSOR_PARAM("weight"),
                                             {.name = "offsets", .kind = NEAP_PARAM_INDEX, OPTIONAL},
                                             PARAM("mode", CHOICE, choice, OPTION, .choices = bag_modes)),
                                  .compose = embedding_bag_compose,
                                  .group = GROUP_NN};
