/* Sum, mean, product, minimum and maximum over any dimensions.
 *
 * A pass shortens one reduced dimension by folding fixed chunks of it, and passes repeat until each is down
 * to one element. Chunks depend on the layout alone, so the thread count never changes a result, and the
 * rounding error grows with the number of passes instead of with the length. */
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/walk.h"

enum {
    BUFFER_BYTES = 16384,
    ROW_CHUNK = 8192,   /* elements of a contiguous run that fold to one */
    COLUMN_CHUNK = 128, /* rows that fold to one */
    COLUMN_TILE = 4096, /* columns whose results stay in the L1 cache */
    BUFFERED_COLUMN_TILE = 128
};

enum { SOURCE, RESULT };

/* What is left to reduce, with its dimensions in memory order. */
typedef struct pending {
    neap_layout layout;
    unsigned dims;
} pending;

typedef struct reduce_job {
    const neap_layout *source;
    neap_layout result;
    fold_kind kind;
    grid tiles;
    grid_axis rows, cols;
    int64_t tile_rows, tile_cols;
    bool along_rows, buffered;
    const kernel_call *producer; /* of the source's tiles, in the first pass */
    char *produced;              /* a tile for each thread */
} reduce_job;

static int64_t tile_bytes(const reduce_job *job) {
    return round_up(job->tile_rows * job->tile_cols * dtype_size(job->result.dtype), WIDEST_VECTOR);
}

static panel produce(const reduce_job *job, int64_t offset, int64_t rows, int64_t cols, int worker) {
    const int64_t width = job->producer->outputs[0]->shape[1];
    char *own = job->produced + worker * tile_bytes(job);
    cpu_fused_box(job->producer, (matrix_box){offset / width, rows, offset % width, cols}, own);
    return (panel){own, rows, cols, cols};
}

static void fold_tiles(void *shared, int64_t first, int64_t end, int worker) {
    const reduce_job *job = shared;
    const simd_loops *loops = cpu_loops(job->result.dtype);
    const grid *g = &job->tiles;
    alignas(WIDEST_VECTOR) char buffer[BUFFER_BYTES];
    for (walker w = walk_from(g, first); first < end; first++, walk_on(g, &w)) {
        tile from = {job->producer ? nullptr : layout_at(job->source, w.offsets[SOURCE]),
                     job->source->dtype,
                     min_i64(job->tile_rows, job->rows.size - w.index[g->rank - 2] * job->tile_rows),
                     min_i64(job->tile_cols, job->cols.size - w.index[g->rank - 1] * job->tile_cols),
                     job->rows.strides[SOURCE],
                     job->cols.strides[SOURCE]};
        panel elements = {from.data, from.rows, from.cols, from.row_stride};
        if (job->producer) {
            elements = produce(job, w.offsets[SOURCE], from.rows, from.cols, worker);
        } else if (job->buffered) {
            loops->convert->load(&from, buffer, from.cols);
            elements = (panel){buffer, from.rows, from.cols, from.cols};
        }
        void *to = layout_at(&job->result, w.offsets[RESULT]);
        if (job->along_rows)
            loops->fold->rows[job->kind](&elements, to, job->rows.strides[RESULT]);
        else
            loops->fold->columns[job->kind](&elements, to);
    }
}

/* Sorts the dimensions, drops those of size 1 and merges neighbours that are alike. `output` becomes a view
 * of the same elements with matching dimensions. */
static pending simplify(const neap_layout *input, unsigned dims, neap_layout *output) {
    int64_t kept_strides[NEAP_MAX_RANK], stride = 1;
    for (int d = input->rank - 1; d >= 0; d--) {
        kept_strides[d] = dims >> d & 1 ? 0 : stride;
        stride *= dims >> d & 1 ? 1 : input->shape[d];
    }
    int order[NEAP_MAX_RANK];
    order_by_stride(input, order);
    grid g;
    grid_start(&g, 2);
    for (int d = 0; d < input->rank; d++)
        grid_add(&g,
                 &(grid_axis){input->shape[order[d]], {input->strides[order[d]], kept_strides[order[d]]}});
    pending left = {*input, 0};
    left.layout.rank = output->rank = g.rank;
    for (int d = 0; d < g.rank; d++) {
        const bool reduced = g.axes[d].strides[RESULT] == 0;
        left.dims |= (unsigned)reduced << d;
        left.layout.shape[d] = g.axes[d].size;
        left.layout.strides[d] = g.axes[d].strides[SOURCE];
        output->shape[d] = reduced ? 1 : g.axes[d].size;
        output->strides[d] = g.axes[d].strides[RESULT];
    }
    layout_refresh(&left.layout);
    layout_refresh(output);
    return left;
}

/* Chooses the tile, and returns how many elements of `dim` fold to one. */
static int64_t choose_tiles(reduce_job *job, int dim, int last) {
    const neap_layout *source = job->source;
    const int64_t capacity = BUFFER_BYTES / dtype_size(job->result.dtype);
    job->along_rows = dim == last;
    job->buffered = source->dtype != job->result.dtype || source->strides[last] != 1;
    if (job->along_rows) {
        job->tile_cols = min_i64(source->shape[last], job->buffered ? capacity : ROW_CHUNK);
        job->tile_rows = job->buffered ? capacity / job->tile_cols : round_up(ROW_CHUNK / job->tile_cols, 4);
        return job->tile_cols;
    }
    job->tile_cols = min_i64(source->shape[last], job->buffered ? BUFFERED_COLUMN_TILE : COLUMN_TILE);
    job->tile_rows = min_i64(source->shape[dim], COLUMN_CHUNK);
    if (job->buffered)
        job->tile_rows = min_i64(job->tile_rows, capacity / job->tile_cols);
    return job->tile_rows;
}

static grid_axis axis_of(const reduce_job *job, int dim) {
    if (dim < 0)
        return (grid_axis){.size = 1};
    return (grid_axis){job->source->shape[dim], {job->source->strides[dim], job->result.strides[dim]}};
}

/* The last pass writes into `output` if that has its dtype and order. */
static neap_status reduce_once(kernel_call *call, fold_kind kind, pending *left, const neap_layout *output) {
    reduce_job job;
    job.source = &left->layout;
    job.kind = kind;
    job.result = left->layout;
    job.result.dtype = dtype_widened(output->dtype);
    int dim = 0;
    while (left->dims >> dim > 1)
        dim++;
    int last = left->layout.rank - 1;
    while (left->layout.shape[last] == 1)
        last--;
    const int64_t chunk = choose_tiles(&job, dim, last);
    job.result.shape[dim] = ceil_div(job.result.shape[dim], chunk);
    layout_make_contiguous(&job.result);
    if (job.result.shape[dim] == 1)
        left->dims &= ~(1U << dim);
    const bool is_output = !left->dims && output->contiguous && output->dtype == job.result.dtype;
    job.result.data =
        is_output ? output->data : cpu_scratch(call, job.result.numel, dtype_size(job.result.dtype));
    if (!job.result.data)
        return NEAP_NO_MEMORY;

    const int row_dim = job.along_rows ? last - 1 : dim;
    job.rows = axis_of(&job, row_dim);
    job.cols = axis_of(&job, last);
    job.tile_rows = min_i64(job.tile_rows, job.rows.size);
    grid_start(&job.tiles, 2);
    for (int d = 0; d < last; d++) {
        grid_axis outer = axis_of(&job, d == row_dim ? -1 : d);
        grid_add(&job.tiles, &outer);
    }
    grid_add_blocks(&job.tiles, &job.rows, job.tile_rows);
    grid_add_blocks(&job.tiles, &job.cols, job.tile_cols);
    /* A block of the reduced dimension gives one element of the result. */
    job.tiles.axes[job.tiles.rank - (job.along_rows ? 1 : 2)].strides[RESULT] = job.result.strides[dim];
    job.producer = call->attached;
    call->attached = nullptr;
    if (job.producer && !(job.produced = cpu_scratch(call, call->threads, tile_bytes(&job))))
        return NEAP_NO_MEMORY;
    cpu_parallel(call, grid_cells(&job.tiles),
                 job.tile_rows * (job.tile_cols * (1 + cpu_fused_work(job.producer)) + 16), fold_tiles, &job);
    left->layout = job.result;
    return NEAP_OK;
}

static void divide_into(kernel_call *call, const neap_layout *to, const neap_layout *sums, double count) {
    const neap_layout divisor = {.data = &count, .dtype = NEAP_FLOAT64, .contiguous = true, .numel = 1};
    cpu_map(call, &(map_pass){.loop = cpu_loops(to->dtype)->map->formulas[KERNEL_DIV],
                              .dtype = dtype_widened(to->dtype),
                              .work = 2,
                              .inputs = 2,
                              .outputs = 1,
                              .operands = {sums, &divisor, to}});
}

/* Stops at the first byte that settles it. Bytes that each equal the next are all the same. */
static bool extreme_of_flags(const uint8_t *flags, int64_t count, bool largest) {
    return largest ? flags[0] || memcmp(flags, flags + 1, count - 1) != 0 : !memchr(flags, 0, count);
}

neap_status cpu_reduce_kernel(kernel_call *call) {
    const neap_layout *input = call->inputs[0];
    neap_layout output = *call->outputs[0];
    const kernel_id id = call->id;
    if (input->numel == 0) {
        cpu_fill(call, &output, neap_real(id == KERNEL_MEAN ? __builtin_nan("") : id == KERNEL_PROD));
        return NEAP_OK;
    }
    if (input->dtype == NEAP_BOOL && output.dtype == NEAP_BOOL && output.numel == 1 && input->contiguous &&
        !call->attached && !call->pacer) {
        *(uint8_t *)output.data = extreme_of_flags(input->data, input->numel, id == KERNEL_MAX);
        return NEAP_OK;
    }
    const fold_kind kind = id == KERNEL_PROD  ? FOLD_PROD
                           : id == KERNEL_MIN ? FOLD_MIN
                           : id == KERNEL_MAX ? FOLD_MAX
                                              : FOLD_SUM;
    pending left = simplify(input, call->attrs->reduce.dims, &output);
    while (left.dims)
        if (reduce_once(call, kind, &left, &output))
            return NEAP_NO_MEMORY;
    if (id == KERNEL_MEAN)
        divide_into(call, &output, &left.layout, (double)input->numel / (double)output.numel);
    else if (left.layout.data != output.data)
        cpu_copy(call, &output, &left.layout);
    return NEAP_OK;
}
