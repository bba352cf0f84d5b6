/* Convolution and its gradients, as passes of windows. */
#include "kernels/cpu/correlation.h"

static bool is_depthwise(const window_attrs *window, const neap_layout *weights) {
    return window->groups > 1 && weights->shape[0] == window->groups && weights->shape[1] == 1;
}

static correlation pass_of(const kernel_call *call) {
    const neap_layout *weights = call->inputs[1];
    correlation pass = {call->attrs->window, *call->inputs[0], *call->outputs[0], *weights, nullptr,
                        call->attached};
    pass.weights.rank = 5;
    memcpy(pass.weights.shape + 1, weights->shape, 4 * sizeof *weights->shape);
    memcpy(pass.weights.strides + 1, weights->strides, 4 * sizeof *weights->strides);
    pass.weights.shape[0] = pass.window.groups;
    pass.weights.strides[0] *= pass.weights.shape[1] /= pass.window.groups;
    layout_refresh(&pass.weights);
    return pass;
}

static int64_t correlate(const kernel_call *call, const correlation *pass, char *room) {
    return (is_depthwise(&pass->window, call->inputs[1]) ? correlate_planes : correlate_channels)(call, pass,
                                                                                                  room);
}

neap_status cpu_convolution_kernel(kernel_call *call) {
    correlation pass = pass_of(call);
    pass.bias = call->inputs[2];
    char *room = cpu_scratch(call, correlate(call, &pass, nullptr), 1);
    if (!room)
        return NEAP_NO_MEMORY;
    correlate(call, &pass, room);
    return NEAP_OK;
}

/* Narrows a pass to one phase of the input's gradient, whose taps run backwards. False if it has none. */
static bool turn_back(correlation *pass, window_axis *axis, int dim, int64_t phase) {
    const window_phase own = window_phase_of(axis, phase);
    pass->results = layout_sliced(&pass->results, dim, phase, own.positions, axis->stride);
    if (own.taps == 0)
        return false;
    *axis = (window_axis){axis->outputs, own.positions, own.taps, 1, (own.taps - 1) * own.retreat - own.start,
                          own.retreat};
    pass->weights = layout_sliced(&pass->weights, dim + 1, own.first_tap + (own.taps - 1) * own.spacing,
                                  own.taps, -own.spacing);
    return true;
}

static int64_t correlate_phases(const kernel_call *call, const correlation *whole, char *room) {
    const window_attrs *window = &whole->window;
    int64_t bytes = 0;
    for (int64_t down = 0; down < min_i64(window->y.stride, window->y.size); down++)
        for (int64_t across = 0; across < min_i64(window->x.stride, window->x.size); across++) {
            correlation pass = *whole;
            const bool has_rows = turn_back(&pass, &pass.window.y, 2, down);
            if (turn_back(&pass, &pass.window.x, 3, across) && has_rows)
                bytes = max_i64(bytes, correlate(call, &pass, room));
            else if (room)
                cpu_fill(call, &pass.results, neap_integer(0));
        }
    return bytes;
}

neap_status cpu_convolution_input_grad_kernel(kernel_call *call) {
    correlation pass = pass_of(call);
    const bool is_one_pass = pass.window.y.stride == 1 && pass.window.x.stride == 1;
    pass.weights = layout_transposed(&pass.weights, 1, 2);
    pass.epilogue = is_one_pass ? call->attached : nullptr;
    char *room = cpu_scratch(call, correlate_phases(call, &pass, nullptr), 1);
    if (!room)
        return NEAP_NO_MEMORY;
    correlate_phases(call, &pass, room);
    if (call->attached && !is_one_pass)
        cpu_fused_all(call, call->attached);
    return NEAP_OK;
}

neap_status cpu_convolution_weight_grad_kernel(kernel_call *call) {
    if (call->inputs[0]->numel > 0)
        return (is_depthwise(&call->attrs->window, call->outputs[0]) ? differentiate_plane_weights
                                                                     : differentiate_channel_weights)(call);
    cpu_fill(call, call->outputs[0], neap_integer(0));
    return NEAP_OK;
}
