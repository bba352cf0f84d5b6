/* Layer, RMS and batch norm, and their gradients. */
#include "kernels/cpu/cpu.h"

/* The gradients of a row norm's weight and bias are summed in parts, which depend on the shape alone. */
enum { MOST_PARTS = 64, LEAST_PART_ROWS = 16 };

typedef struct norm_job {
    const norm_loops *loops;
    int64_t size; /* of an element */
    dim_split split;
    norm_args first; /* for the first row or channel */
    int64_t parts;
    int64_t channels_at_once; /* more than one only as the columns of a matrix */
} norm_job;

static void *shifted(const norm_job *job, const void *data, int64_t elements) {
    return data ? (char *)data + elements * job->size : NULL;
}

static norm_args args_at(const norm_job *job, int64_t offset) {
    norm_args args = job->first;
    args.x.data = shifted(job, args.x.data, offset);
    args.grad = shifted(job, args.grad, offset);
    args.result = shifted(job, args.result, offset);
    return args;
}

/* The third input is the bias, or for a gradient that of the result. */
static bool start_job(kernel_call *call, int dim, bool is_backward, norm_job *job) {
    const neap_dtype dtype = dtype_widened(call->inputs[0]->dtype);
    *job = (norm_job){cpu_loops(dtype)->norm, dtype_size(dtype), layout_split(call->inputs[0], dim),
                      .first.eps = call->attrs->norm.eps};
    const void **places[] = {&job->first.x.data, &job->first.weight,
                             is_backward ? &job->first.grad : &job->first.bias};
    for (int i = 0; i < min_i64(call->input_count, 3); i++)
        if (call->inputs[i] && !(*places[i] = cpu_dense(call, call->inputs[i], dtype)))
            return false;
    return (job->first.result = cpu_result(call, call->outputs[0])) != NULL;
}

static void normalize_rows(void *shared, int64_t first, int64_t end, int worker UNUSED) {
    const norm_job *job = shared;
    norm_args args = args_at(job, first * job->split.size);
    args.x.rows = end - first;
    job->loops->rows(&args);
}

static void differentiate_parts(void *shared, int64_t first, int64_t end, int worker UNUSED) {
    const norm_job *job = shared;
    for (int64_t part = first; part < end; part++) {
        const int64_t row = job->split.outer * part / job->parts;
        norm_args args = args_at(job, row * job->split.size);
        args.x.rows = job->split.outer * (part + 1) / job->parts - row;
        args.weight_grad = memset(shifted(job, args.weight_grad, 2 * part * job->split.size), 0,
                                  2 * job->split.size * job->size);
        args.bias_grad = shifted(job, args.weight_grad, job->split.size);
        job->loops->rows_backward(&args);
    }
}

neap_status cpu_row_norm_kernel(kernel_call *call) {
    const bool is_backward = call->id == KERNEL_LAYER_NORM_GRAD || call->id == KERNEL_RMS_NORM_GRAD;
    norm_job job;
    if (!start_job(call, call->inputs[0]->rank - 1, is_backward, &job))
        return NEAP_NO_MEMORY;
    const int64_t rows = job.split.outer, cols = job.first.x.cols = job.first.x.row_stride = job.split.size;
    job.first.centers = call->id == KERNEL_LAYER_NORM || call->id == KERNEL_LAYER_NORM_GRAD;
    job.parts = min_i64(ceil_div(rows, LEAST_PART_ROWS), MOST_PARTS);
    if (is_backward && !(job.first.weight_grad = cpu_scratch(call, 2 * job.parts * cols, job.size)))
        return NEAP_NO_MEMORY;
    if (is_backward)
        cpu_parallel(call, job.parts, ceil_div(rows, job.parts) * (5 * cols + 256), differentiate_parts,
                     &job);
    else
        cpu_parallel(call, rows, 2 * cols + 128, normalize_rows, &job);
    for (int i = 0; is_backward && i < 2; i++)
        cpu_loops(call->outputs[1]->dtype)
            ->fold->columns[FOLD_SUM](
                &(panel){shifted(&job, job.first.weight_grad, i * cols), job.parts, cols, 2 * cols},
                call->outputs[1 + i]->data);
    cpu_commit(call, call->outputs[0], job.first.result);
    return NEAP_OK;
}

static void normalize_channels(void *shared, int64_t first, int64_t end, int worker UNUSED) {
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
    if (!start_job(call, 1, is_backward, &job))
        return NEAP_NO_MEMORY;
    job.first.x =
        (panel){job.first.x.data, job.split.outer, job.split.inner, job.split.size * job.split.inner};
    job.first.mean = (is_backward ? call->inputs[3] : call->outputs[1])->data;
    job.first.weight_grad = is_backward ? call->outputs[1]->data : NULL;
    job.first.bias_grad = is_backward ? call->outputs[2]->data : NULL;
    const int64_t share = round_up(ceil_div(job.split.size, call->threads), CACHE_LINE / job.size);
    job.channels_at_once = job.split.inner > 1 ? 1 : min_i64(share, NORM_COLUMNS);
    cpu_parallel(call, ceil_div(job.split.size, job.channels_at_once),
                 job.split.outer * (3 * job.split.inner * job.channels_at_once + 128), normalize_channels,
                 &job);
    cpu_commit(call, call->outputs[0], job.first.result);
    return NEAP_OK;
}
