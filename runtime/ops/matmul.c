/* Matrix products: matmul, and the linear layer. */
#include "runtime/ops/rules.h"

static neap_status check_factors(const neap_layout *a, const neap_layout *b) {
    TRY(require_rank(a, 1));
    TRY(require_rank(b, 1));
    TRY(require_same_dtype(a, b));
    return a->dtype == NEAP_BOOL ? invalid("is not defined for bool (cast the tensors)") : NEAP_OK;
}

static neap_status matmul_infer(const op_call *call, op_plan *plan) {
    const neap_layout *a = input_layout(call, 0), *b = input_layout(call, 1);
    TRY(check_factors(a, b));
    const int64_t a_inner = a->shape[a->rank - 1], b_inner = b->shape[b->rank > 1 ? b->rank - 2 : 0];
    if (a_inner != b_inner)
        return invalid("shapes %s and %s cannot be multiplied: the inner sizes %" PRId64 " and %" PRId64
                       " differ",
                       shape_text(a).text, shape_text(b).text, a_inner, b_inner);
    neap_layout *out = &plan->outputs[0];
    out->dtype = a->dtype;
    shape_assign(out, a->shape, a->rank > 2 ? a->rank - 2 : 0);
    if (!shape_broadcast(out, b->shape, b->rank > 2 ? b->rank - 2 : 0))
        return invalid("the batch dimensions of shapes %s and %s do not broadcast", shape_text(a).text,
                       shape_text(b).text);
    if (a->rank > 1)
        out->shape[out->rank++] = a->shape[a->rank - 2];
    if (b->rank > 1)
        out->shape[out->rank++] = b->shape[b->rank - 1];
    return NEAP_OK;
}

/* All of a tensor's rows, as one matrix. */
static neap_tensor *stacked_rows(builder *b, neap_tensor *x) {
    if (!x || x->layout.rank == 2)
        return x;
    return x->layout.rank == 1 ? unsqueezed(b, x, 0) : flattened(b, x, 0, x->layout.rank - 2);
}

/* The sum over every row of left' right, in one product instead of one for each batch. */
static neap_tensor *outer_sum(builder *b, neap_tensor *left, neap_tensor *right) {
    return binary(b, &matmul_op, matrix_transposed(b, stacked_rows(b, left)), stacked_rows(b, right));
}

/* Vectors become matrices first. A row that results broadcasts to its vector; a column must be flattened. */
static neap_tensor *matmul_backward(builder *b, grad_call *call, int input) {
    const int a_rank = call->inputs[0].layout.rank, b_rank = call->inputs[1].layout.rank;
    const int batch_rank = (int)max_i64(max_i64(a_rank, b_rank) - 2, 0);
    neap_tensor *grad = call->grad, *other = saved_input(call, 1 - input);
    if (a_rank == 1)
        grad = unsqueezed(b, grad, batch_rank);
    if (b_rank == 1)
        grad = unsqueezed(b, grad, batch_rank + 1);
    if (input == 0)
        return binary(b, &matmul_op, grad,
                      b_rank == 1 ? unsqueezed(b, other, 0) : matrix_transposed(b, other));
    if (b_rank <= 2)
        return reshaped(b, outer_sum(b, other, grad), &call->inputs[1].layout);
    return binary(b, &matmul_op, a_rank == 1 ? unsqueezed(b, other, 1) : matrix_transposed(b, other), grad);
}

const neap_op matmul_op = {.name = "matmul",
                           .params = PARAMS(TENSOR_PARAM("a"), TENSOR_PARAM("b")),
                           .infer = matmul_infer,
                           .kernel = KERNEL_MATMUL,
                           .backward = matmul_backward,
                           .saves = {SAVE_SECOND, SAVE_FIRST}};

static neap_status linear_infer(const op_call *call, op_plan *plan) {
    const neap_layout *x = input_layout(call, 0), *weight = input_layout(call, 1);
    TRY(check_factors(x, weight));
    if (weight->rank != 2 || weight->shape[1] != x->shape[x->rank - 1])
        return invalid("an input of shape %s needs a weight of shape {outputs, %" PRId64 "}, got %s",
                       shape_text(x).text, x->shape[x->rank - 1], shape_text(weight).text);
    TRY(check_bias(weight, call->inputs[2]));
    plan->outputs[0] = *x;
    plan->outputs[0].shape[x->rank - 1] = weight->shape[0];
    return NEAP_OK;
}

static neap_tensor *linear_backward(builder *b, grad_call *call, int input) {
    if (input == 0)
        return binary(b, &matmul_op, call->grad, saved_input(call, 1));
    return input == 1 ? outer_sum(b, call->grad, saved_input(call, 0)) : call->grad;
}

const neap_op linear_op = {
    .name = "linear",
    .params = PARAMS(TENSOR_PARAM("x"), TENSOR_PARAM("weight"), OPTIONAL_TENSOR_PARAM("bias")),
    .infer = linear_infer,
    .kernel = KERNEL_LINEAR,
    .backward = linear_backward,
    .saves = {SAVE_SECOND, SAVE_FIRST},
    .group = GROUP_NN};
