/* The kernels of kernels/bins.h. */
#include "kernels/bins.h"
#include "kernels/cuda/plan.h"

/* A block's sums in shared memory are worth adding up at its end only after many rows. */
enum { SHARED_TILE_ROWS = 8192, LEAST_SHARED_COLUMNS = 2, DIRECT_TILE_ROWS = 256, DIRECT_TILE_COLUMNS = 32 };

static const program code = {.file = "bins"};

static const void *optional_input(const kernel_call *call, int input) {
    return input < call->input_count && call->inputs[input] ? call->inputs[input]->data : nullptr;
}

void cuda_bin_kernel(cuda_job *job) {
    const neap_layout *x = job->call->inputs[0];
    const bin_args args = {last_matrix(x, 0), job->call->inputs[1]->data, job->call->outputs[0]->data,
                           x->shape[0], x->shape[1]};
    cuda_launch(job, code, "bin_values", x->numel, &args);
}

void cuda_bundle_kernel(cuda_job *job) {
    const neap_layout *const *inputs = job->call->inputs, *output = job->call->outputs[0];
    const bundle_args args = {inputs[0]->data,  inputs[1]->data,      inputs[2]->data, output->data,
                              output->shape[0], inputs[2]->numel - 1, output->shape[1]};
    cuda_launch(job, code, "bundle", args.rows * args.bundles, &args);
}

void cuda_terms_kernel(cuda_job *job) {
    const kernel_call *call = job->call;
    const terms_args args = {
        call->inputs[0]->data,  call->inputs[1]->data,
        call->outputs[0]->data, call->outputs[1]->numel > 0 ? call->outputs[1]->data : nullptr,
        call->inputs[0]->numel, call->attrs->terms};
    cuda_launch(job, code, "make_terms", args.rows, &args);
}

void cuda_route_kernel(cuda_job *job) {
    const kernel_call *call = job->call;
    const route_args args = {
        optional_input(call, 0),       call->inputs[1]->data,
        node_zero_of(call->inputs[2]), call->input_count > 3 ? node_zero_of(call->inputs[3]) : nullptr,
        optional_input(call, 4),       call->outputs[0]->data,
        call->outputs[0]->numel};
    cuda_launch(job, code, "route", args.rows, &args);
}

void cuda_histogram_kernel(cuda_job *job) {
    const kernel_call *call = job->call;
    const neap_layout *bins = call->inputs[1], *output = call->outputs[0];
    const int64_t fitting = SHARED_HISTOGRAM_CELLS / (output->shape[0] * output->shape[2]);
    const bool is_shared = fitting >= LEAST_SHARED_COLUMNS;
    const histogram_args args = {.nodes = optional_input(call, 0),
                                 .bins = bins->data,
                                 .terms = call->inputs[2]->data,
                                 .sums = output->data,
                                 .rows = bins->shape[0],
                                 .row_stride = bins->strides[0],
                                 .first_node = call->attrs->histogram.first_node,
                                 .node_count = output->shape[0],
                                 .columns = output->shape[1],
                                 .width = output->shape[2],
                                 .tile_rows = is_shared ? SHARED_TILE_ROWS : DIRECT_TILE_ROWS,
                                 .tile_columns =
                                     even_piece(output->shape[1], is_shared ? fitting : DIRECT_TILE_COLUMNS)};
    cuda_clear(job, output->data, layout_bytes(output));
    cuda_launch_blocks(job, code, is_shared ? "sum_in_shared_memory" : "sum_directly",
                       ceil_div(args.rows, args.tile_rows) * ceil_div(args.columns, args.tile_columns),
                       &args);
}
