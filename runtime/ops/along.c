/* Ops that keep the shape and work along one dimension: running sums and the softmaxes. */
#include "runtime/ops/rules.h"

static const op_param along_params[] = {TENSOR_PARAM("t"), PARAM("dim", DIM, along.dim, REQUIRED), {}};

static neap_status cumsum_infer(const op_call *call, op_plan *plan) {
    plan->outputs[0] = *input_layout(call, 0);
    if (!dtype_is_float(plan->outputs[0].dtype))
        plan->outputs[0].dtype = NEAP_INT64;
    return NEAP_OK;
}

/* An element reaches every sum after it, so its gradient is a running sum from the other end. */
static neap_tensor *cumsum_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    const op_attrs flip = {.reduce.dims = 1U << call->attrs->along.dim};
    neap_tensor *sums = unary_with(b, &cumsum_op, unary_with(b, &flip_op, call->grad, flip), *call->attrs);
    return unary_with(b, &flip_op, sums, flip);
}

const neap_op cumsum_op = {.name = "cumsum",
                           .params = along_params,
                           .infer = cumsum_infer,
                           .kernel = KERNEL_CUMSUM,
                           .backward = cumsum_backward};

static neap_status softmax_infer(const op_call *call, op_plan *plan) {
    TRY(require_float(input_layout(call, 0), "the tensor"));
    return infer_like_input(call, plan);
}

static neap_tensor *line_sums(builder *b, int dim, neap_tensor *x) {
    return reduced(b, &sum_op, x, 1U << dim, true);
}

neap_tensor *softmax_gradient(builder *b, neap_tensor *result, neap_tensor *grad, int dim) {
    return times(b, result, minus(b, grad, line_sums(b, dim, times(b, grad, result))));
}

static neap_tensor *softmax_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return softmax_gradient(b, saved_output(call), widened(b, call->grad), call->attrs->along.dim);
}

const neap_op softmax_op = {.name = "softmax",
                            .params = along_params,
                            .infer = softmax_infer,
                            .kernel = KERNEL_SOFTMAX,
                            .backward = softmax_backward,
                            .saves = {SAVE_OUTPUT}};

static neap_tensor *log_softmax_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    neap_tensor *grad = widened(b, call->grad);
    return minus(b, grad,
                 times(b, unary(b, &exp_op, widened(b, saved_output(call))),
                       line_sums(b, call->attrs->along.dim, grad)));
}

const neap_op log_softmax_op = {.name = "log_softmax",
                                .params = along_params,
                                .infer = softmax_infer,
                                .kernel = KERNEL_LOG_SOFTMAX,
                                .backward = log_softmax_backward,
                                .saves = {SAVE_OUTPUT}};
