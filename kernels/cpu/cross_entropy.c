/* Cross entropy, and its gradient. */
#include "kernels/cpu/rows.h"

typedef struct score_job {
    neap_dtype dtype;
    int64_t cols;
    const char *grads;
    const int64_t *labels;
} score_job;

static neap_status run_on_rows(kernel_call *call, score_job *job, int64_t element_work, row_loop loop) {
    const neap_layout *input = call->inputs[0];
    job->cols = input->shape[1];
    row_pass pass;
    if (!plan_rows(call, input, nullptr, job->dtype,
                   (row_shape){input->shape[0], job->cols, job->grads ? job->cols : 1}, &pass))
        return NEAP_NO_MEMORY;
    pass_all_rows(call, &pass, element_work * job->cols + 128, loop, job);
    return NEAP_OK;
}

static void score_rows(const void *shared, const row_batch *batch) {
    const score_job *job = shared;
    cpu_loops(job->dtype)
        ->normalize->cross_entropy(&(panel){batch->input, batch->rows, job->cols, job->cols},
                                   job->labels + batch->first, batch->result);
}

neap_status cpu_cross_entropy_kernel(kernel_call *call) {
    neap_layout labels;
    neap_status status = cpu_checked_index(call, call->inputs[1], call->inputs[0]->shape[1], &labels);
    if (status) {
        call->fault.kind = FAULT_LABEL;
        return status;
    }
    score_job job = {.dtype = dtype_widened(call->outputs[0]->dtype),
                     .labels = cpu_dense(call, &labels, NEAP_INT64)};
    return job.labels ? run_on_rows(call, &job, 4, score_rows) : NEAP_NO_MEMORY;
}

static void differentiate_scores(const void *shared, const row_batch *batch) {
    const score_job *job = shared;
    cpu_loops(job->dtype)
        ->normalize->cross_entropy_grad(&(panel){batch->input, batch->rows, job->cols, job->cols},
                                        job->labels + batch->first,
                                        job->grads + batch->first * dtype_size(job->dtype), batch->result);
}

neap_status cpu_cross_entropy_grad_kernel(kernel_call *call) {
    score_job job = {.dtype = dtype_widened(call->outputs[0]->dtype),
                     .labels = cpu_dense(call, call->inputs[1], NEAP_INT64)};
    job.grads = cpu_dense(call, call->inputs[2], job.dtype);
    return job.labels && job.grads ? run_on_rows(call, &job, 5, differentiate_scores) : NEAP_NO_MEMORY;
}
