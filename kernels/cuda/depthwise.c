/* Convolution and its gradients, for groups of few channels. */
#include "kernels/cuda/plan.h"

/* Pixels are summed in parts, until there are this many blocks or a lane has only this many. */
enum { WANTED_BLOCKS = 2048, LEAST_LANE_PIXELS = 16 };

static void filter(cuda_job *job) {
    const kernel_call *call = job->call;
    const bool is_backward = call->id == KERNEL_CONV_INPUT_GRAD;
    const neap_layout *input = call->inputs[0], *weights = call->inputs[1], *output = call->outputs[0];
    const int64_t groups = call->attrs->window.groups;
    const int64_t channels = input->shape[1] / groups, results = output->shape[1] / groups;
    const int64_t group_stride = weights->shape[0] / groups * weights->strides[0];
    grid planes = {.operands = 3};
    grid_add(&planes, &(grid_axis){output->shape[0], {input->strides[0]}});
    grid_add(&planes, &(grid_axis){groups, {channels * input->strides[1], group_stride, results}});
    grid_add(&planes, &(grid_axis){results, {0, weights->strides[is_backward], 1}});
    plane_args args = {call->attrs->window,
                       .planes = grid_for_device(&planes),
                       .input = last_matrix(input, input->strides[1]),
                       .second = last_matrix(weights, weights->strides[!is_backward]),
                       .channels = channels,
                       .bias = cuda_terms(job, 2),
                       .output = output->data};
    cuda_launch_planes(job, "depthwise", is_backward ? "filter_planes_back" : "filter_planes", &args,
                       output->shape[2], output->shape[3]);
}

static void differentiate_weights(cuda_job *job) {
    const neap_layout *input = job->call->inputs[0], *grad = job->call->inputs[1],
                      *output = job->call->outputs[0];
    const window_attrs *window = &job->call->attrs->window;
    const int64_t channels = output->shape[1], results = output->shape[0] / window->groups;
    const int64_t down = ceil_div(window->y.taps, TAP_TILE), across = ceil_div(window->x.taps, TAP_TILE);
    grid squares = {.operands = DEVICE_OPERANDS}, pixels = {.operands = DEVICE_OPERANDS};
    grid_add(&squares,
             &(grid_axis){window->groups, {channels * input->strides[1], results * grad->strides[1]}});
    grid_add(&squares, &(grid_axis){results, {[TAP_GRAD] = grad->strides[1]}});
    grid_add(&squares, &(grid_axis){channels, {[TAP_INPUT] = input->strides[1]}});
    grid_add(&squares, &(grid_axis){down, {[TAP_Y] = TAP_TILE}});
    grid_add(&squares, &(grid_axis){across, {[TAP_X] = TAP_TILE}});
    grid_add(&pixels, &(grid_axis){grad->shape[0], {input->strides[0], grad->strides[0]}});
    grid_add(&pixels,
             &(grid_axis){grad->shape[2], {[TAP_GRAD] = grad->strides[2], [TAP_Y] = window->y.stride}});
    grid_add(&pixels,
             &(grid_axis){grad->shape[3], {[TAP_GRAD] = grad->strides[3], [TAP_X] = window->x.stride}});
    tap_sum_args args = {*window,
                         grid_for_device(&squares),
                         grid_for_device(&pixels),
                         team_for(1, grid_cells(&pixels), false),
                         last_matrix(input, 0),
                         grad->data,
                         output->data,
                         .filter_squares = down * across,
                         .part_stride = output->numel};
    const int64_t blocks = team_blocks(args.team, args.squares.cells);
    args.part_pixels = round_up(ceil_div(args.pixels.cells, ceil_div(WANTED_BLOCKS, blocks)),
                                LEAST_LANE_PIXELS << args.team.lane_bits);
    args.parts = ceil_div(args.pixels.cells, args.part_pixels);
    if (args.parts > 1)
        args.output = cuda_scratch(job, args.parts * output->numel, dtype_size(dtype_widened(output->dtype)));
    cuda_launch_blocks(job, (program){"depthwise", .dtypes = {input->dtype}}, "sum_taps", blocks * args.parts,
                       &args);
    if (args.parts > 1)
        cuda_sum_parts(job, output, args.output, args.parts);
}

void cuda_convolve_planes(cuda_job *job) {
    (job->call->id == KERNEL_CONV_WEIGHT_GRAD ? differentiate_weights : filter)(job);
}
