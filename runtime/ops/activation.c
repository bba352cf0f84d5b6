/* Activation functions. The usual ones have a fused formula for their gradient, which is an op in its own
 * right: its rule, written in plain ops, gives the higher derivatives. */
#include "runtime/ops/rules.h"

static neap_tensor *one_minus(builder *b, neap_tensor *x) {
    return minus(b, number(b, 1), x);
}

/* The fused gradients are grad * slope(value). This is their rule, given the derivative of that slope. */
static neap_tensor *fused_backward(builder *b, grad_call *call, int input,
                                   neap_tensor *(*curvature)(builder *, neap_tensor *)) {
    neap_tensor *value = saved_input(call, 1);
    if (input == 0)
        return binary(b, call->op, call->grad, value);
    return curvature ? times(b, times(b, call->grad, saved_input(call, 0)), curvature(b, value)) : nullptr;
}

static neap_tensor *relu_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return binary(b, &relu_backward_op, call->grad, saved_output(call));
}

static neap_tensor *relu_second_backward(builder *b, grad_call *call, int input) {
    return fused_backward(b, call, input, nullptr);
}

const neap_op relu_op = {.name = "relu",
                         .params = unary_params,
                         .infer = infer_numeric,
                         .kernel = KERNEL_RELU,
                         .backward = relu_backward,
                         .saves = {SAVE_OUTPUT}};
const neap_op relu_backward_op = {.name = "relu_backward",
                                  .params = binary_params,
                                  .infer = infer_float,
                                  .kernel = KERNEL_RELU_BACKWARD,
                                  .backward = relu_second_backward,
                                  .saves = {SAVE_SECOND, SAVE_FIRST | SAVE_SECOND},
                                  .group = GROUP_INTERNAL};

static neap_tensor *tanh_curvature(builder *b, neap_tensor *y) {
    return scaled(b, y, -2);
}

static neap_tensor *tanh_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return binary(b, &tanh_backward_op, call->grad, saved_output(call));
}

static neap_tensor *tanh_second_backward(builder *b, grad_call *call, int input) {
    return fused_backward(b, call, input, tanh_curvature);
}

const neap_op tanh_op = {.name = "tanh",
                         .params = unary_params,
                         .infer = infer_float,
                         .kernel = KERNEL_TANH,
                         .backward = tanh_backward,
                         .saves = {SAVE_OUTPUT}};
const neap_op tanh_backward_op = {.name = "tanh_backward",
                                  .params = binary_params,
                                  .infer = infer_float,
                                  .kernel = KERNEL_TANH_BACKWARD,
                                  .backward = tanh_second_backward,
                                  .saves = {SAVE_SECOND, SAVE_FIRST | SAVE_SECOND},
                                  .group = GROUP_INTERNAL};

static neap_tensor *sigmoid_curvature(builder *b, neap_tensor *y) {
    return one_minus(b, scaled(b, y, 2));
}

static neap_tensor *sigmoid_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return binary(b, &sigmoid_backward_op, call->grad, saved_output(call));
}

static neap_tensor *sigmoid_second_backward(builder *b, grad_call *call, int input) {
    return fused_backward(b, call, input, sigmoid_curvature);
}

const neap_op sigmoid_op = {.name = "sigmoid",
                            .params = unary_params,
                            .infer = infer_float,
                            .kernel = KERNEL_SIGMOID,
                            .backward = sigmoid_backward,
                            .saves = {SAVE_OUTPUT}};
const neap_op sigmoid_backward_op = {.name = "sigmoid_backward",
                                     .params = binary_params,
                                     .infer = infer_float,
                                     .kernel = KERNEL_SIGMOID_BACKWARD,
                                     .backward = sigmoid_second_backward,
                                     .saves = {SAVE_SECOND, SAVE_FIRST | SAVE_SECOND},
                                     .group = GROUP_INTERNAL};

/* The second derivative of x * sigmoid(u), given u and its first two derivatives. */
static neap_tensor *gated_curvature(builder *b, neap_tensor *x, neap_tensor *u, neap_tensor *du,
                                    neap_tensor *ddu) {
    neap_tensor *gate = unary(b, &sigmoid_op, u);
    neap_tensor *bend = plus(b, times(b, times(b, sigmoid_curvature(b, gate), du), du), ddu);
    return binary(b, &sigmoid_backward_op, plus(b, scaled(b, du, 2), times(b, x, bend)), gate);
}

static neap_tensor *silu_curvature(builder *b, neap_tensor *x) {
    return gated_curvature(b, x, x,
                           filled(b, &(neap_layout){.dtype = x->layout.dtype, .device = x->layout.device}, 1),
                           number(b, 0));
}

static neap_tensor *silu_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return binary(b, &silu_backward_op, call->grad, saved_input(call, 0));
}

static neap_tensor *silu_second_backward(builder *b, grad_call *call, int input) {
    return fused_backward(b, call, input, silu_curvature);
}

const neap_op silu_op = {.name = "silu",
                         .params = unary_params,
                         .infer = infer_float,
                         .kernel = KERNEL_SILU,
                         .backward = silu_backward,
                         .saves = {SAVE_FIRST}};
const neap_op silu_backward_op = {.name = "silu_backward",
                                  .params = binary_params,
                                  .infer = infer_float,
                                  .kernel = KERNEL_SILU_BACKWARD,
                                  .backward = silu_second_backward,
                                  .saves = {SAVE_SECOND, SAVE_FIRST | SAVE_SECOND},
                                  .group = GROUP_INTERNAL};

static neap_tensor *gelu_erf_curvature(builder *b, neap_tensor *x) {
    neap_tensor *square = times(b, x, x), *bell = unary(b, &exp_op, scaled(b, square, -0.5));
    return times(b, scaled(b, bell, NORMAL_PEAK), minus(b, number(b, 2), square));
}

static neap_tensor *gelu_erf_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return binary(b, &gelu_erf_backward_op, call->grad, saved_input(call, 0));
}

static neap_tensor *gelu_erf_second_backward(builder *b, grad_call *call, int input) {
    return fused_backward(b, call, input, gelu_erf_curvature);
}

const neap_op gelu_erf_op = {.name = "gelu_erf",
                             .params = unary_params,
                             .infer = infer_float,
                             .kernel = KERNEL_GELU_ERF,
                             .backward = gelu_erf_backward,
                             .saves = {SAVE_FIRST},
                             .group = GROUP_INTERNAL};
const neap_op gelu_erf_backward_op = {.name = "gelu_erf_backward",
                                      .params = binary_params,
                                      .infer = infer_float,
                                      .kernel = KERNEL_GELU_ERF_BACKWARD,
                                      .backward = gelu_erf_second_backward,
                                      .saves = {SAVE_SECOND, SAVE_FIRST | SAVE_SECOND},
                                      .group = GROUP_INTERNAL};

static neap_tensor *gelu_tanh_curvature(builder *b, neap_tensor *x) {
    neap_tensor *cubic = scaled(b, times(b, x, x), GELU_CUBIC), *linear = number(b, GELU_LINEAR);
    return gated_curvature(b, x, times(b, x, plus(b, cubic, linear)), plus(b, scaled(b, cubic, 3), linear),
                           scaled(b, x, 6 * GELU_CUBIC));
}

static neap_tensor *gelu_tanh_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return binary(b, &gelu_tanh_backward_op, call->grad, saved_input(call, 0));
}

static neap_tensor *gelu_tanh_second_backward(builder *b, grad_call *call, int input) {
    return fused_backward(b, call, input, gelu_tanh_curvature);
}

const neap_op gelu_tanh_op = {.name = "gelu_tanh",
                              .params = unary_params,
                              .infer = infer_float,
                              .kernel = KERNEL_GELU_TANH,
                              .backward = gelu_tanh_backward,
                              .saves = {SAVE_FIRST},
                              .group = GROUP_INTERNAL};
const neap_op gelu_tanh_backward_op = {.name = "gelu_tanh_backward",
                                       .params = binary_params,
                                       .infer = infer_float,
                                       .kernel = KERNEL_GELU_TANH_BACKWARD,
                                       .backward = gelu_tanh_second_backward,
                                       .saves = {SAVE_SECOND, SAVE_FIRST | SAVE_SECOND},
                                       .group = GROUP_INTERNAL};

static neap_tensor *gelu_compose(builder *b, const op_call *call) {
    return unary(b, call->attrs->choice == 0 ? &gelu_erf_op : &gelu_tanh_op, call->inputs[0]);
}

static const char *const gelu_forms[] = {"none", "tanh", nullptr};

const neap_op gelu_op = {
    .name = "gelu",
    .params = PARAMS(OPERAND_PARAM("t"), PARAM("approximate", CHOICE, choice, OPTION, .choices = gelu_forms)),
    .compose = gelu_compose};

static neap_tensor *softplus_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return times(b, call->grad, unary(b, &sigmoid_op, saved_input(call, 0)));
}

const neap_op softplus_op = {.name = "softplus",
                             .params = unary_params,
                             .infer = infer_float,
                             .kernel = KERNEL_SOFTPLUS,
                             .backward = softplus_backward,
                             .saves = {SAVE_FIRST}};

static neap_tensor *leaky_relu_backward(builder *b, grad_call *call, int input) {
    neap_tensor *x = saved_input(call, 0), *positive = binary(b, &gt_op, x, number(b, 0));
    if (input == 0)
        return where(b, positive, call->grad, times(b, call->grad, saved_input(call, 1)));
    return where(b, positive, number(b, 0), times(b, call->grad, x));
}

const neap_op leaky_relu_op = {
    .name = "leaky_relu",
    .params = PARAMS(OPERAND_PARAM("t"), {.name = "slope", .kind = NEAP_PARAM_OPERAND, DEFAULT_REAL(0.01)}),
    .infer = infer_float,
    .kernel = KERNEL_LEAKY_RELU,
    .backward = leaky_relu_backward,
    .saves = {SAVE_FIRST | SAVE_SECOND, SAVE_FIRST}};
