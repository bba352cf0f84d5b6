/* Cross entropy, and its gradient. */
#include "kernels/cpu/cpu.h"

typedef struct rows_job {
    neap_dtype dtype;
    int64_t cols;
    const char *input;
    char *output;
    const char *grads;
    const int64_t *labels;
} rows_job;

static panel rows_of(const rows_job *job, int64_t first, int64_t end) {
    return (panel){job->input + first * job->cols * dtype_size(job->dtype), end - first, job->cols,
                   job->cols};
}

static neap_status run_on_rows(kernel_call *call, rows_job *job, int64_t element_work, kernel_task task) {
    const neap_layout *input = call->inputs[0];
    job->cols = input->shape[input->rank - 1];
    job->input = cpu_dense(call, input, job->dtype);
    job->output = cpu_result(call, call->outputs[0]);
    if (!job->input || !job->output)
        return NEAP_NO_MEMORY;
    cpu_parallel(call, input->numel / job->cols, element_work * job->cols + 128, task, job);
    cpu_commit(call, call->outputs[0], job->output);
    return NEAP_OK;
}

static void score_rows(void *shared, int64_t first, int64_t end, int worker UNUSED) {
    const rows_job *job = shared;
    panel rows = rows_of(job, first, end);
    cpu_loops(job->dtype)
        ->normalize->cross_entropy(&rows, job->labels + first, job->output + first * dtype_size(job->dtype));
}

neap_status cpu_cross_entropy_kernel(kernel_call *call) {
    neap_layout labels;
    neap_status status = cpu_checked_index(call, call->inputs[1], call->inputs[0]->shape[1], &labels);
    if (status) {
        call->fault.kind = FAULT_LABEL;
        return status;
    }
    rows_job job = {.dtype = dtype_widened(call->outputs[0]->dtype),
                    .labels = cpu_dense(call, &labels, NEAP_INT64)};
    return job.labels ? run_on_rows(call, &job, 4, score_rows) : NEAP_NO_MEMORY;
}

static void differentiate_scores(void *shared, int64_t first, int64_t end, int worker UNUSED) {
    const rows_job *job = shared;
    const int64_t size = dtype_size(job->dtype);
    panel rows = rows_of(job, first, end);
    cpu_loops(job->dtype)
        ->normalize->cross_entropy_grad(&rows, job->labels + first, job->grads + first * size,
                                        job->output + first * job->cols * size);
}

neap_status cpu_cross_entropy_grad_kernel(kernel_call *call) {
    rows_job job = {.dtype = dtype_widened(call->outputs[0]->dtype),
                    .labels = cpu_dense(call, call->inputs[1], NEAP_INT64)};
    job.grads = cpu_dense(call, call->inputs[2], job.dtype);
    return job.labels && job.grads ? run_on_rows(call, &job, 5, differentiate_scores) : NEAP_NO_MEMORY;
}
