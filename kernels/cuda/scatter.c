/* scatter_add and segment_sum. Entries that may share a sum are sorted by where they go, so that sums repeat
 * bit for bit, which atomic additions would not. */
#include "kernels/cuda/plan.h"

/* With this many columns, a thread for each fills the GPU. */
enum { MANY_COLUMNS = 1 << 15 };

static void sum_sorted(cuda_job *job, program code, scatter_args *args) {
    const neap_dtype dtype = code.dtypes[0];
    for (bool carries = true; carries;) {
        const int64_t chunks = ceil_div(args->count, RUN_CHUNK);
        carries = chunks > 1;
        args->carried_keys = carries ? cuda_scratch(job, chunks, sizeof(uint64_t)) : nullptr;
        args->carried_sums =
            carries ? cuda_scratch(job, chunks * args->columns.cells, dtype_size(dtype)) : nullptr;
        cuda_launch(job, code, "sum_runs", chunks * args->columns.cells, args);
        args->sorted = (sorted_keys){args->carried_keys, nullptr};
        args->source = (device_array){args->carried_sums, dtype};
        args->picks = nullptr;
        args->count = chunks;
    }
}

static void scatter(cuda_job *job, const neap_layout *sums, int dim, const neap_layout *index,
                    const neap_layout *source, const neap_layout *picks) {
    neap_layout listed = *source;
    listed.strides[dim] = picks ? 0 : source->strides[dim];
    const program code = {"scatter", .dtypes = {sums->dtype}};
    const dim_split split = layout_split(index, dim);
    const bool by_columns = split.size <= RUN_CHUNK || split.outer * split.inner >= MANY_COLUMNS;
    grid entries = {.operands = DEVICE_OPERANDS}, columns = {.operands = DEVICE_OPERANDS};
    for (int d = 0; d < index->rank; d++) {
        const grid_axis axis = index_axis(sums, dim, index, &listed, d);
        grid_add(d != dim && (by_columns || index->strides[d] == 0) ? &columns : &entries, &axis);
    }
    scatter_args args = {grid_for_device(&entries),
                         grid_for_device(&columns),
                         cuda_checked_index(job, index, sums, dim),
                         array_of(source),
                         picks ? cuda_dense(job, picks, NEAP_INT64).data : nullptr,
                         source->shape[dim],
                         source->strides[dim],
                         sums->data,
                         .no_offset = sums->numel,
                         .count = grid_cells(&entries)};
    if (by_columns) {
        cuda_launch(job, code, "scatter_columns", args.columns.cells, &args);
        return;
    }
    args.sorted.keys = cuda_scratch(job, args.count, sizeof(uint64_t));
    cuda_launch(job, code, "find_targets", args.count, &args);
    args.sorted = cuda_sort_keys(job, args.sorted.keys, 1, args.count, bits_for(args.no_offset));
    sum_sorted(job, code, &args);
}

/* A NULL `base` is zeros. `picks` may say which position of the source along `dim` each entry takes. */
static void add_up(cuda_job *job, const neap_layout *base, int dim, const neap_layout *index,
                   const neap_layout *source, const neap_layout *picks) {
    const neap_layout *output = job->call->outputs[0];
    const neap_dtype dtype = dtype_widened(output->dtype);
    const neap_layout sums = dtype == output->dtype ? *output : cuda_room(job, output, dtype);
    if (base)
        cuda_copy(job, &sums, base);
    else
        cuda_clear(job, sums.data, layout_bytes(&sums));
    if (index->numel > 0)
        scatter(job, &sums, dim, index, source, picks);
    if (dtype != output->dtype)
        cuda_copy(job, output, &sums);
}

void cuda_scatter_add_kernel(cuda_job *job) {
    const neap_layout *const *inputs = job->call->inputs;
    add_up(job, inputs[0], job->call->attrs->along.dim, inputs[1], inputs[2], nullptr);
}

void cuda_segment_sum_kernel(cuda_job *job) {
    const kernel_call *call = job->call;
    const neap_layout *values = call->inputs[0], *ids = call->inputs[1];
    const neap_layout *picks = call->input_count > 2 ? call->inputs[2] : nullptr;
    neap_layout entries = *values;
    entries.shape[0] = ids->numel;
    const neap_layout index = spread_index(ids, &entries, 0);
    if (index.numel == 0)
        cuda_check_index(job, ids, call->outputs[0], 0);
    add_up(job, nullptr, 0, &index, values, picks);
    if (picks)
        cuda_check_index(job, picks, values, 0);
}
