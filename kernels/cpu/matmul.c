/* Matrix products: finds the matrices in the operands, and cuts the result into a block for each task. A sum
 * is cut up only by its shape, so the thread count never changes a result. */
#include <math.h>

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/walk.h"

enum {
    FEW_LINES = 3, /* up to this many rows or columns, each is multiplied as a vector */
    VECTOR_BLOCK = 64,
    BALANCED_STEP_WORK = 1 << 20, /* steps this long are worth a wait for all threads after each */
    PACED_BLOCK_WORK = 1 << 22,   /* a job can pause after this much */
    DEEP = 768,
    SMALL_RESULT = 1 << 17,
    FEWEST_ROWS = 4 /* in a tile */
};

enum { A, B };

typedef struct matmul_job {
    const gemm_loops *loops;
    const kernel_call *balancer; /* set if there is one block, whose rows the threads share out as they go */
    const kernel_call *epilogue;
    neap_dtype dtype;
    tile a, b;
    grid batches;
    int64_t part_depth; /* not 0 if the batches are parts of one sum */
    char *c;
    const char *bias;
    int64_t block_rows, block_cols, blocks_down, blocks_across;
    char *workspace;
    int64_t workspace_bytes; /* for each thread */
} matmul_job;

static tile shifted(tile t, int64_t offset) {
    t.data += offset * dtype_size(t.dtype);
    return t;
}

/* `c` is the first of the finished elements. */
static void finish(const matmul_job *job, const char *c, int64_t rows, int64_t cols) {
    const int64_t offset = (c - job->c) / dtype_size(job->dtype);
    cpu_fused_box(job->epilogue, (matrix_box){offset / job->b.cols, rows, offset % job->b.cols, cols},
                  nullptr);
}

/* A block with one row or one column. Its vector is made contiguous in the workspace. */
static void multiply_line(const matmul_job *job, const gemm_args *block, char *workspace) {
    const simd_loops *loops = cpu_loops(job->dtype);
    const bool is_row = job->a.rows <= FEW_LINES;
    const tile columns = tile_transposed(block->b);
    const tile *vector = is_row ? &block->a : &columns, *matrix = is_row ? &columns : &block->a;
    const bool in_place = vector->dtype == job->dtype && vector->col_stride == 1;
    if (!in_place)
        loops->convert->load(vector, workspace, vector->cols);
    const bool direct = is_row || block->c_stride == 1;
    char *products = direct ? block->c : workspace + vector->cols * dtype_size(job->dtype);
    loops->gemv->multiply(matrix, in_place ? vector->data : workspace, products);
    if (block->bias) {
        alignas(WIDEST_VECTOR) char repeated[WIDEST_VECTOR];
        loops->convert->repeat(block->bias, repeated, WIDEST_VECTOR / dtype_size(job->dtype));
        map_args sum = {
            {products, is_row ? (void *)block->bias : repeated, products}, {-1, is_row ? -1 : 0}, nullptr};
        loops->map->formulas[KERNEL_ADD](&sum, matrix->rows);
    }
    if (!direct)
        loops->convert->store(&(tile){block->c, job->dtype, 1, matrix->rows, 0, block->c_stride}, products);
    if (job->epilogue)
        finish(job, block->c, block->a.rows, block->b.cols);
}

/* The part of a block's product that one packing of b serves. */
typedef struct step_job {
    const matmul_job *job;
    gemm_args args;
    int64_t rows;  /* in an item */
    bool finishes; /* with the epilogue */
    bool packed[NEAP_MAX_THREADS];
} step_job;

static void multiply_row_blocks(void *shared, int64_t first, int64_t end, int worker) {
    step_job *step = shared;
    const gemm_loops *loops = step->job->loops;
    char *workspace = step->job->workspace + worker * step->job->workspace_bytes;
    if (!step->packed[worker]) {
        loops->pack(step->args.b, workspace);
        step->packed[worker] = true;
    }
    const gemm_args *args = &step->args;
    for (const int64_t at_once = step->finishes ? 1 : end - first; first < end; first += at_once) {
        const int64_t row = first * step->rows,
                      end_row = min_i64((first + at_once) * step->rows, args->a.rows);
        loops->multiply_rows(args, row, end_row, workspace);
        if (step->finishes)
            finish(step->job, (char *)args->c + row * args->c_stride * dtype_size(step->job->dtype),
                   end_row - row, args->b.cols);
    }
}

static void multiply_block(const matmul_job *job, const gemm_args *block, int worker) {
    const gemm_loops *loops = job->loops;
    const int64_t depth = even_piece(block->a.cols, loops->block_depth), size = dtype_size(job->dtype);
    const int64_t cols = round_up(even_piece(block->b.cols, loops->block_cols), loops->strip_cols);
    const int64_t rows = loops->block_rows / (job->balancer ? 2 : 1), items = ceil_div(block->a.rows, rows);
    for (int64_t col = 0; col < block->b.cols; col += cols)
        for (int64_t k = 0; k < block->a.cols; k += depth) {
            step_job step;
            step.job = job;
            step.rows = rows;
            step.finishes = job->epilogue && k + depth >= block->a.cols;
            step.args = (gemm_args){tile_part(&block->a, 0, block->a.rows, k, depth),
                                    tile_part(&block->b, k, depth, col, cols),
                                    (char *)block->c + col * size,
                                    block->c_stride,
                                    block->bias ? (const char *)block->bias + col * size : nullptr,
                                    k > 0};
            memset(step.packed, 0, job->balancer ? job->balancer->threads : worker + 1);
            if (job->balancer)
                cpu_parallel(job->balancer, items, rows * depth * cols / MULTIPLY_ADDS_PER_WORK + 1,
                             multiply_row_blocks, &step);
            else
                multiply_row_blocks(&step, 0, items, worker);
        }
}

static bool works_by_lines(const matmul_job *job) {
    return job->a.rows <= FEW_LINES || job->b.cols == 1;
}

static void multiply_blocks(void *shared, int64_t first, int64_t end, int worker) {
    const matmul_job *job = shared;
    const int64_t rows = job->a.rows, cols = job->b.cols, size = dtype_size(job->dtype);
    const int64_t blocks = job->blocks_down * job->blocks_across;
    for (int64_t i = first; i < end; i++) {
        const int64_t batch = i / blocks, row = i % blocks % job->blocks_down * job->block_rows;
        const int64_t col = i % blocks / job->blocks_down * job->block_cols;
        const walker w = walk_from(&job->batches, batch);
        tile a = shifted(job->a, w.offsets[A]), b = shifted(job->b, w.offsets[B]);
        if (job->part_depth)
            a.cols = b.rows = min_i64(job->part_depth, a.cols - batch * job->part_depth);
        const gemm_args block = {tile_part(&a, row, job->block_rows, 0, a.cols),
                                 tile_part(&b, 0, b.rows, col, job->block_cols),
                                 job->c + ((batch * rows + row) * cols + col) * size,
                                 cols,
                                 job->bias ? job->bias + col * size : nullptr,
                                 false};
        if (works_by_lines(job))
            multiply_line(job, &block, job->workspace + worker * job->workspace_bytes);
        else
            multiply_block(job, &block, worker);
    }
}

/* Every task packs its own rows of a and columns of b. Among the cuts with a task for each thread, this
 * takes the one whose block is done soonest. */
static void cut_into_blocks(matmul_job *job, int64_t tasks) {
    const int64_t rows = job->a.rows, cols = job->b.cols;
    double best = INFINITY;
    job->block_rows = rows;
    job->block_cols = cols;
    for (int64_t down = 1; down <= tasks; down++) {
        int64_t block_rows = round_up(ceil_div(rows, down), FEWEST_ROWS);
        int64_t block_cols = round_up(ceil_div(cols, tasks / down), job->loops->lanes);
        /* Packing a column of b costs about as much as 8 rows of the product, or 32 if that transposes it. A
         * cut between columns costs far more than its packing, because each core prefetches parts of c that
         * the other is writing. */
        double cost = ((double)block_rows + (job->b.col_stride == 1 ? 8 : 32)) * ((double)block_cols + 96);
        if (cost < best) {
            best = cost;
            job->block_rows = block_rows;
            job->block_cols = block_cols;
        }
    }
}

/* Where the cut is between rows alone, each thread packs all of b anyway. Then the rows need not be fixed in
 * advance, and a core that is slower, or busy with other work, takes fewer. */
static bool balances_rows(const matmul_job *job) {
    const int64_t step =
        min_i64(job->a.cols, job->loops->block_depth) * min_i64(job->b.cols, job->loops->block_cols);
    return job->block_cols >= job->b.cols && job->a.rows >= 4 * job->loops->block_rows &&
           job->a.rows >= BALANCED_STEP_WORK * MULTIPLY_ADDS_PER_WORK / step;
}

static void cut_into_lines(matmul_job *job, int64_t tasks) {
    const bool by_rows = job->a.rows <= FEW_LINES;
    const int64_t piece = round_up(ceil_div(by_rows ? job->b.cols : job->a.rows, tasks), VECTOR_BLOCK);
    job->block_rows = by_rows ? 1 : piece;
    job->block_cols = by_rows ? piece : 1;
    job->workspace_bytes = round_up((job->a.cols + piece) * dtype_size(job->dtype), WIDEST_VECTOR);
}

/* A vector is a row on the left and a column on the right. */
static tile matrix_of(const neap_layout *operand, bool on_left) {
    const int last = operand->rank - 1;
    if (last > 0)
        return (tile){operand->data,
                      operand->dtype,
                      operand->shape[last - 1],
                      operand->shape[last],
                      operand->strides[last - 1],
                      operand->strides[last]};
    if (on_left)
        return (tile){operand->data, operand->dtype, 1, operand->shape[0], 0, operand->strides[0]};
    return (tile){operand->data, operand->dtype, operand->shape[0], 1, operand->strides[0], 0};
}

static void find_matrices(matmul_job *job, const neap_layout *a, const neap_layout *b, const neap_layout *c) {
    job->a = matrix_of(a, true);
    job->b = matrix_of(b, false);
    const int rank = (int)max_i64(a->rank, b->rank);
    grid *g = &job->batches;
    grid_start(g, 2);
    for (int d = 0; d < rank - 2; d++)
        grid_add(g, &(grid_axis){c->shape[d],
                                 {layout_broadcast_stride(a, rank, d), layout_broadcast_stride(b, rank, d)}});
    /* Matrices that follow one another and meet the same b are one tall matrix. */
    if (g->rank > 0 && g->axes[g->rank - 1].strides[B] == 0) {
        const grid_axis *last = &g->axes[g->rank - 1];
        if (job->a.rows == 1)
            job->a.row_stride = last->strides[A];
        if (last->strides[A] == job->a.rows * job->a.row_stride)
            job->a.rows *= grid_take(g, g->rank - 1).size;
    }
}

/* A weight's gradient sums over the rows of two tall matrices. Cut by its result, every thread would fetch
 * all of both from the others' caches; cut by the sum, each reads the rows that it made. */
static void cut_into_parts(matmul_job *job) {
    const int64_t depth = job->a.cols, parts = depth >= 4 * DEEP ? 8 : 4;
    if (job->batches.rank > 0 || job->a.row_stride != 1 || works_by_lines(job) || depth < DEEP ||
        depth < max_i64(job->a.rows, job->b.cols) || job->a.rows * job->b.cols > SMALL_RESULT)
        return;
    job->part_depth = ceil_div(depth, parts);
    grid_add(&job->batches,
             &(grid_axis){parts, {job->part_depth * job->a.col_stride, job->part_depth * job->b.row_stride}});
}

typedef struct parts_job {
    neap_dtype dtype;
    panel parts;
    char *sums;
} parts_job;

static void add_parts(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const parts_job *job = shared;
    const int64_t size = dtype_size(job->dtype);
    const panel own = {(const char *)job->parts.data + first * size, job->parts.rows, end - first,
                       job->parts.row_stride};
    cpu_loops(job->dtype)->fold->columns[FOLD_SUM](&own, job->sums + first * size);
}

/* Also the kernel of `linear`, whose b is transposed and which may have a bias. */
neap_status cpu_matmul_kernel(kernel_call *call) {
    const neap_layout *a = call->inputs[0], *output = call->outputs[0];
    const bool is_linear = call->id == KERNEL_LINEAR;
    const neap_layout b = is_linear ? layout_transposed(call->inputs[1], 0, 1) : *call->inputs[1];
    const neap_layout *bias = is_linear ? call->inputs[2] : nullptr;
    if (a->numel == 0) {
        if (bias)
            cpu_copy(call, output, bias);
        else
            cpu_fill(call, output, neap_integer(0));
        return NEAP_OK;
    }

    matmul_job job;
    job.loops = cpu_loops(output->dtype)->gemm;
    job.part_depth = 0;
    job.dtype = dtype_widened(output->dtype);
    job.workspace_bytes = workspace_stride(job.loops->workspace_bytes);
    find_matrices(&job, a, &b, output);
    if (!bias)
        cut_into_parts(&job);
    job.epilogue = job.part_depth ? nullptr : call->attached;
    const int64_t batches = grid_cells(&job.batches);
    const double work =
        (double)output->numel * (double)job.a.cols / (works_by_lines(&job) ? 1 : MULTIPLY_ADDS_PER_WORK);
    const int threads = (int)fmax(1, fmin(work / TASK_WORK, call->threads));
    const int64_t tasks = batches % threads == 0 || batches >= (int64_t)4 * threads ? 1 : threads;
    if (works_by_lines(&job))
        cut_into_lines(&job, tasks);
    else
        cut_into_blocks(&job, tasks);
    job.balancer = (tasks > 1 || call->pacer) && batches == 1 && !works_by_lines(&job) && balances_rows(&job)
                       ? call
                       : nullptr;
    const int64_t paced_tasks =
        threads * (int64_t)fmin(ceil(work / (double)(batches * threads) / PACED_BLOCK_WORK), 1 << 12);
    if (job.balancer)
        job.block_rows = job.a.rows;
    else if (call->pacer && paced_tasks > threads)
        (works_by_lines(&job) ? cut_into_lines : cut_into_blocks)(&job, paced_tasks);
    job.blocks_down = ceil_div(job.a.rows, job.block_rows);
    job.blocks_across = ceil_div(job.b.cols, job.block_cols);

    char *result = cpu_result(call, output);
    job.c = job.part_depth ? cpu_scratch(call, batches * output->numel, dtype_size(job.dtype)) : result;
    job.bias = bias ? cpu_dense(call, bias, job.dtype) : nullptr;
    job.workspace = cpu_scratch(call, threads, job.workspace_bytes);
    if (!result || !job.c || (bias && !job.bias) || !job.workspace)
        return NEAP_NO_MEMORY;
    const int64_t blocks = batches * job.blocks_down * job.blocks_across;
    call->threads = threads;
    cpu_parallel(call, blocks, (int64_t)fmin(work / (double)blocks + 1, 0x1p62), multiply_blocks, &job);
    if (job.part_depth)
        cpu_parallel(call, output->numel, batches, add_parts,
                     &(parts_job){job.dtype, {job.c, batches, output->numel, output->numel}, result});
    cpu_commit(call, output, result);
    if (job.part_depth && call->attached)
        cpu_fused_all(call, call->attached);
    return NEAP_OK;
}
