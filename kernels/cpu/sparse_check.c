/* Kernels that check a sparse tensor's coordinates, and learn something from them on the way. */
#include <stdatomic.h>

#include "kernels/cpu/sparse.h"

enum { ENTRY_WORK = 8 };

typedef struct check_job {
    const int64_t *indices;
    size_list shape;
    atomic_bool outside, unordered;
    int64_t *positions;
    /* Each thread has flags of its own, so that they never fight over a cache line. The first is the result.
     */
    uint8_t *empty, *others_empty;
} check_job;

INLINE bool is_inside(int rank, const int64_t *entry, const int64_t *sizes) {
    for (int d = 0; d < rank; d++)
        if (__builtin_expect((uint64_t)entry[d] - 1 >= (uint64_t)sizes[d], false))
            return false;
    return true;
}

static neap_status check_entries(kernel_call *call, check_job *job, kernel_task task) {
    job->shape = call->attrs->sparse.dense_shape;
    if (!(job->indices = cpu_dense(call, call->inputs[0], NEAP_INT64)))
        return NEAP_NO_MEMORY;
    const int rank = job->shape.count;
    cpu_parallel(call, call->inputs[0]->shape[0], ENTRY_WORK, task, job);
    for (int64_t i = 0; job->outside && i < call->inputs[0]->numel; i++) {
        const int dim = (int)(i % rank);
        if (is_inside(1, &job->indices[i], &job->shape.values[dim]))
            continue;
        call->fault = (kernel_fault){.kind = FAULT_COORDINATE,
                                     .dim = dim,
                                     .position = i / rank,
                                     .value = job->indices[i],
                                     .limit = job->shape.values[dim]};
        return NEAP_INVALID;
    }
    return NEAP_OK;
}

INLINE void locate_ranked(int rank, check_job *job, int64_t first, int64_t end) {
    const size_list shape = job->shape;
    int64_t *positions = job->positions;
    for (const int64_t *entry = job->indices + first * rank; first < end; first++, entry += rank) {
        if (!is_inside(rank, entry, shape.values)) {
            job->outside = true;
            return;
        }
        uint64_t offset = 0;
        for (int d = 0; d < rank; d++)
            offset = offset * shape.values[d] + entry[d] - 1;
        positions[first] = (int64_t)offset + 1;
    }
}

static void locate_entries(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    check_job *job = shared;
    WITH_USUAL_RANK(job->shape.count, locate_ranked, job, first, end);
}

neap_status cpu_sparse_positions_kernel(kernel_call *call) {
    check_job job = {.positions = call->outputs[0]->data};
    return check_entries(call, &job, locate_entries);
}

INLINE void survey_ranked(int rank, check_job *job, int64_t first, int64_t end, uint8_t *empty) {
    const size_list shape = job->shape;
    const int64_t *entry = job->indices + first * rank;
    uint64_t previous = first > 0 ? entry[-rank] : 0, steps = 0;
    for (const int64_t *stop = job->indices + end * rank; entry < stop; entry += rank) {
        if (!is_inside(rank, entry, shape.values)) {
            job->outside = true;
            return;
        }
        prefetch_ahead(entry);
        const int64_t row = entry[0];
        empty[row - 1] = false;
        steps |= row - previous;
        previous = row;
    }
    if (steps >> 63)
        job->unordered = true;
}

static void survey_entries(void *shared, int64_t first, int64_t end, int worker) {
    check_job *job = shared;
    uint8_t *empty = worker == 0 ? job->empty : job->others_empty + (worker - 1) * job->shape.values[0];
    WITH_USUAL_RANK(job->shape.count, survey_ranked, job, first, end, empty);
}

neap_status cpu_sparse_survey_kernel(kernel_call *call) {
    const int64_t rows = call->outputs[1]->numel;
    call->threads = threads_for_rows(call, call->inputs[0]->shape[0], rows / 8);
    uint8_t *empty = call->outputs[1]->data, *others = cpu_scratch(call, rows, call->threads - 1);
    if (!others)
        return NEAP_NO_MEMORY;
    check_job job = {.empty = memset(empty, true, rows),
                     .others_empty = memset(others, true, rows * (call->threads - 1))};
    neap_status status = check_entries(call, &job, survey_entries);
    for (int t = 1; t < call->threads; t++, others += rows)
        for (int64_t row = 0; row < rows; row++)
            empty[row] &= others[row];
    int64_t *findings = call->outputs[0]->data;
    findings[SURVEY_EMPTY_ROWS] = count_flags(empty, rows);
    findings[SURVEY_ORDERED] = !job.unordered;
    return status;
}
