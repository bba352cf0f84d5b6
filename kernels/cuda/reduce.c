/* Reductions. The order in which elements are folded depends on the layout alone. */
#include "kernels/cuda/plan.h"

/* Lines are cut into parts to keep a lane's rounding error small, and to fill a large GPU so many times over
 * that it matters little how empty the last wave of blocks is. */
enum { WANTED_BLOCKS = 8192, LEAST_LANE_LENGTH = 32, GREATEST_LANE_LENGTH = 2048 };

static int64_t innermost_stride(const device_grid *g) {
    return g->cells > 1 ? g->axes[g->rank - 1].strides[0] : INT64_MAX;
}

static void plan_pass(reduce_args *args, const grid *lines, const grid *line) {
    args->lines = grid_for_device(lines);
    args->line = grid_for_device(line);
    args->team = team_for(args->lines.cells, args->line.cells,
                          innermost_stride(&args->lines) < innermost_stride(&args->line));
    args->parts = 1;
    args->part_length = args->line.cells;
}

/* The address has no say, since the order must not depend on it. */
static bool suits_vectors(const grid *lines, const grid *line, neap_dtype dtype) {
    bool suits = line->rank == 1 && line->axes[0].strides[0] == 1;
    for (int d = 0; d < lines->rank; d++)
        suits &= lines->axes[d].strides[0] % vector_length(dtype) == 0;
    return suits;
}

/* A lane's share of a part is a whole number of the batches that it loads together. */
static void cut_into_parts(reduce_args *args, neap_dtype dtype) {
    const int64_t lanes = (int64_t)1 << args->team.lane_bits, whole = ceil_div(args->line.cells, lanes);
    const int64_t batch = THREAD_ITEMS * (args->team.in_vectors ? vector_length(dtype) : 1);
    const int64_t share =
        ceil_div(whole, ceil_div(WANTED_BLOCKS, team_blocks(args->team, args->lines.cells)));
    args->part_length =
        lanes * batch * ceil_div(min_i64(max_i64(share, LEAST_LANE_LENGTH), GREATEST_LANE_LENGTH), batch);
    args->parts = max_i64(ceil_div(args->line.cells, args->part_length), 1);
}

/* `in_order` keeps a line in row-major order, for a fold that counts positions. */
static void reduce(cuda_job *job, const char *fold, const neap_layout *to, const neap_layout *from,
                   unsigned dims, bool in_order) {
    const program code = {"reduce", fold, .dtypes = {from->dtype}};
    grid lines = {.operands = 1}, line = {.operands = 1};
    int order[NEAP_MAX_RANK];
    order_by_stride(from, order);
    for (int d = 0; d < from->rank; d++) {
        const int folded = in_order ? d : order[d];
        if (!(dims >> d & 1))
            grid_add(&lines, &(grid_axis){from->shape[d], {from->strides[d]}});
        if (dims >> folded & 1)
            grid_add(&line, &(grid_axis){from->shape[folded], {from->strides[folded]}});
    }
    reduce_args args = {.count = grid_cells(&line), .input = from->data, .output = array_of(to)};
    plan_pass(&args, &lines, &line);
    if (suits_vectors(&lines, &line, from->dtype))
        args.team = team_in_vectors(args.line.cells, from->dtype);
    cut_into_parts(&args, from->dtype);
    const int64_t parts = args.parts;
    if (parts > 1)
        args.partials = cuda_scratch(job, to->numel * parts, LARGEST_FOLD_STATE);
    cuda_launch_blocks(job, code, "fold_elements", team_blocks(args.team, to->numel) * parts, &args);
    if (parts == 1)
        return;
    args.input = args.partials;
    plan_pass(&args, &(grid){1, 1, {{to->numel, {parts}}}}, &(grid){1, 1, {{parts, {1}}}});
    cuda_launch_blocks(job, code, "fold_partials", team_blocks(args.team, to->numel), &args);
}

void cuda_sum(cuda_job *job, const neap_layout *to, const neap_layout *from) {
    reduce(job, "sum_fold", to, from, ~0U, false);
}

void cuda_sum_parts(cuda_job *job, const neap_layout *to, void *partials, int64_t parts) {
    neap_layout all = {partials, dtype_widened(to->dtype), NEAP_CUDA, 2, .shape = {parts, to->numel}};
    layout_make_contiguous(&all);
    reduce(job, "sum_fold", to, &all, 1, false);
}

void cuda_reduce_kernel(cuda_job *job) {
    static const char *const folds[KERNEL_COUNT] = {[KERNEL_SUM] = "sum_fold",
                                                    [KERNEL_MEAN] = "mean_fold",
                                                    [KERNEL_PROD] = "prod_fold",
                                                    [KERNEL_MIN] = "extreme_fold<false>",
                                                    [KERNEL_MAX] = "extreme_fold<true>"};
    const kernel_call *call = job->call;
    reduce(job, folds[call->id], call->outputs[0], call->inputs[0], call->attrs->reduce.dims, false);
}

void cuda_position_kernel(cuda_job *job) {
    const kernel_call *call = job->call;
    const int dim = call->attrs->along.dim;
    reduce(job, call->id == KERNEL_ARGMAX ? "position_fold<true>" : "position_fold<false>", call->outputs[0],
           call->inputs[0], dim == NO_DIM ? ~0U : 1U << dim, true);
}
