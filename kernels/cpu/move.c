/* Kernels that only move elements: each is a copy between suitable views. */
#include "kernels/calls.h"
#include "kernels/cpu/cpu.h"

neap_status cpu_copy_kernel(kernel_call *call) {
    cpu_copy(call, call->outputs[0], copied_input(call));
    return NEAP_OK;
}

neap_status cpu_flip_kernel(kernel_call *call) {
    const neap_layout backwards = flipped_input(call);
    cpu_copy(call, call->outputs[0], &backwards);
    return NEAP_OK;
}

neap_status cpu_unslice_kernel(kernel_call *call) {
    const neap_layout part = unsliced_part(call);
    cpu_fill(call, call->outputs[0], neap_integer(0));
    cpu_copy(call, &part, call->inputs[0]);
    return NEAP_OK;
}

typedef struct triangle_job {
    const neap_layout *output;
    const char *input;
    int64_t diagonal;
    bool lower;
} triangle_job;

static void keep_triangle(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const triangle_job *job = shared;
    const neap_layout *output = job->output;
    const int64_t rows = output->shape[output->rank - 2], cols = output->shape[output->rank - 1];
    const int64_t size = dtype_size(output->dtype), diagonal = max_i64(-rows, min_i64(job->diagonal, cols));
    for (int64_t line = first; line < end; line++) {
        int64_t edge = max_i64(0, min_i64(line % rows + diagonal + job->lower, cols)) * size;
        int64_t rest = cols * size - edge, start = line * cols * size;
        int64_t kept = job->lower ? start : start + edge, cleared = job->lower ? start + edge : start;
        memcpy((char *)output->data + kept, job->input + kept, job->lower ? edge : rest);
        memset((char *)output->data + cleared, 0, job->lower ? rest : edge);
    }
}

neap_status cpu_triangle_kernel(kernel_call *call) {
    const neap_layout *output = call->outputs[0];
    triangle_job job = {output, cpu_dense(call, call->inputs[0], output->dtype), call->attrs->diagonal,
                        call->id == KERNEL_TRIL};
    if (!job.input)
        return NEAP_NO_MEMORY;
    const int64_t cols = output->shape[output->rank - 1];
    cpu_parallel(call, output->numel / cols, cols + 64, keep_triangle, &job);
    return NEAP_OK;
}
