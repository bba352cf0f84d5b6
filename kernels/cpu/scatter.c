/* scatter_add. Whatever adds to one element is done by one thread in the index's order, so sums repeat bit
 * for bit. */
#include "kernels/cpu/index.h"
#include "kernels/cpu/stage.h"
#include "kernels/cpu/walk.h"

enum { LOOKS_PER_LINE = 4, LISTED_TARGETS = 256 };

/* Lines that may add to the same element are in one group, of `piece` lines. */
static void run_groups(kernel_call *call, index_job *job, kernel_task task, void *shared) {
    const bool disjoint = job->lines.rank > 0 && job->lines.axes[0].strides[INDEXED] != 0;
    const int64_t groups = disjoint ? job->lines.axes[0].size : 1;
    job->piece = grid_cells(&job->lines) / groups;
    cpu_parallel(call, groups, job->piece * (8 * job->line.size + 64), task, shared);
}

static void scatter_groups(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const index_job *job = shared;
    const neap_layout *operands = job->operands;
    const int64_t *steps = job->line.strides;
    walker w = walk_from(&job->lines, first * job->piece);
    for (int64_t left = (end - first) * job->piece; left > 0; left--, walk_on(&job->lines, &w))
        cpu_loops(operands[INDEXED].dtype)
            ->fold->scatter_add(layout_at(&operands[INDEXED], w.offsets[INDEXED]), steps[INDEXED],
                                job->indexed_stride, (const int64_t *)operands[INDEX].data + w.offsets[INDEX],
                                steps[INDEX], layout_at(&operands[LISTED], w.offsets[LISTED]), steps[LISTED],
                                job->line.size);
}

/* A dtype that is narrower than its arithmetic is summed a window of the result at a time. The lines come in
 * bands, each of which adds to a stretch of the result that is its own. */
typedef struct staged_job {
    index_job *at;
    const neap_layout *start; /* what is added to */
    stage terms, sums;
    int64_t piece; /* of the terms */
    int64_t bands, band_lines, band_stride;
    int64_t window;
    bool cuts_bands;
} staged_job;

/* One thread's work on elements first..end-1 of the result. */
typedef struct window {
    const staged_job *job;
    int worker;
    char *sums;
    int64_t first, end;
    const char *terms; /* those that were read last */
    int64_t first_term, end_term;
    int64_t wanted_terms; /* all up to here will be used, so they may be read ahead */
} window;

static bool adds_to_a_run(const index_job *at) {
    return at->line.strides[INDEX] == 0 && at->line.strides[INDEXED] == 1;
}

static const char *terms_at(window *own, int64_t first, int64_t count) {
    const staged_job *job = own->job;
    if (first + count > own->end_term) {
        own->first_term = first;
        own->end_term = min_i64(first + job->piece, max_i64(own->wanted_terms, first + count));
        own->terms = stage_read(&job->terms, own->worker, first, own->end_term - first);
    }
    return own->terms + (first - own->first_term) * dtype_size(job->terms.dtype);
}

/* For a line whose targets may lie on both sides of the window's edges. */
static void add_some(window *own, const walker *w) {
    const index_job *at = own->job->at;
    const int64_t *steps = at->line.strides,
                  *index = (const int64_t *)at->operands[INDEX].data + w->offsets[INDEX];
    for (int64_t done = 0, count; done < at->line.size; done += count) {
        int64_t targets[LISTED_TARGETS];
        count = min_i64(LISTED_TARGETS, at->line.size - done);
        for (int64_t i = done; i < done + count; i++)
            targets[i - done] = w->offsets[INDEXED] + i * steps[INDEXED] +
                                (index[i * steps[INDEX]] - 1) * at->indexed_stride + 1;
        cpu_loops(own->job->sums.dtype)
            ->fold->add_segments(&(panel){terms_at(own, w->offsets[LISTED] + done, count), count, 1, 1},
                                 nullptr, targets, own->first, own->end, own->sums);
    }
}

/* For any other line, and for a run, which is clipped. */
static void add_all(window *own, const walker *w) {
    static const int64_t first_position = 1;
    const staged_job *job = own->job;
    const index_job *at = job->at;
    const int64_t *steps = at->line.strides,
                  *index = (const int64_t *)at->operands[INDEX].data + w->offsets[INDEX];
    int64_t start = w->offsets[INDEXED] - own->first, done = 0, end = at->line.size;
    if (adds_to_a_run(at)) {
        start += (*index - 1) * at->indexed_stride;
        index = &first_position;
        done = max_i64(-start, 0);
        end = min_i64(end, own->end - own->first - start);
    }
    for (int64_t count; done < end; done += count) {
        count = min_i64(job->piece, end - done);
        cpu_loops(job->sums.dtype)
            ->fold->scatter_add(own->sums + (start + done * steps[INDEXED]) * dtype_size(job->sums.dtype),
                                steps[INDEXED], at->indexed_stride, index + done * steps[INDEX], steps[INDEX],
                                terms_at(own, w->offsets[LISTED] + done, count), 1, count);
    }
}

static void add_lines(window own, int64_t first, int64_t end) {
    const index_job *at = own.job->at;
    const bool clips = own.job->cuts_bands && adds_to_a_run(at), filters = own.job->cuts_bands && !clips;
    own.wanted_terms = clips ? 0 : end * at->line.size;
    for (walker w = walk_from(&at->lines, first); first < end; first++, walk_on(&at->lines, &w))
        if (filters)
            add_some(&own, &w);
        else
            add_all(&own, &w);
}

static void scatter_staged_groups(void *shared, int64_t first, int64_t end, int worker) {
    const staged_job *job = shared;
    add_lines((window){job, worker, job->sums.whole, .end = job->start->numel}, first * job->at->piece,
              end * job->at->piece);
}

static void scatter_windows(void *shared, int64_t first, int64_t end, int worker) {
    const staged_job *job = shared;
    for (; first < end; first++) {
        const int64_t from = first * job->window, count = min_i64(job->window, job->start->numel - from);
        char *sums = stage_place(&job->sums, worker, from);
        stage_load(job->start, from, count, job->sums.dtype, sums);
        add_lines((window){job, worker, sums, from, .end = from + count},
                  from / job->band_stride * job->band_lines,
                  min_i64(ceil_div(from + count, job->band_stride), job->bands) * job->band_lines);
        stage_write(&job->sums, worker, from, count);
    }
}

/* The bands are the first axis of the lines, if that comes before the indexed dimension. */
static void plan_windows(staged_job *job, int dim) {
    const index_job *at = job->at;
    const dim_split split = layout_split(job->start, dim);
    const grid_axis *axis = &at->lines.axes[0];
    const bool has_bands = at->lines.rank > 0 && axis->strides[INDEXED] >= split.size * split.inner;
    job->bands = has_bands ? axis->size : 1;
    job->band_stride = has_bands ? axis->strides[INDEXED] : job->start->numel;
    job->band_lines = grid_cells(&at->lines) / job->bands;
    job->window =
        max_i64(stage_piece(job->start),
                stage_window(job->band_lines * (LOOKS_PER_LINE + (adds_to_a_run(at) ? 0 : at->line.size))));
    job->cuts_bands = job->window < job->band_stride;
    if (!job->cuts_bands)
        job->window -= job->window % job->band_stride;
}

static neap_status scatter_staged(kernel_call *call, index_job *at) {
    const neap_layout *output = call->outputs[0];
    const neap_dtype dtype = dtype_widened(output->dtype);
    neap_layout terms = *call->inputs[2];
    memcpy(terms.shape, at->operands[INDEX].shape, sizeof terms.shape);
    layout_refresh(&terms);
    at->operands[LISTED] = dense_layout(&terms, dtype, nullptr);
    plan_lines(at, call->attrs->along.dim);
    staged_job job = {at, call->inputs[0], .piece = stage_piece(&terms)};
    plan_windows(&job, call->attrs->along.dim);
    if (!stage_input(call, &terms, dtype, job.piece, &job.terms) ||
        !stage_output(call, output, job.window, &job.sums))
        return NEAP_NO_MEMORY;
    if (job.sums.whole) {
        const neap_layout sums = dense_layout(output, dtype, job.sums.whole);
        cpu_copy(call, &sums, job.start);
        job.cuts_bands = false;
        run_groups(call, at, scatter_staged_groups, &job);
    } else {
        const int64_t windows = ceil_div(output->numel, job.window);
        cpu_parallel(call, windows, 2 * job.window + 8 * (terms.numel / windows), scatter_windows, &job);
    }
    stage_finish(call, &job.sums);
    return NEAP_OK;
}

neap_status cpu_scatter_add_kernel(kernel_call *call) {
    const neap_layout *output = call->outputs[0];
    index_job job;
    const neap_status status = check_index_input(call, &job);
    if (status)
        return status;
    const bool adds = job.operands[INDEX].numel > 0;
    job.operands[INDEXED] = *output;
    if (adds && output->dtype != dtype_widened(output->dtype))
        return scatter_staged(call, &job);
    cpu_copy(call, output, call->inputs[0]);
    if (adds) {
        job.operands[LISTED] = *call->inputs[2];
        plan_lines(&job, call->attrs->along.dim);
        run_groups(call, &job, scatter_groups, &job);
    }
    return NEAP_OK;
}
