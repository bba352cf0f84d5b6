/* Runs an elementwise loop over operands of any dtypes and strides.
 *
 * The loops know only contiguous elements of one type. So the work is cut into tiles, and an operand that is
 * strided, broadcast or of another dtype passes through a small buffer that stays in the L1 cache. */
#include <stdlib.h>

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/walk.h"

enum {
    BUFFER_BYTES = 4096,
    ALL_BUFFER_BYTES = MAP_MAX_OPERANDS * BUFFER_BYTES,
    UNBUFFERED_TILE = 8192, /* elements */
    TRANSPOSED_TILE_ROWS = 16,
    SURELY_SHORT = 256,
    LONG_ROW = 32 /* shorter rows are not worth a call each, and are joined in the buffers */
};

/* A transposed input may be turned into the output, whose cache lines then arrive along with its own. */
typedef enum access { IN_PLACE, BUFFERED, CONSTANT, THROUGH_OUTPUT } access;

typedef struct map_job {
    const map_pass *pass;
    grid tiles;
    grid_axis rows, cols;
    int64_t tile_rows, tile_cols;
    int64_t buffer_bytes; /* for each operand */
    bool joins_rows;
    access access[MAP_MAX_OPERANDS];
} map_job;

/* Without a division, which would show in the time of a small op. */
static int64_t elements_in(int64_t bytes, neap_dtype dtype) {
    return bytes >> __builtin_ctzll(dtype_size(dtype));
}

static void load_constant(const map_pass *pass, tile from, void *vector) {
    const convert_loops *convert = cpu_own_loops(pass->dtype)->convert;
    from.rows = from.cols = 1;
    if (from.dtype != pass->dtype)
        convert->load(&from, vector, 1);
    convert->repeat(from.dtype == pass->dtype ? from.data : vector, vector,
                    elements_in(WIDEST_VECTOR, pass->dtype));
}

static bool is_plain_copy(const map_job *job) {
    return !job->pass->loop && job->pass->operands[0]->dtype == job->pass->operands[1]->dtype &&
           job->cols.strides[0] == 1 && job->cols.strides[1] == 1 && !job->joins_rows;
}

static void copy_tile(const map_job *job, const tile *from, const tile *to, void *between) {
    const convert_loops *convert = cpu_own_loops(job->pass->dtype)->convert;
    const int64_t size = dtype_size(to->dtype);
    if (is_plain_copy(job)) {
        for (int64_t r = 0; r < to->rows; r++)
            memcpy(to->data + r * to->row_stride * size, from->data + r * from->row_stride * size,
                   to->cols * size);
    } else if (job->access[1] == IN_PLACE) {
        convert->load(from, to->data, to->row_stride);
    } else if (job->access[0] == IN_PLACE && (from->rows == 1 || from->row_stride == from->cols)) {
        convert->store(to, from->data);
    } else {
        convert->load(from, between, from->cols);
        convert->store(to, between);
    }
}

static void compute_tile(const map_job *job, const tile *tiles, char *buffers) {
    const map_pass *pass = job->pass;
    const convert_loops *convert = cpu_own_loops(pass->dtype)->convert;
    const int operands = pass->inputs + pass->outputs;
    const int64_t rows = tiles[0].rows, cols = tiles[0].cols;
    map_args args;
    args.constants = pass->constants;
    int64_t row_strides[MAP_MAX_OPERANDS];
    for (int k = 0; k < operands; k++) {
        const access how = job->access[k];
        const tile *place = how == IN_PLACE         ? &tiles[k]
                            : how == THROUGH_OUTPUT ? &tiles[pass->inputs]
                                                    : nullptr;
        args.data[k] = place ? place->data : buffers + k * job->buffer_bytes;
        args.masks[k] = how == CONSTANT ? 0 : -1;
        row_strides[k] = place ? place->row_stride : how == BUFFERED ? cols : 0;
        if (how == CONSTANT)
            load_constant(pass, tiles[k], args.data[k]);
        else if (how != IN_PLACE && k < pass->inputs)
            convert->load(&tiles[k], args.data[k], row_strides[k]);
    }
    pass->loop(&args, job->joins_rows ? rows * cols : cols);
    for (int64_t r = 1; r < rows && !job->joins_rows; r++) {
        for (int k = 0; k < operands; k++)
            args.data[k] = (char *)args.data[k] + row_strides[k] * dtype_size(pass->dtype);
        pass->loop(&args, cols);
    }
    for (int k = pass->inputs; k < operands; k++)
        if (job->access[k] == BUFFERED)
            convert->store(&tiles[k], buffers + k * job->buffer_bytes);
}

static void map_tiles(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const map_job *job = shared;
    const grid *g = &job->tiles;
    alignas(WIDEST_VECTOR) char buffers[ALL_BUFFER_BYTES];
    tile tiles[MAP_MAX_OPERANDS] = {};
    for (walker w = walk_from(g, first); first < end; first++, walk_on(g, &w)) {
        int64_t rows = min_i64(job->tile_rows, job->rows.size - w.index[g->rank - 2] * job->tile_rows);
        int64_t cols = min_i64(job->tile_cols, job->cols.size - w.index[g->rank - 1] * job->tile_cols);
        for (int k = 0; k < g->operands; k++) {
            const neap_layout *operand = job->pass->operands[k];
            tiles[k] = (tile){layout_at(operand, w.offsets[k]),
                              operand->dtype,
                              rows,
                              cols,
                              job->rows.strides[k],
                              job->cols.strides[k]};
        }
        if (job->pass->loop)
            compute_tile(job, tiles, buffers);
        else
            copy_tile(job, &tiles[0], &tiles[1], buffers);
    }
}

/* The axis along which some operand is contiguous though it is not along the columns, or -1. */
static int transposed_axis(const grid *g, const grid_axis *cols) {
    for (int k = 0; k < g->operands; k++)
        for (int d = 0; d < g->rank && llabs(cols->strides[k]) > 1; d++)
            if (g->axes[d].strides[k] == 1)
                return d;
    return -1;
}

/* Returns whether any operand needs a buffer. */
static bool choose_access(map_job *job) {
    const map_pass *pass = job->pass;
    bool buffers = false;
    for (int k = 0; k < job->tiles.operands; k++) {
        const int64_t row_stride = job->rows.strides[k], col_stride = job->cols.strides[k];
        const bool rows_follow = !job->joins_rows || !pass->loop || row_stride == job->cols.size;
        if (pass->operands[k]->dtype == pass->dtype && col_stride == 1 && rows_follow)
            job->access[k] = IN_PLACE;
        else if (k < pass->inputs && col_stride == 0 && (row_stride == 0 || job->tile_rows == 1))
            job->access[k] = CONSTANT;
        else
            job->access[k] = BUFFERED;
        buffers |= job->access[k] == BUFFERED;
    }
    return pass->loop ? buffers : job->access[1] != IN_PLACE && !is_plain_copy(job);
}

/* Only a formula is sure to have read an element before it writes it. */
static void lend_output(map_job *job) {
    const map_pass *pass = job->pass;
    int borrower = -1;
    if (!pass->loop || pass->constants || job->access[pass->inputs] != IN_PLACE)
        return;
    for (int k = 0; k < pass->inputs; k++) {
        if (pass->operands[k]->data == pass->operands[pass->inputs]->data)
            return;
        borrower = job->access[k] == BUFFERED && job->rows.strides[k] == 1 ? k : borrower;
    }
    if (borrower >= 0)
        job->access[borrower] = THROUGH_OUTPUT;
}

static void choose_tiles(map_job *job, bool transposed) {
    job->buffer_bytes = transposed ? ALL_BUFFER_BYTES / job->tiles.operands & -WIDEST_VECTOR : BUFFER_BYTES;
    const int64_t capacity = elements_in(job->buffer_bytes, job->pass->dtype);
    job->joins_rows = job->cols.size < LONG_ROW;
    job->tile_cols = min_i64(job->cols.size, capacity);
    job->tile_rows = min_i64(job->rows.size, capacity / job->tile_cols);
    if (transposed) {
        const int64_t band = min_i64(job->rows.size, TRANSPOSED_TILE_ROWS);
        job->tile_cols = min_i64(job->cols.size, capacity / band & -LONG_ROW);
        job->tile_rows = min_i64(job->rows.size, capacity / job->tile_cols / band * band);
        job->joins_rows = job->tile_cols == job->cols.size;
    }
    const bool has_buffers = choose_access(job);
    if (transposed)
        lend_output(job);
    if (has_buffers || transposed)
        return;
    job->tile_cols = min_i64(job->cols.size, UNBUFFERED_TILE);
    if (job->tile_rows > 1)
        job->tile_rows = min_i64(job->rows.size, UNBUFFERED_TILE / job->tile_cols);
}

/* For one element: its formula, its bytes, of which those written count twice, and any conversions. */
static int64_t work_of(const map_pass *pass) {
    int64_t eighths = 8 * pass->work - 8;
    for (int k = 0; k < pass->inputs + pass->outputs; k++)
        if (pass->operands[k]->numel > 1)
            eighths += dtype_size(pass->operands[k]->dtype) * (k < pass->inputs ? 1 : 2) +
                       (pass->operands[k]->dtype != pass->dtype ? 6 : 0);
    return max_i64((eighths + 4) / 8, 1);
}

/* The usual small op: one call of the loop, with no planning. */
static bool map_at_once(const map_pass *pass, int64_t count) {
    alignas(WIDEST_VECTOR) char constants[MAP_MAX_OPERANDS][WIDEST_VECTOR];
    map_args args;
    args.constants = pass->constants;
    for (int k = 0; k < pass->inputs + pass->outputs; k++) {
        const neap_layout *operand = pass->operands[k];
        if (operand->numel == count && operand->contiguous && operand->dtype == pass->dtype) {
            args.data[k] = operand->data;
            args.masks[k] = -1;
        } else if (operand->numel == 1 && k < pass->inputs) {
            load_constant(pass, (tile){.data = operand->data, .dtype = operand->dtype}, constants[k]);
            args.data[k] = constants[k];
            args.masks[k] = 0;
        } else {
            return false;
        }
    }
    pass->loop(&args, count);
    return true;
}

void cpu_map(const kernel_call *call, const map_pass *pass) {
    const neap_layout *output = pass->operands[pass->inputs];
    if (output->numel == 0)
        return;
    if (pass->loop &&
        (output->numel < SURELY_SHORT || (double)output->numel * (double)work_of(pass) < PARALLEL_WORK) &&
        map_at_once(pass, output->numel))
        return;

    map_job job;
    job.pass = pass;
    memset(job.access, 0, sizeof job.access);
    grid *g = &job.tiles;
    grid_start(g, pass->inputs + pass->outputs);
    int order[NEAP_MAX_RANK];
    order_by_stride(output, order);
    for (int d = 0; d < output->rank; d++) {
        grid_axis axis = {.size = output->shape[order[d]]};
        for (int k = 0; k < g->operands; k++)
            axis.strides[k] = layout_broadcast_stride(pass->operands[k], output->rank, order[d]);
        grid_add(g, &axis);
    }
    job.cols = grid_take(g, g->rank - 1);
    const int across = transposed_axis(g, &job.cols);
    job.rows = grid_take(g, across >= 0 ? across : g->rank - 1);
    choose_tiles(&job, across >= 0 && job.rows.size >= 4);
    grid_add_blocks(g, &job.rows, job.tile_rows);
    grid_add_blocks(g, &job.cols, job.tile_cols);
    cpu_parallel(call, grid_cells(g), job.tile_rows * job.tile_cols * (work_of(pass) + (across >= 0)),
                 map_tiles, &job);
}
