/* The kernels that normalize a line by its own statistics: the softmaxes, cross entropy and layer norm. */
#include "kernels/cuda/plan.h"

static void normalize(cuda_job *job, const char *entry, int dim, normalize_args *args) {
    const neap_layout *input = job->call->inputs[0];
    const dim_split split = layout_split(input, dim);
    args->lines = split.outer * split.inner;
    args->size = split.size;
    args->inner = split.inner;
    args->team = split.inner == 1 && split.size % vector_length(input->dtype) == 0
                     ? team_in_vectors(split.size, input->dtype)
                     : team_for(split.inner, split.size, split.inner > 1);
    args->input = cuda_dense(job, input, input->dtype).data;
    args->output = job->call->outputs[0]->data;
    cuda_launch_blocks(job, (program){"normalize", .dtypes = {input->dtype}}, entry,
                       team_blocks(args->team, args->lines), args);
}

void cuda_softmax_kernel(cuda_job *job) {
    normalize(job, "softmax", job->call->attrs->along.dim,
              &(normalize_args){.logarithm = job->call->id == KERNEL_LOG_SOFTMAX});
}

void cuda_cross_entropy_kernel(cuda_job *job) {
    normalize_args args = {.labels = cuda_dense(job, job->call->inputs[1], NEAP_INT64).data};
    args.faults = cuda_watch(job, FAULT_LABEL);
    normalize(job, "cross_entropy", 1, &args);
}

void cuda_cross_entropy_grad_kernel(cuda_job *job) {
    const neap_layout *const *inputs = job->call->inputs;
    normalize_args args = {.labels = cuda_dense(job, inputs[1], NEAP_INT64).data};
    args.grad = cuda_dense(job, inputs[2], dtype_widened(inputs[0]->dtype)).data;
    normalize(job, "cross_entropy_grad", 1, &args);
}

void cuda_layer_norm_kernel(cuda_job *job) {
    const neap_layout *const *inputs = job->call->inputs;
    const neap_dtype dtype = dtype_widened(inputs[0]->dtype);
    normalize_args args = {.eps = job->call->attrs->norm.eps};
    args.weight = inputs[1] ? cuda_dense(job, inputs[1], dtype).data : NULL;
    args.bias = inputs[2] ? cuda_dense(job, inputs[2], dtype).data : NULL;
    normalize(job, "layer_norm", inputs[0]->rank - 1, &args);
}
