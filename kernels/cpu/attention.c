/* Attention: finds each head's matrices. A task is a block of queries, or for the gradient a whole head, so
 * that no two threads add to one key. */
#include "kernels/cpu/cpu.h"

enum { QUERY, KEY, VALUE, MASK, OUTPUT, TERMS, GRAD, INPUTS };

typedef struct attention_job {
    const attention_loops *loops;
    neap_dtype dtype;
    neap_layout inputs[INPUTS]; /* one that is absent has a rank of 0 */
    attention_head first;
    int64_t blocks; /* in a head */
    char *workspace;
    int64_t workspace_bytes;
} attention_job;

static tile matrix_of(const neap_layout *layout, int64_t head) {
    const int last = layout->rank - 1;
    if (last < 0)
        return (tile){};
    const int64_t rows = layout->shape[last - 1], cols = layout->shape[last];
    int64_t offset = 0;
    for (int d = last - 2; d >= 0; head /= layout->shape[d--])
        offset += head % layout->shape[d] * layout->strides[d];
    return (tile){layout_at(layout, offset), layout->dtype,        rows, cols,
                  layout->strides[last - 1], layout->strides[last]};
}

static attention_head head_of(const attention_job *job, int64_t number) {
    attention_head head = job->first;
    head.q = matrix_of(&job->inputs[QUERY], number);
    head.k.all = matrix_of(&job->inputs[KEY], number);
    head.v.all = matrix_of(&job->inputs[VALUE], number);
    head.mask = matrix_of(&job->inputs[MASK], number);
    head.output = matrix_of(&job->inputs[OUTPUT], number);
    head.grad = matrix_of(&job->inputs[GRAD], number);
    const int64_t skipped = number * dtype_size(job->dtype);
    const int64_t sizes[] = {head.q.rows * (head.grad.data ? head.q.cols : head.v.all.cols),
                             head.k.all.rows * head.k.all.cols, head.v.all.rows * head.v.all.cols};
    for (int i = 0; i < 3 && head.results[i]; i++)
        head.results[i] += skipped * sizes[i];
    head.terms += skipped * SOFTMAX_TERMS * head.q.rows;
    return head;
}

/* A head's rows lie far apart among those of other heads, where no prefetcher finds them. */
INLINE void fetch_rows(const tile *matrix) {
    const int64_t size = dtype_size(matrix->dtype);
    for (int64_t r = 0; matrix->col_stride == 1 && r < min_i64(matrix->rows, KEY_BLOCK); r++)
        for (int64_t byte = 0; byte < matrix->cols * size; byte += CACHE_LINE)
            __builtin_prefetch(matrix->data + r * matrix->row_stride * size + byte, 0, 2);
}

INLINE void fetch_head(const attention_head *head) {
    const tile *matrices[] = {&head->q, &head->k.all, &head->v.all, &head->grad, &head->output};
    for (int i = 0; i < 5; i++)
        fetch_rows(matrices[i]);
}

static void attend_blocks(void *shared, int64_t first, int64_t end, int worker) {
    const attention_job *job = shared;
    for (int64_t i = first; i < end; i++) {
        const attention_head head = head_of(job, i / job->blocks);
        if (i % job->blocks == 0)
            fetch_head(&head);
        job->loops->attend(&head, i % job->blocks * QUERY_BLOCK,
                           job->workspace + worker * job->workspace_bytes);
    }
}

static void differentiate_heads(void *shared, int64_t first, int64_t end, int worker) {
    const attention_job *job = shared;
    for (int64_t i = first; i < end; i++) {
        const attention_head head = head_of(job, i);
        fetch_head(&head);
        job->loops->attend_backward(&head, job->workspace + worker * job->workspace_bytes);
    }
}

static const int64_t *add_table(int64_t **room, int64_t count, int64_t stride) {
    *room += count;
    return multiples(*room - count, count, stride).offsets;
}

static bool make_tables(kernel_call *call, attention_head *head) {
    int64_t *room =
        cpu_scratch(call, 3 * KEY_BLOCK + QUERY_BLOCK + head->k.all.cols + head->v.all.cols, sizeof *room);
    if (!room)
        return false;
    for (int i = 0; i < 2; i++) {
        keyed_matrix *own = i == 0 ? &head->k : &head->v;
        own->row_offsets = add_table(&room, min_i64(KEY_BLOCK, own->all.rows), own->all.row_stride);
        own->col_offsets = add_table(&room, own->all.cols, own->all.col_stride);
    }
    head->strip_offsets = add_table(&room, KEY_BLOCK, QUERY_BLOCK);
    head->lane_offsets = add_table(&room, QUERY_BLOCK, 1);
    return true;
}

/* Also the kernel of the gradient. */
neap_status cpu_attention_kernel(kernel_call *call) {
    const bool is_backward = call->id == KERNEL_ATTENTION_GRAD;
    const int results = is_backward ? 3 : 1;
    attention_job job = {.dtype = dtype_widened(call->inputs[QUERY]->dtype),
                         .first.attrs = call->attrs->attention};
    job.loops = cpu_loops(job.dtype)->attention;
    for (int i = 0; i < call->input_count; i++) {
        const neap_layout *given = call->inputs[i];
        if (given && (i == KEY || i == VALUE) && given->dtype != job.dtype)
            job.inputs[i] = dense_layout(given, job.dtype, cpu_dense(call, given, job.dtype));
        else if (given)
            job.inputs[i] = *given;
        if (given && !job.inputs[i].data)
            return NEAP_NO_MEMORY;
    }
    for (int i = 0; i < results; i++)
        if (!(job.first.results[i] = cpu_result(call, call->outputs[i])))
            return NEAP_NO_MEMORY;
    job.first.terms = (is_backward ? call->inputs[TERMS] : call->outputs[1])->data;
    job.first = head_of(&job, 0);
    const attention_head *head = &job.first;
    const int64_t heads = layout_span(&job.inputs[QUERY], 0, job.inputs[QUERY].rank - 2);
    const int64_t block_work =
        head->k.all.rows * QUERY_BLOCK * ((head->q.cols + head->v.all.cols) / MULTIPLY_ADDS_PER_WORK + 4);
    job.blocks = ceil_div(head->q.rows, QUERY_BLOCK);
    job.workspace_bytes = workspace_stride(job.loops->workspace_bytes(head, is_backward));
    if (!(job.workspace = cpu_scratch(call, call->threads, job.workspace_bytes)) ||
        !make_tables(call, &job.first))
        return NEAP_NO_MEMORY;
    if (is_backward)
        cpu_parallel(call, heads, 3 * job.blocks * block_work, differentiate_heads, &job);
    else
        cpu_parallel(call, heads * job.blocks, block_work, attend_blocks, &job);
    for (int i = 0; i < results; i++)
        cpu_commit(call, call->outputs[i], head->results[i]);
    return NEAP_OK;
}
