/* Max pooling and its gradient. */
#include "kernels/cuda/plan.h"

void cuda_launch_planes(cuda_job *job, const char *file, const char *entry, plane_args *args, int64_t height,
                        int64_t width) {
    const int64_t bundles = ceil_div(args->planes.cells, THREAD_ITEMS);
    args->cells = grid_for_device(&(grid){3, 0, {{.size = bundles}, {.size = height}, {.size = width}}});
    cuda_launch(job, (program){file, .dtypes = {args->input.array.dtype}}, entry, args->cells.cells, args);
}

static plane_args plan_pool(const kernel_call *call, const neap_layout *values) {
    const neap_layout *input = call->inputs[0];
    grid planes = {.operands = 2};
    for (int d = 0; d < input->rank - 2; d++)
        grid_add(&planes, &(grid_axis){input->shape[d], {input->strides[d], values->strides[d]}});
    return (plane_args){call->attrs->window, .planes = grid_for_device(&planes),
                        .input = last_matrix(input, 0), .second = last_matrix(values, 0),
                        .output = call->outputs[0]->data};
}

static void launch_for_windows(cuda_job *job, const char *entry, plane_args *args) {
    cuda_launch_planes(job, "pool", entry, args, args->window.y.outputs, args->window.x.outputs);
}

void cuda_max_pool_kernel(cuda_job *job) {
    const neap_layout *given = job->call->inputs[1];
    const neap_layout values = given ? cuda_dense(job, given, given->dtype) : *job->call->inputs[0];
    plane_args args = plan_pool(job->call, &values);
    launch_for_windows(job, given ? "pick_values" : "pick_maxima", &args);
}

void cuda_max_pool_grad_kernel(cuda_job *job) {
    const neap_layout *values = job->call->inputs[1];
    plane_args args = plan_pool(job->call, values);
    const window_axis *y = &args.window.y, *x = &args.window.x;
    if (y->stride == y->taps && x->stride == x->taps) {
        launch_for_windows(job, "spread_in_windows", &args);
        return;
    }
    args.places = cuda_scratch(job, values->numel, sizeof *args.places);
    launch_for_windows(job, "find_places", &args);
    cuda_launch_planes(job, "pool", "collect_from_windows", &args, y->size, x->size);
}
