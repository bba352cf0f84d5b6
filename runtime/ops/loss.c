/* Loss functions. Each is a mean. */
#include "runtime/ops/rules.h"

static const op_param labelled_params[] = {TENSOR_PARAM("logits"), INDEX_PARAM("labels"), {}};

static neap_status row_cross_entropy_infer(const op_call *call, op_plan *plan) {
    const neap_layout *logits = input_layout(call, 0), *labels = input_layout(call, 1);
    TRY(require_float(logits, "the logits"));
    if (logits->rank != 2 || labels->rank != 1 || labels->shape[0] != logits->shape[0])
        return invalid("needs logits of shape {n, classes} and labels of shape {n}, got %s and %s",
                       shape_text(logits).text, shape_text(labels).text);
    plan->outputs[0] = *labels;
    plan->outputs[0].dtype = logits->dtype;
    return NEAP_OK;
}

static const neap_op row_cross_entropy_grad_op = {
    .name = "row_cross_entropy_grad", .infer = infer_like_input, .kernel = KERNEL_ROW_CROSS_ENTROPY_GRAD};

/* The predicted distribution, less 1 at the label. */
static neap_tensor *row_cross_entropy_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    if (!is_differentiated_again(b))
        return emit(b, &row_cross_entropy_grad_op,
                    (neap_tensor *[]){saved_input(call, 0), saved_input(call, 1), call->grad}, 3, nullptr);
    neap_tensor *predicted =
        unary_with(b, &softmax_op, widened(b, saved_input(call, 0)), (op_attrs){.along.dim = 1});
    neap_tensor *grad = unsqueezed(b, widened(b, call->grad), 1),
                *labels = unsqueezed(b, saved_input(call, 1), 1);
    return indexed(b, &scatter_add_op, times(b, predicted, grad), 1, labels, unary(b, &neg_op, grad));
}

const neap_op row_cross_entropy_op = {.name = "row_cross_entropy",
                                      .params = labelled_params,
                                      .infer = row_cross_entropy_infer,
                                      .kernel = KERNEL_ROW_CROSS_ENTROPY,
                                      .backward = row_cross_entropy_backward,
                                      .saves = {SAVE_FIRST | SAVE_SECOND},
                                      .group = GROUP_INTERNAL};

static neap_tensor *cross_entropy_compose(builder *b, const op_call *call) {
    return reduced(b, &mean_op, binary(b, &row_cross_entropy_op, call->inputs[0], call->inputs[1]), ALL_DIMS,
                   false);
}

const neap_op cross_entropy_op = {
    .name = "cross_entropy", .params = labelled_params, .compose = cross_entropy_compose, .group = GROUP_NN};

/* Halves are widened for the arithmetic, and the loss gets the dtype that the operands promote to. */
static neap_tensor *mean_loss(builder *b, const op_call *call, neap_tensor *losses) {
    return cast(b, reduced(b, &mean_op, losses, ALL_DIMS, false), promote_inputs(call, 0));
}

static neap_tensor *mse_loss_compose(builder *b, const op_call *call) {
    const neap_dtype dtype = promote_inputs(call, 0);
    neap_tensor *x = dtype_is_float(dtype) ? cast(b, call->inputs[0], dtype_widened(dtype)) : call->inputs[0];
    return mean_loss(b, call, binary(b, &pow_op, minus(b, x, call->inputs[1]), number(b, 2)));
}

const neap_op mse_loss_op = {.name = "mse_loss",
                             .params = PARAMS(TENSOR_PARAM("x"), OPERAND_PARAM("y")),
                             .compose = mse_loss_compose,
                             .fuses = true,
                             .group = GROUP_NN};

static neap_status huber_infer(const op_call *call, op_plan *plan) {
    return call->inputs[1]->weak ? infer_float(call, plan) : invalid("'delta' must be a number");
}

static neap_tensor *huber_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    const double delta = number_as_real(tensor_first(saved_input(call, 1)));
    neap_tensor *operands[] = {saved_input(call, 0), number(b, -delta), number(b, delta)};
    return times(b, call->grad, emit(b, &between_op, operands, 3, nullptr));
}

const neap_op huber_op = {.name = "huber",
                          .params = PARAMS(TENSOR_PARAM("error"), OPERAND_PARAM("delta")),
                          .infer = huber_infer,
                          .kernel = KERNEL_HUBER,
                          .backward = huber_backward,
                          .saves = {SAVE_FIRST | SAVE_SECOND},
                          .group = GROUP_INTERNAL};

static neap_tensor *huber_loss_compose(builder *b, const op_call *call) {
    const double delta = call->attrs->amount;
    if (!(delta > 0))
        return builder_fail(b, "'delta' must be above 0, got %g", delta);
    builder_check(b, require_float(input_layout(call, 0), "'x'"));
    neap_tensor *difference = minus(b, widened(b, call->inputs[0]), call->inputs[1]);
    return mean_loss(b, call, binary(b, &huber_op, difference, number(b, delta)));
}

const neap_op huber_loss_op = {
    .name = "huber_loss",
    .params = PARAMS(TENSOR_PARAM("x"), OPERAND_PARAM("y"), PARAM("delta", REAL, amount, DEFAULT_REAL(1))),
    .compose = huber_loss_compose,
    .fuses = true,
    .group = GROUP_NN};

static neap_tensor *logistic_slope(builder *b, neap_tensor *grad, neap_tensor *x, neap_tensor *y) {
    return emit(b, &logistic_loss_backward_op, (neap_tensor *[]){grad, x, y}, 3, nullptr);
}

static neap_tensor *logistic_loss_second_backward(builder *b, grad_call *call, int input) {
    if (input == 0)
        return logistic_slope(b, call->grad, saved_input(call, 1), saved_input(call, 2));
    neap_tensor *both = times(b, call->grad, saved_input(call, 0));
    if (input == 2)
        return unary(b, &neg_op, both);
    /* The curvature is sigmoid(x) sigmoid(-x), and the slope for a target of 0 is such a factor. */
    neap_tensor *x = cast(b, saved_input(call, 1), call->outputs[0].layout.dtype), *zero = number(b, 0);
    return logistic_slope(b, logistic_slope(b, both, x, zero), unary(b, &neg_op, x), zero);
}

const neap_op logistic_loss_backward_op = {
    .name = "logistic_loss_backward",
    .params = PARAMS(OPERAND_PARAM("grad"), OPERAND_PARAM("x"), OPERAND_PARAM("y")),
    .infer = infer_float,
    .kernel = KERNEL_LOGISTIC_LOSS_BACKWARD,
    .backward = logistic_loss_second_backward,
    .saves = {SAVE_SECOND | SAVE_THIRD, SAVE_FIRST | SAVE_SECOND, SAVE_FIRST},
    .group = GROUP_INTERNAL};

static neap_tensor *logistic_loss_backward(builder *b, grad_call *call, int input) {
    neap_tensor *x = saved_input(call, 0);
    return input == 0 ? logistic_slope(b, call->grad, x, saved_input(call, 1))
                      : times(b, call->grad, unary(b, &neg_op, cast(b, x, call->outputs[0].layout.dtype)));
}

const neap_op logistic_loss_op = {.name = "logistic_loss",
                                  .params = binary_params,
                                  .infer = infer_float,
                                  .kernel = KERNEL_LOGISTIC_LOSS,
                                  .backward = logistic_loss_backward,
                                  .saves = {SAVE_FIRST | SAVE_SECOND, SAVE_FIRST},
                                  .group = GROUP_INTERNAL};

static neap_tensor *binary_cross_entropy_compose(builder *b, const op_call *call) {
    const neap_layout *logits = input_layout(call, 0), *targets = input_layout(call, 1);
    if (!same_shape(logits, targets))
        return builder_fail(b, "the logits have shape %s, but the targets %s", shape_text(logits).text,
                            shape_text(targets).text);
    builder_check(b, require_float(logits, "the logits"));
    neap_tensor *x = widened(b, call->inputs[0]),
                *y = cast(b, call->inputs[1], dtype_widened(promote_inputs(call, 0)));
    return mean_loss(b, call, binary(b, &logistic_loss_op, x, y));
}

const neap_op binary_cross_entropy_with_logits_op = {.name = "binary_cross_entropy_with_logits",
                                                     .params = PARAMS(TENSOR_PARAM("x"), TENSOR_PARAM("y")),
                                                     .compose = binary_cross_entropy_compose,
                                                     .fuses = true,
                                                     .group = GROUP_NN};
