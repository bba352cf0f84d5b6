/* The optimizers' kernel: one launch counts the step, and usually one more updates every parameter. */
#include "kernels/cuda/plan.h"

typedef struct batch {
    program code;
    int64_t blocks;
    step_batch_args args;
} batch;

static program step_program(const kernel_call *call, neap_dtype dtype) {
#define RULE_NAME(ID, name, states) "UPDATE_" #ID,
    static const char *const rules[] = {UPDATE_RULES(RULE_NAME)};
    return (program){"step", rules[step_rule(call->id, call->attrs)], .dtypes = {dtype}};
}

static void launch_batch(cuda_job *job, batch *open) {
    cuda_launch_blocks(job, open->code, "step_batch", open->blocks, &open->args);
    open->blocks = open->args.count = 0;
}

/* Two views of one weight are updated one after the other, as on the CPU. */
static bool can_join(const batch *open, const neap_layout *param) {
    const char *start = param->data, *end = start + layout_bytes(param);
    bool joins = open->args.count < STEP_BATCH && open->code.dtypes[0] == param->dtype;
    for (int i = 0; joins && i < open->args.count; i++) {
        const char *other = open->args.tensors[i][0];
        joins = end <= other || other + open->args.lengths[i] * dtype_size(param->dtype) <= start;
    }
    return joins;
}

static void update_parameter(cuda_job *job, batch *open, int parameter) {
    const int lists = step_lists(job->call->id, job->call->attrs);
    const neap_layout *tensors[STEP_LISTS] = {step_tensor(job->call, 0, parameter)}, *param = tensors[0];
    bool is_plain = true;
    for (int list = 0; list < lists; list++) {
        tensors[list] = step_tensor(job->call, list, parameter);
        is_plain &= tensors[list]->contiguous &&
                    tensors[list]->dtype == (list < 2 ? param->dtype : dtype_widened(param->dtype));
    }
    if (!is_plain || !can_join(open, param))
        launch_batch(job, open);
    open->code = step_program(job->call, param->dtype);
    if (!is_plain) {
        const grid g = grid_over(tensors, (int)min_i64(lists, DEVICE_OPERANDS));
        step_strided_args args = {.terms = open->args.terms, .grid = grid_for_device(&g)};
        for (int list = 0; list < lists; list++)
            args.tensors[list] = array_of(tensors[list]);
        cuda_launch(job, open->code, "step_strided", param->numel, &args);
        return;
    }
    const int place = open->args.count++;
    for (int list = 0; list < lists; list++)
        open->args.tensors[place][list] = tensors[list]->data;
    open->args.lengths[place] = param->numel;
    open->args.first_blocks[place] = open->blocks;
    open->blocks += ceil_div(param->numel, BLOCK_ITEMS);
}

static void step(cuda_job *job, const step_start_args *start) {
    batch open = {.code = step_program(job->call, NEAP_FLOAT32), .args.terms = start->terms};
    cuda_launch(job, open.code, "start_step", 1, start);
    for (int i = 0; i < step_parameters(job->call); i++)
        update_parameter(job, &open, i);
    launch_batch(job, &open);
}

void cuda_step_kernel(cuda_job *job) {
    const neap_layout *rate = job->call->inputs[STEP_INPUT_RATE];
    step_start_args start = {.attrs = *job->call->attrs,
                             .counter = job->call->inputs[STEP_INPUT_COUNTER]->data,
                             .terms = cuda_scratch(job, 1, sizeof(step_terms))};
    if (rate->device == NEAP_CPU)
        start.rate = number_as_real(element_read(rate->data, rate->dtype));
    else
        start.rate_tensor = array_of(rate);
    job->rehearsing = true;
    step(job, &start);
    job->rehearsing = false;
    step(job, &start);
}
