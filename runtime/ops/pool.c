/* Pooling. */
#include "runtime/ops/window.h"

static const op_param pool_params[] = {TENSOR_PARAM("x"),
                                       PARAM("size", INTEGERS, window_options.size, REQUIRED),
                                       PARAM("stride", INTEGERS, window_options.stride, OPTION),
                                       PARAM("padding", INTEGERS, window_options.padding, OPTION),
                                       {}};

/* Both take (x, values). The first picks the values at the place of each window's maximum of x, or with no
 * values the maxima. The second adds each value at its window's place. They are each other's gradient. */
static const neap_op pick_op, spread_op;

static neap_status pick_infer(const op_call *call, op_plan *plan) {
    plan->outputs[0] = *input_layout(call, 0);
    plan_image(call, false, plan);
    return NEAP_OK;
}

static neap_tensor *pick_backward(builder *b, grad_call *call, int input) {
    const bool has_values = call->inputs[1].layout.rank > 0;
    return input == has_values ? emit(b, call->op == &pick_op ? &spread_op : &pick_op,
                                      (neap_tensor *[]){saved_input(call, 0), call->grad}, 2, call->attrs)
                               : nullptr;
}

static const neap_op pick_op = {.name = "max_pool2d",
                                .infer = pick_infer,
                                .kernel = KERNEL_MAX_POOL,
                                .backward = pick_backward,
                                .saves = {SAVE_FIRST, SAVE_FIRST}};
static const neap_op spread_op = {.name = "max_pool2d_grad",
                                  .infer = infer_like_input,
                                  .kernel = KERNEL_MAX_POOL_GRAD,
                                  .backward = pick_backward,
                                  .saves = {0, SAVE_FIRST}};

static neap_tensor *max_pool2d_compose(builder *b, const op_call *call) {
    op_attrs attrs;
    if (!builder_check(b, window_of(call, input_layout(call, 0), nullptr, &attrs.window)))
        return nullptr;
    return emit(b, &pick_op, (neap_tensor *[]){call->inputs[0], nullptr}, 2, &attrs);
}

const neap_op max_pool2d_op = {
    .name = "max_pool2d", .params = pool_params, .compose = max_pool2d_compose, .group = GROUP_NN};

/* A convolution with equal weights, in which each plane of each image is a group. */
static neap_tensor *avg_pool2d_compose(builder *b, const op_call *call) {
    const neap_layout *x = input_layout(call, 0);
    window_attrs window;
    if (!builder_check(b, window_of(call, x, nullptr, &window)))
        return nullptr;
    const int64_t planes = layout_span(x, 0, x->rank - 2);
    window.groups = max_i64(planes, 1);
    const neap_layout image = {.rank = 4, .shape = {planes > 0, window.groups, window.y.size, window.x.size}};
    const neap_layout taps = {.dtype = dtype_widened(x->dtype),
                              .device = x->device,
                              .rank = 4,
                              .shape = {window.groups, 1, window.y.taps, window.x.taps}};
    neap_layout result = *x;
    result.shape[x->rank - 2] = window.y.outputs;
    result.shape[x->rank - 1] = window.x.outputs;
    neap_tensor *weight = constant(b, &taps, 1 / (double)(window.y.taps * window.x.taps));
    neap_tensor *means =
        convolved(b, reshaped(b, widened(b, call->inputs[0]), &image), weight, nullptr, window);
    return cast(b, reshaped(b, means, &result), x->dtype);
}

const neap_op avg_pool2d_op = {
    .name = "avg_pool2d", .params = pool_params, .compose = avg_pool2d_compose, .group = GROUP_NN};
