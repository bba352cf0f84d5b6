/* Ops that copy elements into a new arrangement: joining, flipping and triangles. */
#include "runtime/ops/rules.h"

/* As in PyTorch, an empty vector may be joined to anything, so that a loop can start from one. */
static bool is_placeholder(const neap_layout *layout) {
    return layout->rank == 1 && layout->numel == 0;
}

static neap_status refuse_pair(const neap_layout *first, const neap_layout *other, int position,
                               const char *rule) {
    return invalid("tensor %d has shape %s, which does not match %s: %s", position + 1,
                   shape_text(other).text, shape_text(first).text, rule);
}

static neap_status cat_infer(const op_call *call, op_plan *plan) {
    const int dim = call->attrs->along.dim;
    int model = 0;
    while (model + 1 < call->input_count && is_placeholder(input_layout(call, model)))
        model++;
    const neap_layout *first = input_layout(call, model);
    TRY(require_rank(first, 1));
    neap_layout *out = &plan->outputs[0];
    *out = *first;
    int64_t total = 0;
    for (int i = 0; i < call->input_count; i++) {
        const neap_layout *input = input_layout(call, i);
        out->dtype = dtype_promote(out->dtype, input->dtype);
        if (is_placeholder(input))
            continue;
        out->shape[dim] = input->rank > dim ? input->shape[dim] : 0;
        if (!same_shape(input, out))
            return refuse_pair(first, input, i, "only the joined dimension may differ");
        total = min_i64(total + input->shape[dim], INT64_MAX / 2);
    }
    out->shape[dim] = total;
    return NEAP_OK;
}

static neap_tensor *cat_backward(builder *b, grad_call *call, int input) {
    const int dim = call->attrs->along.dim;
    for (; call->inputs_passed < input; call->inputs_passed++) {
        const neap_layout *earlier = &call->inputs[call->inputs_passed].layout;
        call->offset += is_placeholder(earlier) ? 0 : earlier->shape[dim];
    }
    const neap_layout *own = &call->inputs[input].layout;
    return own->numel == 0 ? nullptr : narrowed(b, call->grad, dim, call->offset, own->shape[dim]);
}

const neap_op cat_op = {
    .name = "cat",
    .params = PARAMS(TENSORS_PARAM("tensors"), PARAM("dim", DIM, along.dim, DEFAULT_INTEGER(1))),
    .infer = cat_infer,
    .kernel = KERNEL_CAT,
    .backward = cat_backward};

static neap_status stack_infer(const op_call *call, op_plan *plan) {
    const neap_layout *first = input_layout(call, 0);
    neap_layout *out = &plan->outputs[0];
    *out = *first;
    for (int i = 1; i < call->input_count; i++) {
        if (!same_shape(input_layout(call, i), first))
            return refuse_pair(first, input_layout(call, i), i, "all must be the same");
        out->dtype = dtype_promote(out->dtype, input_layout(call, i)->dtype);
    }
    return shape_insert_dim(out, call->attrs->along.dim, call->input_count);
}

static neap_tensor *stack_backward(builder *b, grad_call *call, int input) {
    return selected(b, call->grad, call->attrs->along.dim, input);
}

const neap_op stack_op = {
    .name = "stack",
    .params = PARAMS(TENSORS_PARAM("tensors"), PARAM("dim", NEW_DIM, along.dim, DEFAULT_INTEGER(1))),
    .infer = stack_infer,
    .kernel = KERNEL_STACK,
    .backward = stack_backward};

static neap_status parallel_concat_infer(const op_call *call, op_plan *plan) {
    if (call->input_count == 0)
        return invalid("needs at least one tensor");
    const neap_layout *first = input_layout(call, 0);
    if (first->rank == 0 || first->shape[0] != 1)
        return invalid("tensor 1 has shape %s, but each must be one row, of shape {1, ...} (or use cat)",
                       shape_text(first).text);
    for (int i = 1; i < call->input_count; i++) {
        if (!same_shape(input_layout(call, i), first))
            return refuse_pair(first, input_layout(call, i), i, "all must be the same");
        if (require_same_dtype(first, input_layout(call, i)))
            return invalid("tensor %d: %s", i + 1, neap_last_error_detail());
    }
    plan->outputs[0] = *first;
    plan->outputs[0].shape[0] = call->input_count;
    return NEAP_OK;
}

static neap_tensor *parallel_concat_backward(builder *b, grad_call *call, int input) {
    return narrowed(b, call->grad, 0, input, 1);
}

const neap_op parallel_concat_op = {.name = "parallel_concat",
                                    .params = PARAMS(TENSORS_PARAM("tensors")),
                                    .infer = parallel_concat_infer,
                                    .kernel = KERNEL_CAT,
                                    .backward = parallel_concat_backward};

/* These ops are linear and their own transposes. */
static neap_tensor *same_op_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return unary_with(b, call->op, call->grad, *call->attrs);
}

const neap_op flip_op = {.name = "flip",
                         .params = PARAMS(TENSOR_PARAM("t"), PARAM("dims", DIMS, reduce.dims, REQUIRED)),
                         .infer = infer_like_input,
                         .kernel = KERNEL_FLIP,
                         .backward = same_op_backward};

static neap_status triangle_infer(const op_call *call, op_plan *plan) {
    TRY(require_rank(input_layout(call, 0), 2));
    return infer_like_input(call, plan);
}

static const op_param triangle_params[] = {TENSOR_PARAM("t"), PARAM("k", INTEGER, diagonal, OPTIONAL), {}};

const neap_op tril_op = {.name = "tril",
                         .params = triangle_params,
                         .infer = triangle_infer,
                         .kernel = KERNEL_TRIL,
                         .backward = same_op_backward};
const neap_op triu_op = {.name = "triu",
                         .params = triangle_params,
                         .infer = triangle_infer,
                         .kernel = KERNEL_TRIU,
                         .backward = same_op_backward};
