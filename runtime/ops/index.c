/* Ops that follow an index, or find one. */
#include "runtime/ops/rules.h"

#define INDEXED_PARAMS TENSOR_PARAM("t"), PARAM("dim", DIM, along.dim, REQUIRED), INDEX_PARAM("index")

static neap_status index_select_infer(const op_call *call, op_plan *plan) {
    const neap_layout *input = input_layout(call, 0), *index = input_layout(call, 1);
    TRY(require_rank(input, 1));
    if (index->rank > 1)
        return invalid("the index must be a vector, got shape %s", shape_text(index).text);
    plan->outputs[0] = *input;
    plan->outputs[0].shape[call->attrs->along.dim] = index->numel;
    return NEAP_OK;
}

static neap_tensor *scattered(builder *b, const grad_call *call, neap_tensor *index) {
    return indexed(b, &scatter_add_op, constant(b, &call->inputs[0].layout, 0), call->attrs->along.dim, index,
                   call->grad);
}

static neap_tensor *index_select_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    if (call->attrs->along.dim == 0 && call->inputs[1].layout.rank == 1)
        return emit(b, &segment_sum_op, (neap_tensor *[]){call->grad, saved_input(call, 1)}, 2,
                    &(op_attrs){.along.count = call->inputs[0].layout.shape[0]});
    const neap_layout *out = &call->outputs[0].layout;
    neap_layout line = *out;
    for (int d = 0; d < line.rank; d++)
        line.shape[d] = d == call->attrs->along.dim ? line.shape[d] : 1;
    return scattered(b, call, expanded(b, reshaped(b, saved_input(call, 1), &line), out));
}

const neap_op index_select_op = {.name = "index_select",
                                 .params = PARAMS(INDEXED_PARAMS),
                                 .infer = index_select_infer,
                                 .kernel = KERNEL_INDEX_SELECT,
                                 .backward = index_select_backward,
                                 .checks_data = true,
                                 .saves = {SAVE_SECOND}};

static neap_status check_index_within(const neap_layout *index, const neap_layout *other, int free_dim) {
    bool within = index->rank == other->rank;
    for (int d = 0; within && d < index->rank; d++)
        within = d == free_dim || index->shape[d] <= other->shape[d];
    if (within)
        return NEAP_OK;
    return invalid(
        "an index of shape %s does not suit shape %s: it needs the same rank, and no larger sizes%s",
        shape_text(index).text, shape_text(other).text, free_dim == NO_DIM ? "" : " except along 'dim'");
}

static neap_status gather_infer(const op_call *call, op_plan *plan) {
    TRY(check_index_within(input_layout(call, 1), input_layout(call, 0), call->attrs->along.dim));
    plan->outputs[0] = *input_layout(call, 1);
    plan->outputs[0].dtype = input_layout(call, 0)->dtype;
    return NEAP_OK;
}

static neap_tensor *gather_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return scattered(b, call, saved_input(call, 1));
}

const neap_op gather_op = {.name = "gather",
                           .params = PARAMS(INDEXED_PARAMS),
                           .infer = gather_infer,
                           .kernel = KERNEL_GATHER,
                           .backward = gather_backward,
                           .checks_data = true,
                           .saves = {SAVE_SECOND}};

static neap_status scatter_add_infer(const op_call *call, op_plan *plan) {
    TRY(gather_infer(call, plan));
    TRY(check_index_within(input_layout(call, 1), input_layout(call, 2), NO_DIM));
    TRY(require_same_dtype(input_layout(call, 0), input_layout(call, 2)));
    return infer_like_input(call, plan);
}

/* The source may be larger than the index, and the rest of it has no effect. */
static neap_tensor *scatter_add_backward(builder *b, grad_call *call, int input) {
    if (input == 0)
        return call->grad;
    const neap_layout *index = &call->inputs[1].layout, *source = &call->inputs[2].layout;
    neap_tensor *grad =
        indexed(b, &gather_op, call->grad, call->attrs->along.dim, saved_input(call, 1), nullptr);
    for (int d = 0; d < source->rank; d++)
        if (index->shape[d] < source->shape[d])
            grad = unary_with(b, &unslice_op, grad,
                              (op_attrs){.along = {d, .step = 1, .count = source->shape[d]}});
    return grad;
}

const neap_op scatter_add_op = {.name = "scatter_add",
                                .params = PARAMS(INDEXED_PARAMS, TENSOR_PARAM("src")),
                                .infer = scatter_add_infer,
                                .kernel = KERNEL_SCATTER_ADD,
                                .backward = scatter_add_backward,
                                .checks_data = true,
                                .saves = {0, 0, SAVE_SECOND}};

static neap_tensor *one_hot_compose(builder *b, const op_call *call) {
    const int64_t classes = call->attrs->along.count;
    if (classes < 1)
        return builder_fail(b, "needs at least one class, got %" PRId64, classes);
    const int last = input_layout(call, 0)->rank;
    neap_tensor *labels = unsqueezed(b, call->inputs[0], last);
    if (!labels)
        return nullptr;
    neap_layout column = labels->layout;
    column.dtype = NEAP_INT64;
    neap_layout out = column;
    out.shape[last] = classes;
    return indexed(b, &scatter_add_op, constant(b, &out, 0), last, labels, constant(b, &column, 1));
}

const neap_op one_hot_op = {.name = "one_hot",
                            .params =
                                PARAMS(INDEX_PARAM("labels"), PARAM("n", INTEGER, along.count, REQUIRED)),
                            .compose = one_hot_compose};

static neap_status find_nonzero_infer(const op_call *call, op_plan *plan) {
    shape_assign(&plan->outputs[0], (int64_t[]){call->attrs->along.count, input_layout(call, 0)->rank}, 2);
    plan->outputs[0].dtype = NEAP_INT64;
    return NEAP_OK;
}

/* The positions of the first `count` elements that are not zero. */
const neap_op find_nonzero_op = {
    .name = "find_nonzero",
    .params = PARAMS(TENSOR_PARAM("t"), PARAM("count", INTEGER, along.count, REQUIRED)),
    .infer = find_nonzero_infer,
    .kernel = KERNEL_FIND_NONZERO,
    .group = GROUP_INTERNAL};

/* The size of the result depends on the data, so this reads a value. */
static neap_tensor *nonzero_compose(builder *b, const op_call *call) {
    neap_tensor *flags = cast(b, call->inputs[0], NEAP_BOOL),
                *total = on_host(b, reduced(b, &sum_op, flags, ALL_DIMS, false));
    if (!total)
        return nullptr;
    return unary_with(b, &find_nonzero_op, flags, (op_attrs){.along.count = tensor_first(total).as.integer});
}

const neap_op nonzero_op = {.name = "nonzero", .params = tensor_params, .compose = nonzero_compose};

static neap_tensor *masked_select_compose(builder *b, const op_call *call) {
    const neap_layout *mask = input_layout(call, 1);
    if (mask->dtype != NEAP_BOOL)
        return builder_fail(b, "the mask must be bool, got %s", neap_dtype_name(mask->dtype));
    op_plan both;
    if (!builder_check(b, infer_promoted(call, &both)))
        return nullptr;
    const int last = both.outputs[0].rank - 1;
    neap_tensor *values = flattened(b, expanded(b, call->inputs[0], &both.outputs[0]), 0, last);
    neap_tensor *flags = flattened(b, expanded(b, call->inputs[1], &both.outputs[0]), 0, last);
    return indexed(b, &index_select_op, values, 0, flattened(b, unary(b, &nonzero_op, flags), 0, 1), nullptr);
}

const neap_op masked_select_op = {.name = "masked_select",
                                  .params = PARAMS(TENSOR_PARAM("t"), TENSOR_PARAM("mask")),
                                  .compose = masked_select_compose};

static neap_status sort_infer(const op_call *call, op_plan *plan) {
    plan->outputs[0] = plan->outputs[1] = *input_layout(call, 0);
    plan->outputs[1].dtype = NEAP_INT64;
    return NEAP_OK;
}

static neap_tensor *sort_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return scattered(b, call, call->outputs[1].tensor);
}

#define SORT_DIM_PARAM PARAM("dim", DIM, along.dim, DEFAULT_INTEGER(-1))

const neap_op sort_op = {
    .name = "sort",
    .params = PARAMS(TENSOR_PARAM("t"), SORT_DIM_PARAM, PARAM("descending", FLAG, along.flag, OPTIONAL)),
    .infer = sort_infer,
    .kernel = KERNEL_SORT,
    .backward = sort_backward,
    .saves = {SAVE_SECOND_OUTPUT},
    .extra_results = 1};

static neap_status topk_infer(const op_call *call, op_plan *plan) {
    const neap_layout *input = input_layout(call, 0);
    const int dim = call->attrs->along.dim;
    const int64_t k = call->attrs->along.count;
    TRY(require_rank(input, 1));
    if (k < 0 || k > input->shape[dim])
        return invalid("k is %" PRId64 ", but dimension %d of shape %s has %" PRId64 " elements", k, dim + 1,
                       shape_text(input).text, input->shape[dim]);
    TRY(sort_infer(call, plan));
    plan->outputs[0].shape[dim] = plan->outputs[1].shape[dim] = k;
    return NEAP_OK;
}

const neap_op topk_op = {
    .name = "topk",
    .params =
        PARAMS(TENSOR_PARAM("t"), PARAM("k", INTEGER, along.count, REQUIRED), SORT_DIM_PARAM,
               PARAM("largest", FLAG, along.flag, OPTIONAL, .fallback = {NEAP_BOOLEAN, .as.boolean = true})),
    .infer = topk_infer,
    .kernel = KERNEL_SORT,
    .backward = sort_backward,
    .saves = {SAVE_SECOND_OUTPUT},
    .extra_results = 1};
