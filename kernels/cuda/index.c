/* Kernels that follow an index, or find one. */
#include "kernels/cuda/plan.h"

static const program indexing = {.file = "index"};

checked_index cuda_checked_index(cuda_job *job, const neap_layout *index, const neap_layout *indexed,
                                 int dim) {
    return (checked_index){array_of(index), layout_split(indexed, dim).size,
                           indexed->rank > 0 ? indexed->strides[dim] : 0, cuda_watch(job, FAULT_INDEX)};
}

/* The position that a fault names leaves out the dimensions along which the index only repeats. */
grid_axis index_axis(const neap_layout *indexed, int dim, const neap_layout *index, const neap_layout *listed,
                     int d) {
    int64_t position_stride = index->strides[d] != 0;
    for (int later = d + 1; later < index->rank; later++)
        position_stride *= index->strides[later] != 0 ? index->shape[later] : 1;
    return (grid_axis){
        index->shape[d],
        {d == dim ? 0 : indexed->strides[d], index->strides[d], listed->strides[d], position_stride}};
}

void cuda_check_index(cuda_job *job, const neap_layout *index, const neap_layout *indexed, int dim) {
    grid g = {.operands = DEVICE_OPERANDS};
    for (int d = 0; d < index->rank; d++) {
        const grid_axis axis = index_axis(index, dim, index, index, d);
        grid_add(&g, &axis);
    }
    const gather_args args = {grid_for_device(&g), cuda_checked_index(job, index, indexed, dim), nullptr,
                              nullptr, 0};
    cuda_launch(job, indexing, "check_index", index->numel, &args);
}

/* Where one index picks a whole contiguous row, several elements move as one unit. */
static void widen_unit(grid *g, gather_args *args) {
    grid_axis *row = &g->axes[g->rank - 1];
    if (row->strides[AT_INDEX] != 0 || row->strides[AT_INDEXED] != 1)
        return;
    uint64_t counts = row->size | args->index.stride;
    for (int d = 0; d < g->rank - 1; d++)
        counts |= g->axes[d].strides[AT_INDEXED];
    const int length = widest_unit(counts * args->unit | (uintptr_t)args->input) / args->unit;
    args->unit *= length;
    args->index.stride /= length;
    row->size /= length;
    for (int d = 0; d < g->rank - 1; d++) {
        g->axes[d].strides[AT_INDEXED] /= length;
        g->axes[d].strides[AT_LISTED] /= length;
    }
}

void cuda_gather_kernel(cuda_job *job) {
    const kernel_call *call = job->call;
    const neap_layout *input = call->inputs[0], *output = call->outputs[0];
    const int dim = call->attrs->along.dim;
    if (output->numel == 0) {
        cuda_check_index(job, call->inputs[1], input, dim);
        return;
    }
    const neap_layout index =
        call->id == KERNEL_GATHER ? *call->inputs[1] : spread_index(call->inputs[1], output, dim);
    gather_args args = {.index = cuda_checked_index(job, &index, input, dim),
                        .input = input->data,
                        .output = output->data,
                        .unit = (int)dtype_size(input->dtype)};
    grid g = {.operands = DEVICE_OPERANDS};
    for (int d = 0; d < index.rank; d++) {
        const grid_axis axis = index_axis(input, dim, &index, output, d);
        grid_add(&g, &axis);
    }
    if (g.rank > 0)
        widen_unit(&g, &args);
    args.grid = grid_for_device(&g);
    cuda_launch(job, indexing, "gather", args.grid.cells, &args);
}

void cuda_bags_kernel(cuda_job *job) {
    const neap_layout offsets = cuda_dense(job, job->call->inputs[0], NEAP_INT64),
                      *output = job->call->outputs[0];
    const bags_args args = {offsets.data, output->data, offsets.numel, output->numel,
                            cuda_watch(job, FAULT_OFFSET)};
    cuda_launch(job, indexing, "find_bags", max_i64(args.bags, args.count), &args);
}

/* Only a count that is too high leaves rows of zeros. */
void cuda_nonzero_kernel(cuda_job *job) {
    const neap_layout flags = cuda_dense(job, job->call->inputs[0], NEAP_BOOL),
                      *output = job->call->outputs[0];
    nonzero_args args = {.shape.count = flags.rank,
                         .flags = flags.data,
                         .counts = cuda_running_counts(job, flags.data, flags.numel),
                         .output = output->data,
                         .numel = flags.numel,
                         .rows = output->shape[0]};
    memcpy(args.shape.values, flags.shape, flags.rank * sizeof *flags.shape);
    cuda_clear(job, output->data, layout_bytes(output));
    cuda_launch(job, indexing, "list_nonzero", flags.numel, &args);
}
