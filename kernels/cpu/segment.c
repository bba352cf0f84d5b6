/* Sums rows by segment. A thread owns a range of segments and adds their rows in order, so sums repeat bit
 * for bit. */
#include "kernels/cpu/stage.h"

/* Every thread reads every id, which pays only where a row is more work than its id. */
enum { SHARED_FROM_WIDTH = 8, LISTED_ROWS = 256 };

typedef struct segment_job {
    const fold_loops *loops;
    neap_layout rows;
    stage values, sums;
    const int64_t *ids, *picks;
    int64_t count, width, segments;
    int64_t rows_at_once, segments_at_once;
    int parts;
} segment_job;

/* The sums of segments first..end-1. */
typedef struct window {
    void *sums;
    int64_t first, end;
} window;

static bool takes_every_row(const segment_job *job, const window *to) {
    return !job->picks && to->end - to->first == job->segments;
}

static void add_rows(const segment_job *job, const void *rows, int64_t count, const int64_t *picks,
                     const int64_t *ids, const window *to) {
    if (job->width == 1 && takes_every_row(job, to))
        job->loops->scatter_add(to->sums, 0, 1, ids, 1, rows, 1, count);
    else
        job->loops->add_segments(&(panel){rows, count, job->width, job->width}, picks, ids, to->first,
                                 to->end, to->sums);
}

static void add_every_row(const segment_job *job, const window *to, int worker) {
    for (int64_t row = 0, rows; row < job->count; row += rows) {
        rows = min_i64(job->rows_at_once, job->count - row);
        add_rows(job, stage_read(&job->values, worker, row * job->width, rows * job->width), rows, nullptr,
                 job->ids + row, to);
    }
}

/* Only the rows that belong here are converted. */
static void add_own_rows(const segment_job *job, const window *to, int worker) {
    const int64_t most = min_i64(job->rows_at_once, LISTED_ROWS);
    for (int64_t next = 0; next < job->count;) {
        int64_t rows[LISTED_ROWS], ids[LISTED_ROWS], count = 0;
        for (; next < job->count && count < most; next++) {
            rows[count] = job->picks ? job->picks[next] - 1 : next;
            ids[count] = job->ids[next];
            count += (uint64_t)(ids[count] - 1 - to->first) < (uint64_t)(to->end - to->first);
        }
        add_rows(job, stage_pick_rows(&job->values, worker, rows, count, job->width), count, nullptr, ids,
                 to);
    }
}

static void sum_parts(void *shared, int64_t first, int64_t end, int worker) {
    const segment_job *job = shared;
    const int64_t last = job->segments * end / job->parts;
    for (window to = {.first = job->segments * first / job->parts}; to.first < last; to.first = to.end) {
        to.end = min_i64(to.first + job->segments_at_once, last);
        const int64_t start = to.first * job->width, count = (to.end - to.first) * job->width;
        to.sums = memset(stage_place(&job->sums, worker, start), 0, count * dtype_size(job->sums.dtype));
        if (job->values.whole)
            add_rows(job, job->values.whole, job->count, job->picks, job->ids, &to);
        else
            (takes_every_row(job, &to) ? add_every_row : add_own_rows)(job, &to, worker);
        stage_write(&job->sums, worker, start, count);
    }
}

static bool plan_stages(kernel_call *call, segment_job *job) {
    job->segments_at_once = ceil_div(stage_window(job->count), job->width);
    if (!stage_output(call, call->outputs[0], job->segments_at_once * job->width, &job->sums))
        return false;
    if (job->sums.whole)
        job->segments_at_once = job->segments;
    /* Rows that are taken one by one must each lie together. */
    neap_layout *rows = &job->rows;
    *rows = *call->inputs[0];
    if (!rows->contiguous && (job->picks || job->parts > 1 || job->segments_at_once < job->segments)) {
        *rows = dense_layout(rows, rows->dtype, cpu_dense(call, rows, rows->dtype));
        if (!rows->data)
            return false;
    }
    /* Narrow rows that are picked again and again are converted once. */
    const bool repeats = job->picks && job->width < SHARED_FROM_WIDTH && job->count >= rows->shape[0];
    job->rows_at_once = repeats ? rows->shape[0] : max_i64(stage_piece(rows) / job->width, 1);
    return stage_input(call, rows, job->sums.dtype, job->rows_at_once * job->width, &job->values);
}

neap_status cpu_segment_sum_kernel(kernel_call *call) {
    const neap_layout *values = call->inputs[0], *output = call->outputs[0];
    neap_layout ids, picks;
    const bool has_picks = call->input_count > 2;
    neap_status status = cpu_checked_index(call, call->inputs[1], output->shape[0], &ids);
    if (!status && has_picks)
        status = cpu_checked_index(call, call->inputs[2], values->shape[0], &picks);
    if (status || output->numel == 0)
        return status;
    const int64_t width = output->numel / output->shape[0];
    segment_job job = {.loops = cpu_loops(values->dtype)->fold,
                       .ids = cpu_dense(call, &ids, NEAP_INT64),
                       .picks = has_picks ? cpu_dense(call, &picks, NEAP_INT64) : nullptr,
                       .count = ids.numel,
                       .width = width,
                       .segments = output->shape[0],
                       .parts =
                           width < SHARED_FROM_WIDTH ? 1 : (int)min_i64(call->threads, output->shape[0])};
    if (!job.ids || (has_picks && !job.picks) || !plan_stages(call, &job))
        return NEAP_NO_MEMORY;
    cpu_parallel(call, job.parts, (2 * ids.numel * width + output->numel) / job.parts, sum_parts, &job);
    stage_finish(call, &job.sums);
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
