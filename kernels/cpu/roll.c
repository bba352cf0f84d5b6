/* Roll: a circular shift, as block copies that the threads share out by bytes. */
#include "kernels/cpu/cpu.h"

enum { PIECE_BYTES = 32 << 10, LINES_WORTH_A_PATTERN = 64 };

typedef struct roll_axis {
    int64_t size, shift;
} roll_axis;

/* The last axis counts bytes, and one turn of it is a line. */
typedef struct roll_job {
    const char *from;
    char *to;
    int64_t bytes, piece;
    int rank;
    roll_axis axes[NEAP_MAX_RANK + 1];
    bool streams, has_pattern;
    byte_pattern pattern;
} roll_job;

/* Adds an innermost axis. One that is not shifted only widens the axis before it. */
static void add_axis(roll_job *job, roll_axis axis) {
    roll_axis *last = &job->axes[job->rank - 1];
    if (axis.shift == 0)
        *last = (roll_axis){last->size * axis.size, last->shift * axis.size};
    else
        job->axes[job->rank++] = axis;
}

/* Marks the bytes that an axis wraps around: the first `wrapped` of each `turn`. */
static void add_shift(byte_pattern *pattern, int64_t turn, int64_t wrapped) {
    const int count = pattern->distance_count;
    for (int i = 0; i < count; i++) {
        pattern->distances[count + i] = pattern->distances[i] + turn - wrapped;
        pattern->distances[i] -= wrapped;
    }
    for (int64_t start = 0; start < pattern->period; start += turn)
        for (int64_t i = start; i < start + wrapped; i++)
            pattern->choices[i] |= count;
    pattern->distance_count = 2 * count;
}

/* Short lines are not worth two copies each. Their axes become a pattern that the copies of the outer axes
 * apply on the way. */
static void fold_short_axes(roll_job *job) {
    int outer = job->rank;
    int64_t block = 1;
    while (outer > 1 && job->rank - outer < MOST_PERIOD_SHIFTS &&
           block * job->axes[outer - 1].size <= LONGEST_PERIOD)
        block *= job->axes[--outer].size;
    job->has_pattern = block > 1 && job->bytes >= LINES_WORTH_A_PATTERN * job->axes[job->rank - 1].size;
    if (!job->has_pattern)
        return;
    byte_pattern *pattern = &job->pattern;
    *pattern = (byte_pattern){.period = round_up(WIDEST_VECTOR, block),
                              .distance_count = 1,
                              .source_start = job->from,
                              .source_end = job->from + job->bytes};
    for (int64_t step = 1; job->rank > outer; step *= job->axes[--job->rank].size)
        add_shift(pattern, step * job->axes[job->rank - 1].size, step * job->axes[job->rank - 1].shift);
    memcpy(pattern->choices + pattern->period, pattern->choices, WIDEST_VECTOR);
    add_axis(job, (roll_axis){block, 0});
    job->piece = round_up(job->piece, block);
}

static int64_t source_of(const roll_axis *axis, int64_t index) {
    return index - axis->shift + (index < axis->shift ? axis->size : 0);
}

static void roll_pieces(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const roll_job *job = shared;
    const int last = job->rank - 1;
    const roll_axis *line = &job->axes[last];
    const int64_t stop = min_i64(end * job->piece, job->bytes);
    int64_t at = first * job->piece, index[NEAP_MAX_RANK + 1] = {};
    for (int64_t d = last, rest = at; rest > 0; rest /= job->axes[d--].size)
        index[d] = rest % job->axes[d].size;
    while (at < stop) {
        int64_t source = 0;
        for (int d = 0; d <= last; d++)
            source = source * job->axes[d].size + source_of(&job->axes[d], index[d]);
        const int64_t bytes =
            min_i64((index[last] < line->shift ? line->shift : line->size) - index[last], stop - at);
        if (job->has_pattern)
            cpu_byte_loops()->rearrange(&job->pattern, job->to + at, job->from + source, bytes);
        else
            cpu_move(job->to + at, job->from + source, bytes, job->streams);
        at += bytes;
        index[last] += bytes;
        for (int d = last; d > 0 && index[d] == job->axes[d].size; index[--d]++)
            index[d] = 0;
    }
    cpu_end_moves(job->streams);
}

/* Each shifted dimension from `dim` on cuts the work into two copies between views. */
static void roll_strided(const kernel_call *call, const neap_layout *to, const neap_layout *from, int dim) {
    while (dim < to->rank && call->attrs->offsets[dim] == 0)
        dim++;
    if (dim == to->rank) {
        cpu_copy(call, to, from);
        return;
    }
    const int64_t wrapped = call->attrs->offsets[dim], rest = to->shape[dim] - wrapped;
    const neap_layout parts[] = {
        layout_sliced(to, dim, 0, wrapped, 1), layout_sliced(from, dim, rest, wrapped, 1),
        layout_sliced(to, dim, wrapped, rest, 1), layout_sliced(from, dim, 0, rest, 1)};
    roll_strided(call, &parts[0], &parts[1], dim + 1);
    roll_strided(call, &parts[2], &parts[3], dim + 1);
}

neap_status cpu_roll_kernel(kernel_call *call) {
    const neap_layout *input = call->inputs[0], *output = call->outputs[0];
    roll_job job;
    job.to = output->data;
    job.bytes = layout_bytes(input);
    job.piece = PIECE_BYTES;
    job.rank = 1;
    job.axes[0] = (roll_axis){1, 0};
    for (int d = 0; d < input->rank; d++)
        add_axis(&job, (roll_axis){input->shape[d], call->attrs->offsets[d]});
    add_axis(&job, (roll_axis){dtype_size(input->dtype), 0});
    /* Each view of a few short columns would take a pass over all the memory, so those are gathered first. */
    if (!input->contiguous && job.axes[job.rank - 1].size > LONGEST_PERIOD / 4) {
        roll_strided(call, output, input, 0);
        return NEAP_OK;
    }
    if (!(job.from = cpu_dense(call, input, input->dtype)))
        return NEAP_NO_MEMORY;
    fold_short_axes(&job);
    job.streams = cpu_streams(job.bytes, job.axes[job.rank - 1].size);
    cpu_parallel(call, ceil_div(job.bytes, job.piece), job.piece / BYTES_PER_WORK, roll_pieces, &job);
    return NEAP_OK;
}
