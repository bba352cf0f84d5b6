/* Kernels that need a whole line along one dimension at once: argmin, argmax, cumsum and the softmaxes.
 * Lines along the last dimension are rows; along any other they are columns, many to a vector. */
#include "kernels/cpu/rows.h"

enum { COLUMN_TILE = 256 };

typedef struct along_job {
    kernel_id id;
    neap_dtype dtype;
    int dim;
    dim_split split;
    row_pass slabs; /* each of its rows is all the lines at one outer position */
    int64_t piece;  /* of a search */
} along_job;

static bool finds_position(kernel_id id) {
    return id == KERNEL_ARGMIN || id == KERNEL_ARGMAX;
}

static void run_panel(const along_job *job, const panel *lines, void *to) {
    const simd_loops *loops = cpu_loops(job->dtype);
    const bool rows = job->split.inner == 1;
    if (finds_position(job->id))
        (rows ? loops->fold->arg_rows : loops->fold->arg_columns)(lines, job->id == KERNEL_ARGMAX, to);
    else if (job->id == KERNEL_CUMSUM)
        (rows ? loops->fold->scan_rows : loops->fold->scan_columns)(lines, to);
    else
        (rows ? loops->normalize->softmax_rows
              : loops->normalize->softmax_columns)(lines, job->id == KERNEL_LOG_SOFTMAX, to);
}

static void run_rows(const void *shared, const row_batch *batch) {
    const along_job *job = shared;
    run_panel(job, &(panel){batch->input, batch->rows, job->split.size, job->split.size}, batch->result);
}

static void run_slabs(const void *shared, const row_batch *batch) {
    const along_job *job = shared;
    const dim_split split = job->split;
    const int64_t bytes = job->slabs.shape.cols * dtype_size(job->dtype),
                  result_bytes = job->slabs.shape.result_cols * dtype_size(job->slabs.result.dtype);
    for (int64_t i = 0; i < batch->rows; i++)
        run_panel(job, &(panel){(const char *)batch->input + i * bytes, split.size, split.inner, split.inner},
                  (char *)batch->result + i * result_bytes);
}

INLINE void move_element(int64_t size, char *to, const char *from) {
    memmove(to, from, size);
}

/* Each piece is searched behind the extremes so far, which win a tie as they would have in place. */
static void search_in_pieces(const along_job *job, int worker, int64_t start, int64_t cols,
                             int64_t *positions) {
    const dim_split split = job->split;
    const int64_t size = dtype_size(job->dtype), most = job->piece / cols - 1;
    const neap_layout *input = job->slabs.input.layout;
    char *extremes = stage_place(&job->slabs.input, worker, 0);
    for (int64_t row = 0, rows; row < split.size; row += rows) {
        const int64_t carried = row > 0;
        rows = min_i64(most, split.size - row);
        const int64_t first = start + row * split.inner;
        char *to = extremes + carried * cols * size;
        if (cols == split.inner)
            stage_load(input, first, rows * cols, job->dtype, to);
        else
            stage_load_rows(input, first, cols, job->dim, rows, job->dtype, to);
        int64_t found[COLUMN_TILE];
        const int64_t length = carried + rows;
        run_panel(job,
                  split.inner == 1 ? &(panel){extremes, 1, length, length}
                                   : &(panel){extremes, length, cols, cols},
                  found);
        for (int64_t c = 0; c < cols; c++)
            if (found[c] > carried) {
                positions[c] = row + found[c] - carried;
                WITH_CONSTANT_SIZE(size, move_element, extremes + c * size,
                                   extremes + ((found[c] - 1) * cols + c) * size);
            }
    }
}

static void run_column_tiles(void *shared, int64_t first, int64_t end, int worker) {
    const along_job *job = shared;
    const dim_split split = job->split;
    const row_pass *slabs = &job->slabs;
    const int64_t tiles_across = ceil_div(split.inner, COLUMN_TILE);
    for (int64_t i = first; i < end; i++) {
        const int64_t outer = i / tiles_across, col = i % tiles_across * COLUMN_TILE;
        const int64_t start = outer * slabs->shape.cols + col, cols = min_i64(COLUMN_TILE, split.inner - col);
        void *to = stage_place(&slabs->result, worker, outer * slabs->shape.result_cols + col);
        if (slabs->input.whole)
            run_panel(job, &(panel){stage_place(&slabs->input, worker, start), split.size, cols, split.inner},
                      to);
        else
            search_in_pieces(job, worker, start, cols, to);
    }
}

/* A search can stop and go on, so its slabs need not fit in a piece. */
static bool plan_search(kernel_call *call, const neap_layout *input, row_shape shape, along_job *job) {
    job->slabs = (row_pass){.shape = shape};
    return stage_input(call, input, job->dtype, job->piece, &job->slabs.input) &&
           stage_output(call, call->outputs[0], 0, &job->slabs.result);
}

neap_status cpu_along_kernel(kernel_call *call) {
    const neap_layout *input = call->inputs[0], *output = call->outputs[0];
    const bool searches = finds_position(call->id);
    int dim = call->attrs->along.dim;
    /* The positions along a matrix's columns are those along the rows of its transpose. */
    neap_layout turned;
    if (searches && dim != NO_DIM && input->rank == 2 && input->strides[0] == 1 && !input->contiguous) {
        turned = layout_transposed(input, 0, 1);
        input = &turned;
        dim = 1 - dim;
    }
    along_job job;
    job.id = call->id;
    job.dim = dim;
    job.dtype = dtype_widened(searches ? input->dtype : output->dtype);
    job.piece = searches && needs_stage(input, job.dtype) ? stage_piece(input) : INT64_MAX;
    const dim_split split = job.split =
        dim == NO_DIM ? (dim_split){1, input->numel, 1} : layout_split(input, dim);
    const int64_t slab = split.size * split.inner, line_work = 4 * split.size;
    const row_shape shape = {split.outer, slab, searches ? split.inner : slab};
    if (!(slab > job.piece ? plan_search(call, input, shape, &job)
                           : plan_rows(call, input, nullptr, job.dtype, shape, &job.slabs)))
        return NEAP_NO_MEMORY;
    if (job.slabs.batch_rows || (split.inner == 1 && job.slabs.input.whole)) {
        pass_all_rows(call, &job.slabs, line_work * split.inner + 64, split.inner == 1 ? run_rows : run_slabs,
                      &job);
        return NEAP_OK;
    }
    cpu_parallel(call, split.outer * ceil_div(split.inner, COLUMN_TILE),
                 line_work * min_i64(split.inner + 8, COLUMN_TILE), run_column_tiles, &job);
    stage_finish(call, &job.slabs.result);
    return NEAP_OK;
}
