/* Layer, RMS and batch norm, and their gradients. */
#include "kernels/cpu/rows.h"

/* The gradients of a row norm's weight and bias are summed in parts, which depend on the shape alone. */
enum { MOST_PARTS = 64, LEAST_PART_ROWS = 16 };

typedef struct norm_job {
    const norm_loops *loops;
    int64_t size; /* of an element */
    dim_split split;
    norm_args first; /* for the first row or channel */
    const row_pass *rows;
    int64_t parts;
    int64_t channels_at_once; /* more than one only as the columns of a matrix */
} norm_job;

static void *shifted(const norm_job *job, const void *data, int64_t elements) {
    return data ? (char *)data + elements * job->size : nullptr;
}

static bool take_input(kernel_call *call, int input, const void **out) {
    return input >= call->input_count || !call->inputs[input] ||
           (*out = cpu_dense(call, call->inputs[input], dtype_widened(call->inputs[0]->dtype))) != nullptr;
}

/* The third input is the bias, or for a gradient that of the result. */
static bool start_job(kernel_call *call, int dim, bool is_backward, norm_job *job) {
    const neap_dtype dtype = dtype_widened(call->inputs[0]->dtype);
    *job = (norm_job){cpu_loops(dtype)->norm, dtype_size(dtype), layout_split(call->inputs[0], dim),
                      .first.eps = call->attrs->norm.eps};
    return take_input(call, 1, &job->first.weight) && (is_backward || take_input(call, 2, &job->first.bias));
}

static void run_rows(const void *shared, const row_batch *batch) {
    const norm_job *job = shared;
    norm_args args = job->first;
    args.x.data = batch->input;
    args.x.rows = batch->rows;
    args.grad = batch->second_input;
    args.result = batch->result;
    (args.grad ? job->loops->rows_backward : job->loops->rows)(&args);
}

static void differentiate_parts(void *shared, int64_t first, int64_t end, int worker) {
    const norm_job *job = shared;
    const int64_t rows = job->split.outer, cols = job->split.size;
    norm_job own = *job;
    for (int64_t part = first; part < end; part++) {
        own.first.weight_grad =
            memset(shifted(job, job->first.weight_grad, 2 * part * cols), 0, 2 * cols * job->size);
        own.first.bias_grad = shifted(job, own.first.weight_grad, cols);
        pass_rows(job->rows, rows * part / job->parts, rows * (part + 1) / job->parts, worker, run_rows,
                  &own);
    }
}

static neap_status differentiate_rows(kernel_call *call, norm_job *job) {
    const int64_t rows = job->split.outer, cols = job->split.size;
    job->parts = min_i64(ceil_div(rows, LEAST_PART_ROWS), MOST_PARTS);
    if (!(job->first.weight_grad = cpu_scratch(call, 2 * job->parts * cols, job->size)))
        return NEAP_NO_MEMORY;
    cpu_parallel(call, job->parts, ceil_div(rows, job->parts) * (5 * cols + 256), differentiate_parts, job);
    for (int i = 0; i < 2; i++)
        cpu_loops(call->outputs[1]->dtype)
            ->fold->columns[FOLD_SUM](
                &(panel){shifted(job, job->first.weight_grad, i * cols), job->parts, cols, 2 * cols},
                call->outputs[1 + i]->data);
    stage_finish(call, &job->rows->result);
    return NEAP_OK;
}

neap_status cpu_row_norm_kernel(kernel_call *call) {
    const neap_layout *x = call->inputs[0];
    const bool is_backward = call->id == KERNEL_LAYER_NORM_GRAD || call->id == KERNEL_RMS_NORM_GRAD;
    norm_job job;
    if (!start_job(call, x->rank - 1, is_backward, &job))
        return NEAP_NO_MEMORY;
    const int64_t cols = job.first.x.cols = job.first.x.row_stride = job.split.size;
    job.first.centers = call->id == KERNEL_LAYER_NORM || call->id == KERNEL_LAYER_NORM_GRAD;
    row_pass rows;
    job.rows = &rows;
    if (!plan_rows(call, x, is_backward ? call->inputs[2] : nullptr, dtype_widened(x->dtype),
                   (row_shape){job.split.outer, cols, cols}, &rows))
        return NEAP_NO_MEMORY;
    if (is_backward)
        return differentiate_rows(call, &job);
    pass_all_rows(call, &rows, 2 * cols + 128, run_rows, &job);
    return NEAP_OK;
}

static norm_args args_at(const norm_job *job, int64_t offset) {
    norm_args args = job->first;
    args.x.data = shifted(job, args.x.data, offset);
    args.grad = shifted(job, args.grad, offset);
    args.result = shifted(job, args.result, offset);
    return args;
}

static void normalize_channels(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const norm_job *job = shared;
    const int64_t step = job->channels_at_once;
    for (int64_t channel = first * step; channel < end * step; channel += step) {
        norm_args args = args_at(job, channel * job->split.inner);
        args.x.cols *= min_i64(step, job->split.size - channel);
        args.weight = shifted(job, args.weight, channel);
        args.bias = shifted(job, args.bias, channel);
        args.weight_grad = shifted(job, args.weight_grad, channel);
        args.bias_grad = shifted(job, args.bias_grad, channel);
        args.variance = shifted(job, args.mean, job->split.size + channel);
        args.mean = shifted(job, args.mean, channel);
        if (step > 1)
            (args.grad ? job->loops->columns_backward : job->loops->columns)(&args);
        else
            (args.grad ? job->loops->channel_backward : job->loops->channel)(&args);
    }
}

neap_status cpu_batch_norm_kernel(kernel_call *call) {
    const bool is_backward = call->id == KERNEL_BATCH_NORM_GRAD;
    norm_job job;
    if (!start_job(call, 1, is_backward, &job) || !take_input(call, 0, &job.first.x.data) ||
        (is_backward && !take_input(call, 2, &job.first.grad)) ||
        !(job.first.result = cpu_result(call, call->outputs[0])))
        return NEAP_NO_MEMORY;
    job.first.x =
        (panel){job.first.x.data, job.split.outer, job.split.inner, job.split.size * job.split.inner};
    job.first.mean = (is_backward ? call->inputs[3] : call->outputs[1])->data;
    job.first.weight_grad = is_backward ? call->outputs[1]->data : nullptr;
    job.first.bias_grad = is_backward ? call->outputs[2]->data : nullptr;
    const int64_t share = round_up(ceil_div(job.split.size, call->threads), CACHE_LINE / job.size);
    job.channels_at_once = job.split.inner > 1 ? 1 : min_i64(share, NORM_COLUMNS);
    cpu_parallel(call, ceil_div(job.split.size, job.channels_at_once),
                 job.split.outer * (3 * job.split.inner * job.channels_at_once + 128), normalize_channels,
                 &job);
    cpu_commit(call, call->outputs[0], job.first.result);
    return NEAP_OK;
}
