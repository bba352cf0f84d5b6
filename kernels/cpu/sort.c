/* Stable sorting along a dimension, keeping all of each line or only its first few elements. */
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/key_sort.h"
#include "kernels/cpu/walk.h"
#include "kernels/keys.h"

enum { INPUT, OUTPUT };
enum { SHARED_LINE = 1 << 13 };

typedef struct sort_job {
    const neap_layout *input, *values, *positions;
    grid lines;
    grid_axis line;
    int64_t kept;
    bool descending;
    keyed *workspace; /* two lines for each thread */
} sort_job;

/* `buffer` ends up holding the line's keys. */
static void read_keys(const sort_job *job, const char *line, uint64_t *buffer) {
    const bool is_float = dtype_is_float(job->input->dtype);
    const int64_t count = job->line.size;
    const uint64_t flip = job->descending ? UINT64_MAX : 0;
    tile from = {(char *)line, job->input->dtype, 1, count, 0, job->line.strides[INPUT]};
    cpu_loops(is_float ? NEAP_FLOAT64 : NEAP_INT64)->convert->load(&from, buffer, count);
    for (int64_t i = 0; i < count; i++)
        buffer[i] = (is_float ? real_key(((double *)buffer)[i]) : buffer[i] ^ 1ULL << 63) ^ flip;
}

static void number_keys(const uint64_t *keys, int64_t count, keyed *entries) {
    for (int64_t i = 0; i < count; i++)
        entries[i] = (keyed){keys[i], i};
}

/* For a few of many: most keys are turned away by one comparison. */
static void select_smallest(const uint64_t *keys, int64_t count, keyed *kept, int64_t wanted) {
    for (int64_t i = 0; i < wanted; i++)
        key_insert(kept, i, (keyed){keys[i], i});
    for (int64_t i = wanted; i < count; i++)
        if (keys[i] < kept[wanted - 1].key)
            key_insert(kept, wanted - 1, (keyed){keys[i], i});
}

INLINE void write_line(int64_t size, const sort_job *job, const char *line, const keyed *sorted,
                       int64_t count, int64_t offset) {
    const int64_t from_stride = job->line.strides[INPUT], to_stride = job->line.strides[OUTPUT];
    char *values = job->values->data;
    int64_t *positions = job->positions->data;
    for (int64_t i = 0; i < count; i++, offset += to_stride) {
        memcpy(values + offset * size, line + sorted[i].position * from_stride * size, size);
        positions[offset] = sorted[i].position + 1;
    }
}

static void sort_lines(void *shared, int64_t first, int64_t end, int worker) {
    const sort_job *job = shared;
    keyed *entries = job->workspace + 2 * job->line.size * worker, *spare = entries + job->line.size;
    for (walker w = walk_from(&job->lines, first); first < end; first++, walk_on(&job->lines, &w)) {
        const char *line = layout_at(job->input, w.offsets[INPUT]);
        uint64_t *keys = (uint64_t *)spare;
        read_keys(job, line, keys);
        if (job->kept <= INSERTION_LIMIT) {
            select_smallest(keys, job->line.size, entries, job->kept);
        } else {
            number_keys(keys, job->line.size, entries);
            key_sort(entries, spare, job->line.size, job->kept);
        }
        WITH_CONSTANT_SIZE(dtype_size(job->input->dtype), write_line, job, line, entries, job->kept,
                           w.offsets[OUTPUT]);
    }
}

typedef struct dealt_line {
    const sort_job *job;
    int64_t ends[KEY_BUCKETS + 1];
} dealt_line;

static void sort_buckets(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const dealt_line *dealt = shared;
    const sort_job *job = dealt->job;
    for (int64_t b = first; b < end; b++) {
        const int64_t start = b > 0 ? dealt->ends[b - 1] : 0, count = dealt->ends[b] - start,
                      wanted = min_i64(count, job->kept - start);
        if (wanted <= 0)
            continue;
        keyed *own = job->workspace + job->line.size + start;
        key_sort(own, job->workspace + start, count, wanted);
        WITH_CONSTANT_SIZE(dtype_size(job->input->dtype), write_line, job, job->input->data, own, wanted,
                           start * job->line.strides[OUTPUT]);
    }
}

/* The threads share one line, a bucket at a time. False if all its keys are equal. */
static bool sort_together(const kernel_call *call, const sort_job *job) {
    keyed *entries = job->workspace, *spare = entries + job->line.size;
    dealt_line dealt = {.job = job};
    read_keys(job, job->input->data, (uint64_t *)spare);
    number_keys((uint64_t *)spare, job->line.size, entries);
    const int buckets = key_deal(entries, spare, job->line.size, dealt.ends);
    if (buckets > 0)
        cpu_parallel(call, buckets, 48 * job->line.size / buckets, sort_buckets, &dealt);
    return buckets > 0;
}

neap_status cpu_sort_kernel(kernel_call *call) {
    const int dim = call->attrs->along.dim;
    sort_job job = {.input = call->inputs[0],
                    .values = call->outputs[0],
                    .positions = call->outputs[1],
                    .line.size = 1,
                    .kept = layout_split(call->outputs[0], dim).size,
                    .descending = call->attrs->along.flag};
    grid_start(&job.lines, 2);
    for (int d = 0; d < job.input->rank; d++) {
        grid_axis axis = {job.input->shape[d], {job.input->strides[d], job.values->strides[d]}};
        if (d == dim)
            job.line = axis;
        else
            grid_add(&job.lines, &axis);
    }
    const int64_t lines = grid_cells(&job.lines);
    const int workers = (int)min_i64(call->threads, lines);
    job.workspace = cpu_scratch(call, job.line.size, 2 * (int64_t)sizeof(keyed) * workers);
    if (!job.workspace)
        return NEAP_NO_MEMORY;
    if (lines == 1 && job.line.size >= SHARED_LINE && job.kept > INSERTION_LIMIT && sort_together(call, &job))
        return NEAP_OK;
    call->threads = workers;
    cpu_parallel(call, lines, 64 * job.line.size, sort_lines, &job);
    return NEAP_OK;
}
