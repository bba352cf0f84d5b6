/* Convolution. The sum of grad * conv(x, weight) is linear in each of the three, and each of three kernels
 * gives its slope in one of them. So their gradients are one another, to any order. */
#include "runtime/ops/window.h"

static const neap_op convolve_op, convolve_back_op, convolve_weights_op;

static neap_tensor *apply(builder *b, const neap_op *op, neap_tensor *first, neap_tensor *second,
                          const op_attrs *attrs) {
    return emit(b, op, (neap_tensor *[]){first, second, nullptr}, op == &convolve_op ? 3 : 2, attrs);
}

neap_tensor *convolved(builder *b, neap_tensor *x, neap_tensor *weight, neap_tensor *bias,
                       window_attrs window) {
    return emit(b, &convolve_op, (neap_tensor *[]){x, weight, bias}, 3, &(op_attrs){.window = window});
}

/* (x, weight, bias) */
static neap_status convolve_infer(const op_call *call, op_plan *plan) {
    plan->outputs[0] = *input_layout(call, 0);
    plan->outputs[0].shape[1] = input_layout(call, 1)->shape[0];
    plan_image(call, false, plan);
    return NEAP_OK;
}

static neap_tensor *convolve_backward(builder *b, grad_call *call, int input) {
    if (input == 0)
        return apply(b, &convolve_back_op, call->grad, saved_input(call, 1), call->attrs);
    return input == 1 ? apply(b, &convolve_weights_op, saved_input(call, 0), call->grad, call->attrs)
                      : channel_sums(b, call->grad);
}

static const neap_op convolve_op = {.name = "conv2d",
                                    .infer = convolve_infer,
                                    .kernel = KERNEL_CONV,
                                    .backward = convolve_backward,
                                    .saves = {SAVE_SECOND, SAVE_FIRST}};

/* (grad, weight) */
static neap_status convolve_back_infer(const op_call *call, op_plan *plan) {
    plan->outputs[0] = *input_layout(call, 0);
    plan->outputs[0].shape[1] = input_layout(call, 1)->shape[1] * call->attrs->window.groups;
    plan_image(call, true, plan);
    return NEAP_OK;
}

static neap_tensor *convolve_back_backward(builder *b, grad_call *call, int input) {
    return apply(b, input == 0 ? &convolve_op : &convolve_weights_op, call->grad,
                 saved_input(call, 1 - input), call->attrs);
}

static const neap_op convolve_back_op = {.name = "conv2d_input_grad",
                                         .infer = convolve_back_infer,
                                         .kernel = KERNEL_CONV_INPUT_GRAD,
                                         .backward = convolve_back_backward,
                                         .saves = {SAVE_SECOND, SAVE_FIRST}};

/* (x, grad) */
static neap_status convolve_weights_infer(const op_call *call, op_plan *plan) {
    const window_attrs *window = &call->attrs->window;
    const neap_layout *x = input_layout(call, 0);
    const int64_t shape[] = {input_layout(call, 1)->shape[1], x->shape[1] / window->groups, window->y.taps,
                             window->x.taps};
    plan->outputs[0].dtype = x->dtype;
    shape_assign(&plan->outputs[0], shape, 4);
    return NEAP_OK;
}

static neap_tensor *convolve_weights_backward(builder *b, grad_call *call, int input) {
    return apply(b, input == 0 ? &convolve_back_op : &convolve_op, saved_input(call, 1 - input), call->grad,
                 call->attrs);
}

static const neap_op convolve_weights_op = {.name = "conv2d_weight_grad",
                                            .infer = convolve_weights_infer,
                                            .kernel = KERNEL_CONV_WEIGHT_GRAD,
                                            .backward = convolve_weights_backward,
                                            .saves = {SAVE_SECOND, SAVE_FIRST}};

static neap_status check_conv2d(const op_call *call, window_attrs *window) {
    const neap_layout *x = input_layout(call, 0), *weight = input_layout(call, 1);
    if (weight->rank != 4 || weight->numel == 0)
        return invalid(
            "needs a weight of shape {outputs, channels / groups, height, width} that is not empty, got %s",
            shape_text(weight).text);
    TRY(window_of(call, x, weight->shape + 2, window));
    TRY(require_same_dtype(x, weight));
    const int64_t channels = x->shape[x->rank - 3], groups = window->groups;
    if (groups < 1 || channels % groups != 0 || weight->shape[0] % groups != 0)
        return invalid("'groups' must divide the %" PRId64 " input and the %" PRId64
                       " output channels, got %" PRId64,
                       channels, weight->shape[0], groups);
    if (weight->shape[1] != channels / groups)
        return invalid("an input of shape %s has %" PRId64
                       " channels%s, but a weight of shape %s takes %" PRId64,
                       shape_text(x).text, channels / groups, groups > 1 ? " in each group" : "",
                       shape_text(weight).text, weight->shape[1]);
    return check_bias(weight, call->inputs[2]);
}

static neap_tensor *conv2d_compose(builder *b, const op_call *call) {
    window_attrs window;
    if (!builder_check(b, check_conv2d(call, &window)))
        return nullptr;
    const bool is_batch = input_layout(call, 0)->rank == 4;
    neap_tensor *x = is_batch ? call->inputs[0] : unsqueezed(b, call->inputs[0], 0);
    neap_tensor *result = convolved(b, x, call->inputs[1], call->inputs[2], window);
    return is_batch ? result : flattened(b, result, 0, 1);
}

const neap_op conv2d_op = {
    .name = "conv2d",
    .params = PARAMS(TENSOR_PARAM("x"), TENSOR_PARAM("weight"), OPTIONAL_TENSOR_PARAM("bias"),
                     PARAM("stride", INTEGERS, window_options.stride, OPTION),
                     PARAM("padding", INTEGERS, window_options.padding, OPTION),
                     PARAM("dilation", INTEGERS, window_options.dilation, OPTION),
                     PARAM("groups", INTEGER, window_options.groups, .named = true, DEFAULT_INTEGER(1))),
    .compose = conv2d_compose,
    .group = GROUP_NN};
