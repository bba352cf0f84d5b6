/* Batch norm and its gradient. */
#include "kernels/cuda/plan.h"

/* Channels are cut into parts to fill the GPU, but every part reads the summaries of all in its channel. */
enum { WANTED_BLOCKS = 2048, MOST_PARTS = 1024, LEAST_LANE_CELLS = 8 };

static void launch_twice(cuda_job *job, const char *first, const char *second, batch_norm_args *args) {
    const neap_layout *input = job->call->inputs[0];
    const program code = {"batch_norm", .dtypes = {input->dtype}};
    const dim_split split = layout_split(input, 1);
    const bool in_vectors = split.inner % vector_length(input->dtype) == 0;
    const int64_t plane_cells = split.inner / (in_vectors ? vector_length(input->dtype) : 1);
    const int64_t cells = split.outer * plane_cells;
    args->cells = grid_for_device(&(grid){2, 0, {{.size = split.outer}, {.size = plane_cells}}});
    args->team = team_for(split.size, cells, false);
    args->team.in_vectors = in_vectors;
    args->channels = split.size;
    args->plane = split.inner;
    const int64_t parts = min_i64(ceil_div(WANTED_BLOCKS, split.size), MOST_PARTS);
    args->part_cells = round_up(ceil_div(cells, parts), LEAST_LANE_CELLS << args->team.lane_bits);
    args->parts = ceil_div(cells, args->part_cells);
    args->input = cuda_dense(job, input, input->dtype).data;
    args->weight = cuda_terms(job, 1);
    args->output = job->call->outputs[0]->data;
    args->partials =
        cuda_scratch(job, split.size * args->parts, NORM_MOMENTS * dtype_size(dtype_widened(input->dtype)));
    args->eps = job->call->attrs->norm.eps;
    const int64_t blocks = team_blocks(args->team, split.size * args->parts);
    cuda_launch_blocks(job, code, first, blocks, args);
    cuda_launch_blocks(job, code, second, blocks, args);
}

void cuda_batch_norm_kernel(cuda_job *job) {
    batch_norm_args args = {.bias = cuda_terms(job, 2), .statistics = job->call->outputs[1]->data};
    launch_twice(job, "summarize_parts", "normalize_parts", &args);
}

void cuda_batch_norm_grad_kernel(cuda_job *job) {
    const kernel_call *call = job->call;
    batch_norm_args args = {.grad = cuda_dense(job, call->inputs[2], call->inputs[0]->dtype).data,
                            .statistics = call->inputs[3]->data,
                            .weight_grad = call->outputs[1]->data,
                            .bias_grad = call->outputs[2]->data};
    launch_twice(job, "sum_gradient_parts", "differentiate_parts", &args);
}
