/* A forest's predictions, a block of rows at a time. The inputs are x and the packed table. */
#include "kernels/forest.h"
#include "kernels/cpu/cpu.h"

enum { TREE_WORK = 16, COLUMN_WORK = 4 };
/* Fewer rows are scored sooner one by one. */
enum { FEWEST_IN_BLOCK = 10 };

typedef struct forest_job {
    const forest_attrs *attrs;
    const int32_t *table;
    tile x;
    float *to;
    char *workspaces;
    int64_t workspace_stride;
} forest_job;

/* Puts each used column in its first slot, where slots are `line` apart. Neighbouring columns go together. */
static void load_columns(const forest_job *job, int64_t row, int64_t rows, int64_t line, int32_t *keys) {
    const int32_t *columns = packed_columns(job->attrs, job->table);
    if (rows == 1 && job->x.dtype == NEAP_FLOAT32) {
        const int32_t *bits = (const int32_t *)job->x.data + row * job->x.row_stride;
        for (int64_t u = 0; u < job->attrs->used_columns; u++)
            keys[u] = bits[columns[u] * job->x.col_stride];
        return;
    }
    for (int64_t first = 0, end = 1; first < job->attrs->used_columns; first = end++) {
        while (end < job->attrs->used_columns && columns[end] == columns[end - 1] + 1)
            end++;
        const tile run = tile_transposed(tile_part(&job->x, row, rows, columns[first], end - first));
        cpu_loops(NEAP_FLOAT32)->convert->load(&run, keys + line * first, line);
    }
}

static void predict_blocks(void *shared, int64_t first, int64_t end, int worker) {
    const forest_job *job = shared;
    const forest_attrs *attrs = job->attrs;
    const forest_loops *loops = cpu_loops(NEAP_FLOAT32)->forest;
    int32_t *keys = (int32_t *)(job->workspaces + worker * job->workspace_stride);
    const int64_t end_row = min_i64(end * FOREST_BLOCK, job->x.rows);
    for (int64_t row = first * FOREST_BLOCK, rows; row < end_row; row += rows) {
        float *scores = job->to + row * attrs->outputs;
        rows = end_row - row < FEWEST_IN_BLOCK ? 1 : min_i64(end_row - row, FOREST_BLOCK);
        load_columns(job, row, rows, rows == 1 ? 1 : FOREST_BLOCK, keys);
        if (rows == 1)
            loops->score_row(attrs, job->table, keys, scores);
        else
            loops->score_block(attrs, job->table, keys, rows, scores);
        for (int64_t r = 0; r < rows && attrs->link != LINK_NONE; r++)
            apply_link(attrs->link, scores + r * attrs->outputs, attrs->outputs);
    }
}

neap_status cpu_forest_kernel(kernel_call *call) {
    const neap_layout *x = call->inputs[0];
    const forest_attrs *attrs = &call->attrs->forest;
    const int last = x->rank - 1;
    forest_job job = {
        .attrs = attrs,
        .table = call->inputs[1]->data,
        .x = {x->data, x->dtype, last ? x->shape[0] : 1, x->shape[last], x->strides[0], x->strides[last]},
        .to = call->outputs[0]->data};
    const int64_t blocks = ceil_div(job.x.rows, FOREST_BLOCK), workers = blocks == 1 ? 1 : call->threads,
                  line = job.x.rows < FEWEST_IN_BLOCK ? 1 : FOREST_BLOCK,
                  bytes = 2 * line * attrs->used_columns * (int64_t)sizeof(int32_t);
    job.workspace_stride = workers == 1 ? bytes : workspace_stride(bytes);
    job.workspaces = cpu_scratch(call, workers, job.workspace_stride);
    if (!job.workspaces)
        return NEAP_NO_MEMORY;
    const int64_t row_work =
        TREE_WORK * ((int64_t)attrs->trees + attrs->outputs) + COLUMN_WORK * (int64_t)attrs->used_columns;
    cpu_parallel(call, blocks, FOREST_BLOCK * row_work, predict_blocks, &job);
    return NEAP_OK;
}
