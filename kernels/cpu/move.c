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
    const neap_layout *input, *output; /* `input` has contiguous rows, or is the output */
    int64_t diagonal;
    bool lower;
} triangle_job;

static void keep_triangle(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const triangle_job *job = shared;
    const neap_layout *input = job->input, *output = job->output;
    const int64_t rows = output->shape[output->rank - 2], cols = output->shape[output->rank - 1];
    const int64_t size = dtype_size(output->dtype), diagonal = max_i64(-rows, min_i64(job->diagonal, cols));
    for (int64_t line = first; line < end; line++) {
        int64_t edge = max_i64(0, min_i64(line % rows + diagonal + job->lower, cols)) * size;
        int64_t rest = cols * size - edge, start = line * cols * size;
        const int64_t kept = job->lower ? 0 : edge;
        char *to = (char *)output->data + start;
        if (input != output)
            memcpy(to + kept,
                   layout_at(input, input->contiguous ? line * cols : layout_offset(input, line * cols)) +
                       kept,
                   job->lower ? edge : rest);
        memset(to + edge - kept, 0, job->lower ? rest : edge);
    }
}

neap_status cpu_triangle_kernel(kernel_call *call) {
    const neap_layout *input = call->inputs[0], *output = call->outputs[0];
    const bool has_rows = input->strides[input->rank - 1] == 1;
    if (!has_rows)
        cpu_copy(call, output, input);
    triangle_job job = {has_rows ? input : output, output, call->attrs->diagonal, call->id == KERNEL_TRIL};
    const int64_t cols = output->shape[output->rank - 1];
    cpu_parallel(call, output->numel / cols, cols + 64, keep_triangle, &job);
    return NEAP_OK;
}
