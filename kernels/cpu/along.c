/* Kernels that need a whole line along one dimension at once: argmin, argmax, cumsum and the softmaxes.
 * Lines along the last dimension are rows; along any other they are columns, many to a vector. */
#include "kernels/cpu/cpu.h"

enum { COLUMN_TILE = 256, STAGE_BYTES = 64 << 10 };

typedef struct along_job {
    kernel_id id;
    neap_dtype dtype;
    dim_split split;
    const char *input;
    char *output;
    const kernel_call *call;
    char *stages; /* two for each thread */
} along_job;

static bool finds_position(kernel_id id) {
    return id == KERNEL_ARGMIN || id == KERNEL_ARGMAX;
}

/* `element` and `line` are where the panel starts, counted in elements and in lines. */
static void run_panel(const along_job *job, panel lines, int64_t element, int64_t line) {
    const simd_loops *loops = cpu_loops(job->dtype);
    const bool rows = job->split.inner == 1;
    const int64_t start = element * dtype_size(job->dtype);
    lines.data = job->input + start;
    if (finds_position(job->id))
        (rows ? loops->fold->arg_rows : loops->fold->arg_columns)(&lines, job->id == KERNEL_ARGMAX,
                                                                  (int64_t *)job->output + line);
    else if (job->id == KERNEL_CUMSUM)
        (rows ? loops->fold->scan_rows : loops->fold->scan_columns)(&lines, job->output + start);
    else
        (rows ? loops->normalize->softmax_rows : loops->normalize->softmax_columns)(
            &lines, job->id == KERNEL_LOG_SOFTMAX, job->output + start);
}

static void run_rows(void *shared, int64_t first, int64_t end, int worker UNUSED) {
    const along_job *job = shared;
    run_panel(job, (panel){NULL, end - first, job->split.size, job->split.size}, first * job->split.size,
              first);
}

/* Rows of halves are converted a few at a time, within the cache. */
static void run_staged_rows(void *shared, int64_t first, int64_t end, int worker) {
    along_job own = *(const along_job *)shared;
    const neap_layout *input = own.call->inputs[0], *output = own.call->outputs[0];
    const convert_loops *convert = cpu_loops(own.dtype)->convert;
    const int64_t cols = own.split.size, most = STAGE_BYTES / (cols * dtype_size(own.dtype));
    char *stage = own.stages + (int64_t)2 * STAGE_BYTES * worker;
    own.input = stage;
    own.output = stage + STAGE_BYTES;
    for (int64_t rows; first < end; first += rows) {
        rows = min_i64(most, end - first);
        convert->load(&(tile){layout_at(input, first * cols), input->dtype, rows, cols, cols, 1}, stage,
                      cols);
        run_rows(&own, 0, rows, 0);
        convert->store(&(tile){layout_at(output, first * cols), output->dtype, rows, cols, cols, 1},
                       own.output);
    }
}

static bool suits_stages(const along_job *job, const neap_layout *input) {
    return input->contiguous && dtype_is_float(input->dtype) && input->dtype != job->dtype &&
           !finds_position(job->id) && job->split.inner == 1 && input->numel > STAGE_BYTES &&
           job->split.size * dtype_size(job->dtype) <= STAGE_BYTES;
}

static void run_column_tiles(void *shared, int64_t first, int64_t end, int worker UNUSED) {
    const along_job *job = shared;
    const dim_split split = job->split;
    const int64_t tiles_across = ceil_div(split.inner, COLUMN_TILE);
    for (int64_t i = first; i < end; i++) {
        int64_t outer = i / tiles_across, col = i % tiles_across * COLUMN_TILE;
        run_panel(job, (panel){NULL, split.size, min_i64(COLUMN_TILE, split.inner - col), split.inner},
                  outer * split.size * split.inner + col, outer * split.inner + col);
    }
}

neap_status cpu_along_kernel(kernel_call *call) {
    const neap_layout *input = call->inputs[0], *output = call->outputs[0];
    int dim = call->attrs->along.dim;
    /* The positions along a matrix's columns are those along the rows of its transpose. */
    neap_layout turned;
    if (finds_position(call->id) && dim != NO_DIM && input->rank == 2 && input->strides[0] == 1 &&
        !input->contiguous) {
        turned = layout_transposed(input, 0, 1);
        input = &turned;
        dim = 1 - dim;
    }
    along_job job = {.id = call->id, .call = call};
    job.dtype = dtype_widened(finds_position(call->id) ? input->dtype : output->dtype);
    job.split = dim == NO_DIM ? (dim_split){1, input->numel, 1} : layout_split(input, dim);
    if (suits_stages(&job, input)) {
        if (!(job.stages = cpu_scratch(call, call->threads, (int64_t)2 * STAGE_BYTES)))
            return NEAP_NO_MEMORY;
        cpu_parallel(call, job.split.outer, 5 * job.split.size + 64, run_staged_rows, &job);
        return NEAP_OK;
    }
    job.input = cpu_dense(call, input, job.dtype);
    job.output = cpu_result(call, output);
    if (!job.input || !job.output)
        return NEAP_NO_MEMORY;
    const int64_t line_work = 4 * job.split.size;
    if (job.split.inner == 1)
        cpu_parallel(call, job.split.outer, line_work + 64, run_rows, &job);
    else
        cpu_parallel(call, job.split.outer * ceil_div(job.split.inner, COLUMN_TILE),
                     line_work * min_i64(job.split.inner + 8, COLUMN_TILE), run_column_tiles, &job);
    cpu_commit(call, output, job.output);
    return NEAP_OK;
}
