/* The kernels that normalize a line by its own statistics: the softmaxes, cross entropy, and layer and RMS
 * norm. */
#include "kernels/cuda/plan.h"

/* Columns are summed in parts, until there are this many blocks or a lane has only this many rows. */
enum { WANTED_BLOCKS = 2048, LEAST_LANE_ROWS = 8 };

static void plan_lines(cuda_job *job, int dim, normalize_args *args) {
    const neap_layout *input = job->call->inputs[0];
    const dim_split split = layout_split(input, dim);
    args->lines = split.outer * split.inner;
    args->size = split.size;
    args->inner = split.inner;
    args->team = split.inner == 1 && split.size % vector_length(input->dtype) == 0
                     ? team_in_vectors(split.size, input->dtype)
                     : team_for(split.inner > 1 ? split.inner : split.outer, split.size, split.inner > 1);
    args->input = cuda_dense(job, input, input->dtype).data;
    args->output = job->call->outputs[0]->data;
}

static void normalize(cuda_job *job, const char *entry, int dim, normalize_args *args) {
    plan_lines(job, dim, args);
    cuda_launch_blocks(job, (program){"normalize", .dtypes = {job->call->inputs[0]->dtype}}, entry,
                       team_blocks(args->team, args->lines), args);
}

void cuda_softmax_kernel(cuda_job *job) {
    normalize(job, "softmax", job->call->attrs->along.dim,
              &(normalize_args){.logarithm = job->call->id == KERNEL_LOG_SOFTMAX});
}

void cuda_cross_entropy_kernel(cuda_job *job) {
    normalize_args args = {.labels = cuda_dense(job, job->call->inputs[1], NEAP_INT64).data};
    args.faults = cuda_watch(job, FAULT_LABEL);
    normalize(job, "cross_entropy", 1, &args);
}

void cuda_cross_entropy_grad_kernel(cuda_job *job) {
    const neap_layout *const *inputs = job->call->inputs;
    normalize_args args = {.labels = cuda_dense(job, inputs[1], NEAP_INT64).data};
    args.grad = cuda_dense(job, inputs[2], dtype_widened(inputs[0]->dtype)).data;
    normalize(job, "cross_entropy_grad", 1, &args);
}

void cuda_row_norm_kernel(cuda_job *job) {
    const kernel_call *call = job->call;
    normalize_args args = {.eps = call->attrs->norm.eps, .centers = call->id == KERNEL_LAYER_NORM};
    args.weight = cuda_terms(job, 1);
    args.bias = cuda_terms(job, 2);
    normalize(job, "row_norm", call->inputs[0]->rank - 1, &args);
}

void cuda_row_norm_grad_kernel(cuda_job *job) {
    const kernel_call *call = job->call;
    const neap_layout *input = call->inputs[0];
    const program code = {"norm_grad", .dtypes = {input->dtype}};
    const int64_t number_size = dtype_size(dtype_widened(input->dtype));
    norm_grad_args args = {{.eps = call->attrs->norm.eps, .centers = call->id == KERNEL_LAYER_NORM_GRAD},
                           .weight_grad = call->outputs[1]->data,
                           .bias_grad = call->outputs[2]->data};
    args.rows.weight = cuda_terms(job, 1);
    args.rows.grad = cuda_dense(job, call->inputs[2], input->dtype).data;
    plan_lines(job, input->rank - 1, &args.rows);
    const int64_t rows = args.rows.lines, cols = args.rows.size;
    args.moments = cuda_scratch(job, rows, NORM_MOMENTS * number_size);
    cuda_launch_blocks(job, code, "differentiate_rows", team_blocks(args.rows.team, rows), &args);

    args.column_team = team_for(cols, rows, true);
    const int64_t blocks = team_blocks(args.column_team, cols);
    args.part_rows = max_i64(ceil_div(rows, ceil_div(WANTED_BLOCKS, blocks)),
                             LEAST_LANE_ROWS << args.column_team.lane_bits);
    args.parts = ceil_div(rows, args.part_rows);
    if (args.parts > 1)
        args.partials = cuda_scratch(job, args.parts * cols, 2 * number_size);
    cuda_launch_blocks(job, code, "sum_columns", blocks * args.parts, &args);
    if (args.parts == 1)
        return;
    args.column_team = team_for(cols, args.parts, true);
    args.part_rows = args.parts;
    args.parts = 1;
    cuda_launch_blocks(job, code, "sum_partials", team_blocks(args.column_team, cols), &args);
}
