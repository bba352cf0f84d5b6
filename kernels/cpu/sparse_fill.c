/* Groups a checked sparse tensor's entries by row, and gives each empty row one. */
#include "kernels/cpu/sparse_fill.h"

enum { BATCH = 512 };

static int64_t row_before(const fill_job *job, int64_t entry) {
    return entry > 0 ? job->from.indices[(entry - 1) * job->rank] : 0;
}

/* Each entry leaves room for the empty rows that it skipped. Those gaps are noted without a branch, which
 * would be mispredicted at most rows, and are filled after each batch. */
INLINE void fill_ordered_sized(int64_t size, int rank, const fill_job *job, int64_t part) {
    const entries from = job->from, to = job->to;
    int64_t *map = job->map, i = part_start(job, part), end = part_start(job, part + 1);
    int64_t previous = row_before(job, i), place = i + job->fillers_before[part];
    while (i < end) {
        int64_t after_gaps[BATCH], gaps = 0;
        for (const int64_t stop = min_i64(i + BATCH, end); i < stop; i++) {
            const int64_t row = from.indices[i * rank], skipped = max_i64(row - previous - 1, 0);
            prefetch_ahead(from.indices + i * rank);
            prefetch_ahead(to.indices + place * rank);
            prefetch_ahead(map + i);
            after_gaps[gaps] = i;
            gaps += skipped > 0;
            place += skipped;
            put_entry(rank, size, to, place, from, i);
            map[i] = ++place;
            previous = row;
        }
        for (int64_t g = 0; g < gaps; g++) {
            const int64_t after = after_gaps[g], next = from.indices[after * rank],
                          shift = map[after] - 1 - next;
            for (int64_t row = row_before(job, after) + 1; row < next; row++)
                put_filler(rank, size, job, row + shift, row);
        }
    }
    for (int64_t row = previous + 1; part == job->parts - 1 && row <= job->rows; row++)
        put_filler(rank, size, job, place++, row);
}

INLINE void fill_ordered_ranked(int rank, const fill_job *job, int64_t part) {
    WITH_CONSTANT_SIZE(job->size, fill_ordered_sized, rank, job, part);
}

static void fill_ordered_parts(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const fill_job *job = shared;
    for (; first < end; first++)
        WITH_USUAL_RANK(job->rank, fill_ordered_ranked, job, first);
}

static void fill_ordered(const kernel_call *call, fill_job *job) {
    job->parts = (int)min_i64(1 + job->count * ENTRY_WORK / TASK_WORK, MOST_PARTS);
    job->fillers_before[0] = 0;
    for (int64_t part = 1, counted = 0; part < job->parts; part++) {
        const int64_t rows = row_before(job, part_start(job, part));
        job->fillers_before[part] =
            job->fillers_before[part - 1] + count_flags(job->empty + counted, rows - counted);
        counted = rows;
    }
    cpu_parallel(call, job->parts, ENTRY_WORK * (1 + job->count / job->parts), fill_ordered_parts, job);
}

neap_status cpu_sparse_fill_kernel(kernel_call *call) {
    const neap_layout *values = call->inputs[1], *filler = call->inputs[2], *empty = call->inputs[3];
    fill_job job;
    job.from = (entries){(int64_t *)cpu_dense(call, call->inputs[0], NEAP_INT64),
                         (char *)cpu_dense(call, values, values->dtype)};
    if (!job.from.indices || !job.from.values)
        return NEAP_NO_MEMORY;
    job.to = (entries){call->outputs[2]->data, call->outputs[0]->data};
    job.map = call->outputs[1]->data;
    job.empty = empty->data;
    job.count = values->numel;
    job.rows = empty->numel;
    job.size = dtype_size(values->dtype);
    job.rank = call->attrs->sparse.dense_shape.count;
    element_write(&job.filler, values->dtype, element_read(filler->data, filler->dtype));
    if (!call->attrs->sparse.ordered)
        return cpu_fill_shuffled(call, &job);
    fill_ordered(call, &job);
    return NEAP_OK;
}
