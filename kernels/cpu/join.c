/* Joins tensors along a dimension: an old one for cat and parallel_concat, a new one for stack. */
#include "kernels/calls.h"
#include "kernels/cpu/cpu.h"

enum { PIECE_BYTES = 32 << 10, WORK_PER_INPUT = 64 };

typedef struct join_job {
    kernel_call alone; /* the call, with one thread: for copies inside a task */
    int dim;
    int64_t *starts;     /* of each input along `dim`, and then the end */
    int64_t slice_bytes; /* of one position of `dim` */
    bool streams;
} join_job;

static void copy_input(const kernel_call *call, const join_job *job, int i) {
    const neap_layout *input = call->inputs[i];
    if (input->numel == 0)
        return;
    const neap_layout part = joined_part(call, i, job->starts[i]);
    cpu_copy(call, &part, input);
}

static bool is_plain(const kernel_call *call, int i) {
    return call->inputs[i]->contiguous && call->inputs[i]->dtype == call->outputs[0]->dtype;
}

static bool needs_the_pool(const kernel_call *call, int i) {
    return call->inputs[i]->numel >= PARALLEL_WORK && !is_plain(call, i);
}

/* An input that is not a plain run of bytes goes whole to the task in which it starts. */
static void join_pieces(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const join_job *job = shared;
    const kernel_call *call = &job->alone;
    const int64_t from = first * PIECE_BYTES, to = end * PIECE_BYTES;
    int i = 0;
    for (int left = call->input_count; left > 1; left -= left / 2)
        i += job->starts[i + left / 2] * job->slice_bytes <= from ? left / 2 : 0;
    for (; i < call->input_count && job->starts[i] * job->slice_bytes < to; i++) {
        const int64_t start = job->starts[i] * job->slice_bytes, at = max_i64(start, from);
        if (is_plain(call, i))
            cpu_move((char *)call->outputs[0]->data + at, (const char *)call->inputs[i]->data + (at - start),
                     min_i64(job->starts[i + 1] * job->slice_bytes, to) - at, job->streams);
        else if (start >= from && !needs_the_pool(call, i))
            copy_input(call, job, i);
    }
    cpu_end_moves(job->streams);
}

neap_status cpu_join_kernel(kernel_call *call) {
    const neap_layout *output = call->outputs[0];
    const int count = call->input_count;
    join_job job = {*call, call->attrs->along.dim, cpu_scratch(call, count + 1, sizeof(int64_t)), 0, false};
    if (!job.starts)
        return NEAP_NO_MEMORY;
    job.alone.threads = 1;
    job.starts[0] = 0;
    for (int i = 0; i < count; i++)
        job.starts[i + 1] = job.starts[i] + joined_length(call, i);
    /* With nothing outside `dim`, each input fills one run of the output. */
    const bool in_runs = layout_span(output, 0, job.dim) == 1;
    if (in_runs) {
        const int64_t bytes = layout_bytes(output), pieces = ceil_div(bytes, PIECE_BYTES);
        job.slice_bytes = bytes / output->shape[job.dim];
        job.streams = cpu_streams(bytes, bytes / count);
        cpu_parallel(call, pieces, PIECE_BYTES / BYTES_PER_WORK + WORK_PER_INPUT * (count / pieces),
                     join_pieces, &job);
    }
    for (int i = 0; i < count; i++)
        if (!in_runs || needs_the_pool(call, i))
            copy_input(call, &job, i);
    return NEAP_OK;
}
