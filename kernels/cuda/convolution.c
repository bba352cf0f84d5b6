/* Convolution and its gradients, as products with a matrix of windows. */
#include <stdio.h>

#include "kernels/cuda/plan.h"

/* A group with no more pairs of an input and an output channel than this would leave a tile mostly empty. */
enum { FEW_FILTERS = 16 };
enum { SMALL_TILE = 32, LARGE_TILE = 128 };
/* With fewer tiles than a GPU has multiprocessors, the depth is cut into parts. */
enum { FEW_BLOCKS = 128, WANTED_BLOCKS = 512, LEAST_PART_DEPTH = 128 };

/* The tensors of a call by their shapes, whichever is its result. */
typedef struct roles {
    const neap_layout *image;  /* that the windows slide over */
    const neap_layout *pixels; /* with a position for each window */
    const neap_layout *weights;
} roles;

static roles roles_in(const kernel_call *call) {
    if (call->id == KERNEL_CONV_WEIGHT_GRAD)
        return (roles){call->inputs[0], call->inputs[1], call->outputs[0]};
    return (roles){call->inputs[0], call->outputs[0], call->inputs[1]};
}

static walk_axis pixels_along(const window_axis *axis, const neap_layout *pixels, int dim) {
    return (walk_axis){pixels->shape[dim], -axis->padding, axis->stride, 0, pixels->strides[dim]};
}

static walk_axis taps_along(const window_axis *axis, const neap_layout *weights, int dim) {
    return (walk_axis){axis->taps, 0, axis->dilation, 0, weights->strides[dim]};
}

/* Backwards, the weights' two kinds of channel change places, and each block narrows the walks to its phase.
 */
static convolution_args describe(const kernel_call *call, roles own) {
    const window_attrs *window = &call->attrs->window;
    const bool is_backward = call->id == KERNEL_CONV_INPUT_GRAD,
               sums_pixels = call->id == KERNEL_CONV_WEIGHT_GRAD;
    const int64_t channels = own.image->shape[1] / window->groups,
                  rows = own.pixels->shape[1] / window->groups;
    const window_walk pixels = {own.image->shape[0], own.image->strides[0], own.pixels->strides[0],
                                pixels_along(&window->y, own.pixels, 2),
                                pixels_along(&window->x, own.pixels, 3)};
    const window_walk taps = {channels, own.image->strides[1], own.weights->strides[!is_backward],
                              taps_along(&window->y, own.weights, 2), taps_along(&window->x, own.weights, 3)};
    const device_matrix by_pixel = {array_of(own.pixels), own.pixels->strides[1],
                                    .batch_stride = rows * own.pixels->strides[1]};
    const device_matrix by_tap = {array_of(own.weights), own.weights->strides[is_backward],
                                  .batch_stride =
                                      own.weights->shape[0] / window->groups * own.weights->strides[0]};
    return (convolution_args){*window,
                              .depth = sums_pixels ? pixels : taps,
                              .cols = sums_pixels ? taps : pixels,
                              .image = last_matrix(own.image, channels * own.image->strides[1]),
                              .left = sums_pixels ? by_pixel : by_tap,
                              .result = sums_pixels ? by_tap : by_pixel,
                              .height = own.image->shape[2],
                              .width = own.image->shape[3],
                              .rows = rows,
                              .phases_down = is_backward ? min_i64(window->y.stride, window->y.size) : 1,
                              .phases_across = is_backward ? min_i64(window->x.stride, window->x.size) : 1,
                              .part_stride = call->outputs[0]->numel,
                              .is_backward = is_backward,
                              .sums_pixels = sums_pixels};
}

/* The most steps that a phase has, if it keeps one in so many on each axis. */
static int64_t longest_walk(const window_walk *walk, int64_t down, int64_t across) {
    return walk->planes * ceil_div(walk->y.count, down) * ceil_div(walk->x.count, across);
}

/* Whether 32 bits hold every offset and count, and every coordinate with room for the marks of
 * convolution.cu. */
static bool is_compact(const window_attrs *window, roles own) {
    const neap_layout *tensors[] = {own.image, own.pixels, own.weights};
    bool fits =
        max_i64(window->y.size + 2 * window->y.padding, window->x.size + 2 * window->x.padding) < 1 << 28;
    for (int i = 0; i < 3; i++)
        fits = fits && tensors[i]->numel <= INT32_MAX &&
               layout_offset(tensors[i], tensors[i]->numel - 1) <= INT32_MAX;
    return fits;
}

static void multiply(cuda_job *job, roles own) {
    const neap_layout *output = job->call->outputs[0];
    convolution_args args = describe(job->call, own);
    const window_axis *y = &args.window.y, *x = &args.window.x;
    const int64_t cols = longest_walk(&args.cols, args.phases_down, args.phases_across);
    const int64_t depth = args.is_backward ? longest_walk(&args.depth, window_phase_of(y, 0).spacing,
                                                          window_phase_of(x, 0).spacing)
                                           : longest_walk(&args.depth, 1, 1);
    const int tile_cols = cols <= SMALL_TILE ? SMALL_TILE : LARGE_TILE;
    args.col_tiles = ceil_div(cols, tile_cols);
    const int64_t strips = args.window.groups * args.phases_down * args.phases_across * args.col_tiles;
    /* Doubles take twice the registers. A weight's gradient is deep enough to fill the GPU with parts. */
    int tile_rows = output->dtype == NEAP_FLOAT64 ? (int)min_i64(tile_cols, LARGE_TILE / 2) : tile_cols;
    while (tile_rows > SMALL_TILE &&
           (args.rows <= tile_rows / 2 ||
            (!args.sums_pixels && strips * ceil_div(args.rows, tile_rows) < FEW_BLOCKS)))
        tile_rows /= 2;
    args.row_tiles = ceil_div(args.rows, tile_rows);
    const int64_t tiles = strips * args.row_tiles;
    const int64_t parts = tiles < FEW_BLOCKS || args.sums_pixels ? max_i64(WANTED_BLOCKS / tiles, 1) : 1;
    args.part_depth = round_up(ceil_div(depth, parts), LEAST_PART_DEPTH);
    args.parts = ceil_div(depth, args.part_depth);
    if (args.parts > 1)
        args.result.array.data =
            cuda_scratch(job, args.parts * output->numel, dtype_size(dtype_widened(output->dtype)));
    args.bias = cuda_terms(job, 2);

    char tiling[48];
    (void)snprintf(tiling, sizeof tiling, "tiling<%d, %d, %s>", tile_rows, tile_cols,
                   is_compact(&args.window, own) ? "uint32_t" : "uint64_t");
    cuda_launch_blocks(job, (program){"convolution", tiling, .dtypes = {output->dtype}}, "convolve",
                       tiles * args.parts, &args);
    if (args.parts > 1)
        cuda_sum_parts(job, output, args.result.array.data, args.parts);
}

/* Also the kernel of both gradients. */
void cuda_convolution_kernel(cuda_job *job) {
    const roles own = roles_in(job->call);
    if (own.image->numel == 0)
        cuda_clear(job, job->call->outputs[0]->data, layout_bytes(job->call->outputs[0]));
    else if (layout_span(own.weights, 0, 2) / job->call->attrs->window.groups <= FEW_FILTERS)
        cuda_convolve_planes(job);
    else
        multiply(job, own);
}
