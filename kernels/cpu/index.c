/* Kernels that read through an index, or find one. */
#include "kernels/cpu/index.h"

#include <stdatomic.h>

#include "kernels/calls.h"
#include "kernels/cpu/walk.h"

typedef struct check_job {
    const int64_t *values;
    int64_t limit;
    atomic_bool failed;
} check_job;

/* An index is valid if neither difference is negative. With no branch, the loop vectorizes. */
static void check_values(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    check_job *job = shared;
    uint64_t signs = 0;
    for (int64_t i = first; i < end; i++)
        signs |= ((uint64_t)job->values[i] - 1) | ((uint64_t)job->limit - (uint64_t)job->values[i]);
    if (signs >> 63)
        job->failed = true;
}

neap_status cpu_checked_index(kernel_call *call, const neap_layout *index, int64_t limit, neap_layout *out) {
    /* An expanded index is checked and converted without its repeats. */
    neap_layout distinct = *index;
    for (int d = 0; d < index->rank; d++)
        if (index->strides[d] == 0)
            distinct.shape[d] = min_i64(index->shape[d], 1);
    layout_refresh(&distinct);
    const int64_t *values = cpu_dense(call, &distinct, NEAP_INT64);
    if (!values)
        return NEAP_NO_MEMORY;
    check_job job = {values, limit, false};
    cpu_parallel(call, distinct.numel, 2, check_values, &job);
    for (int64_t i = 0; job.failed && i < distinct.numel; i++)
        if ((uint64_t)values[i] - 1 >= (uint64_t)limit) {
            neap_layout numbered = dense_layout(index, NEAP_INT64, nullptr);
            memcpy(numbered.shape, distinct.shape, sizeof numbered.shape);
            numbered.contiguous = false;
            call->fault = (kernel_fault){.kind = FAULT_INDEX,
                                         .position = layout_offset(&numbered, i),
                                         .value = values[i],
                                         .limit = limit};
            return NEAP_INVALID;
        }
    *out = dense_layout(&distinct, NEAP_INT64, values);
    for (int d = 0; d < index->rank; d++) {
        out->shape[d] = index->shape[d];
        out->strides[d] = index->strides[d] == 0 ? 0 : out->strides[d];
    }
    layout_refresh(out);
    return NEAP_OK;
}

void plan_lines(index_job *job, int dim) {
    const neap_layout *operands = job->operands;
    job->indexed_stride = operands[INDEXED].rank > 0 ? operands[INDEXED].strides[dim] : 0;
    grid_start(&job->lines, 3);
    for (int d = 0; d < operands[INDEX].rank; d++)
        grid_add(&job->lines, &(grid_axis){operands[INDEX].shape[d],
                                           {d == dim ? 0 : operands[INDEXED].strides[d],
                                            operands[INDEX].strides[d], operands[LISTED].strides[d]}});
    job->line = grid_take(&job->lines, job->lines.rank - 1);
}

INLINE void gather_line(int64_t size, const index_job *job, const walker *w, int64_t count) {
    const char *from = (const char *)job->operands[INDEXED].data + w->offsets[INDEXED] * size;
    const int64_t *index = (const int64_t *)job->operands[INDEX].data + w->offsets[INDEX];
    char *to = (char *)job->operands[LISTED].data + w->offsets[LISTED] * size;
    const int64_t from_step = job->line.strides[INDEXED], index_step = job->line.strides[INDEX];
    const int64_t stride = job->indexed_stride;
    if (index_step == 0 && from_step == 1 && count > 4)
        memcpy(to, from + (index[0] - 1) * stride * size, count * size);
    else
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * size, from + (i * from_step + (index[i * index_step] - 1) * stride) * size, size);
}

static void gather_lines(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const index_job *job = shared;
    const grid *g = &job->lines;
    for (walker w = walk_from(g, first); first < end; first++, walk_on(g, &w))
        WITH_CONSTANT_SIZE(dtype_size(job->operands[LISTED].dtype), gather_line, job, &w,
                           min_i64(job->piece, job->line.size - w.index[g->rank - 1] * job->piece));
}

/* `job` holds the checked index, in the output's shape. */
static void gather(kernel_call *call, index_job *job) {
    if (call->outputs[0]->numel == 0)
        return;
    job->operands[INDEXED] = *call->inputs[0];
    job->operands[LISTED] = *call->outputs[0];
    plan_lines(job, call->attrs->along.dim);
    job->piece = min_i64(job->line.size, 4096);
    grid_add_blocks(&job->lines, &job->line, job->piece);
    cpu_parallel(call, grid_cells(&job->lines), job->piece * (job->line.strides[INDEX] ? 6 : 2) + 64,
                 gather_lines, job);
}

neap_status check_index_input(kernel_call *call, index_job *job) {
    const int64_t limit = layout_split(call->inputs[0], call->attrs->along.dim).size;
    return cpu_checked_index(call, call->inputs[1], limit, &job->operands[INDEX]);
}

neap_status cpu_gather_kernel(kernel_call *call) {
    index_job job;
    neap_status status = check_index_input(call, &job);
    if (!status)
        gather(call, &job);
    return status;
}

/* A gather whose index is the same along every other dimension. */
neap_status cpu_index_select_kernel(kernel_call *call) {
    index_job job;
    neap_status status = check_index_input(call, &job);
    if (status)
        return status;
    job.operands[INDEX] = spread_index(&job.operands[INDEX], call->outputs[0], call->attrs->along.dim);
    gather(call, &job);
    return NEAP_OK;
}

/* The input is a bool tensor, and the output has a row for each true element. Every element is written to the
 * next free row, which only a true one keeps: a branch would be mispredicted half of the time. */
neap_status cpu_nonzero_kernel(kernel_call *call) {
    const neap_layout *input = call->inputs[0], *output = call->outputs[0];
    const uint8_t *flags = cpu_dense(call, input, NEAP_BOOL);
    if (!flags)
        return NEAP_NO_MEMORY;
    const int rank = input->rank;
    const int64_t cols = input->shape[rank - 1];
    int64_t *next = output->data, *end = next + output->numel, index[NEAP_MAX_RANK] = {};
    for (int64_t start = 0; start < input->numel; start += cols) {
        int64_t *row = next;
        for (int64_t c = 0; c < cols && next < end; c++) {
            next[rank - 1] = c + 1;
            next += (int64_t)(flags[start + c] != 0) * rank;
        }
        for (; row < next && rank > 1; row += rank)
            for (int d = 0; d < rank - 1; d++)
                row[d] = index[d] + 1;
        for (int d = rank - 2; d >= 0 && ++index[d] == input->shape[d]; d--)
            index[d] = 0;
    }
    /* Only a count that is too high leaves rows. */
    memset(next, 0, (end - next) * sizeof *next);
    return NEAP_OK;
}
