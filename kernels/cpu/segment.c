/* Sums rows by segment. A thread owns a range of segments and adds their rows in order, so sums repeat bit
 * for bit. */
#include "kernels/cpu/cpu.h"

/* Every thread reads every id, which pays only where a row is more work than its id. */
enum { SHARED_FROM_WIDTH = 8 };

typedef struct segment_job {
    const fold_loops *loops;
    panel rows;
    const int64_t *ids, *picks;
    void *sums;
    int64_t segments, row_bytes;
    int parts;
} segment_job;

static void sum_parts(void *shared, int64_t first, int64_t end, int worker UNUSED) {
    const segment_job *job = shared;
    first = job->segments * first / job->parts;
    end = job->segments * end / job->parts;
    memset((char *)job->sums + first * job->row_bytes, 0, (end - first) * job->row_bytes);
    if (job->rows.cols == 1 && !job->picks)
        job->loops->scatter_add(job->sums, 0, 1, job->ids, 1, job->rows.data, 1, job->rows.rows);
    else
        job->loops->add_segments(&job->rows, job->picks, job->ids, first, end, job->sums);
}

neap_status cpu_segment_sum_kernel(kernel_call *call) {
    const neap_layout *values = call->inputs[0], *output = call->outputs[0];
    const neap_dtype dtype = dtype_widened(values->dtype);
    neap_layout ids, picks;
    const bool has_picks = call->input_count > 2;
    neap_status status = cpu_checked_index(call, call->inputs[1], output->shape[0], &ids);
    if (!status && has_picks)
        status = cpu_checked_index(call, call->inputs[2], values->shape[0], &picks);
    if (status || output->numel == 0)
        return status;
    const int64_t width = output->numel / output->shape[0];
    segment_job job = {.loops = cpu_loops(dtype)->fold,
                       .rows = {cpu_dense(call, values, dtype), ids.numel, width, width},
                       .ids = cpu_dense(call, &ids, NEAP_INT64),
                       .picks = has_picks ? cpu_dense(call, &picks, NEAP_INT64) : NULL,
                       .sums = cpu_result(call, output),
                       .segments = output->shape[0],
                       .row_bytes = width * dtype_size(dtype),
                       .parts =
                           width < SHARED_FROM_WIDTH ? 1 : (int)min_i64(call->threads, output->shape[0])};
    if (!job.rows.data || !job.ids || (has_picks && !job.picks) || !job.sums)
        return NEAP_NO_MEMORY;
    cpu_parallel(call, job.parts, (2 * ids.numel * width + output->numel) / job.parts, sum_parts, &job);
    cpu_commit(call, output, job.sums);
    return NEAP_OK;
}

neap_status cpu_bags_kernel(kernel_call *call) {
    const int64_t bags = call->inputs[0]->numel, count = call->outputs[0]->numel;
    const int64_t *offsets = cpu_dense(call, call->inputs[0], NEAP_INT64);
    int64_t *numbers = call->outputs[0]->data;
    if (!offsets)
        return NEAP_NO_MEMORY;
    for (int64_t i = 0; i < bags; i++)
        if (i == 0 ? offsets[i] != 1 : offsets[i] < offsets[i - 1] || offsets[i] > count + 1) {
            call->fault =
                (kernel_fault){.kind = FAULT_OFFSET, .position = i, .value = offsets[i], .limit = count + 1};
            return NEAP_INVALID;
        }
    for (int64_t i = 0, bag = 0; i < count; i++) {
        while (bag < bags && offsets[bag] <= i + 1)
            bag++;
        numbers[i] = bag;
    }
    return NEAP_OK;
}
