/* Elementwise kernels: formulas, copies, fills and fused groups. */
#include "kernels/cuda/pass.h"

/* One op is a program of one step. The pass has its `arity` inputs, and then its output. */
static void map(cuda_job *job, int formula, neap_dtype dtype, int arity, cuda_pass pass) {
    const fused_program alone = {dtype, arity, 1, 1, {{formula, arity, {0, 1, 2}, arity, dtype}}};
    pass.program = &alone;
    cuda_launch_pass(job, &pass);
}

/* Without a cast the elements move as integers, which keeps every bit of a NaN. */
void cuda_copy(cuda_job *job, const neap_layout *to, const neap_layout *from) {
    neap_layout target = *to, source = *from;
    uint64_t element;
    if (from->device == NEAP_CPU) {
        element_write(&element, to->dtype, element_read(from->data, from->dtype));
        source = (neap_layout){.data = &element, .dtype = to->dtype};
    }
    if (source.dtype == target.dtype)
        source.dtype = target.dtype = dtype_as_bits(target.dtype);
    map(job, KERNEL_COPY, dtype_widened(source.dtype), 1, (cuda_pass){.operands = {&source, &target}});
}

void cuda_fill(cuda_job *job, const neap_layout *to, neap_value number) {
    uint64_t element;
    element_write(&element, to->dtype, number);
    cuda_copy(job, to, &(neap_layout){.data = &element, .dtype = to->dtype});
}

neap_layout cuda_room(cuda_job *job, const neap_layout *like, neap_dtype dtype) {
    neap_layout room = *like;
    layout_make_contiguous(&room);
    room.dtype = dtype;
    room.device = NEAP_CUDA;
    room.data = cuda_scratch(job, room.numel, dtype_size(dtype));
    return room;
}

neap_layout cuda_dense(cuda_job *job, const neap_layout *from, neap_dtype dtype) {
    neap_layout dense = *from;
    if (from->contiguous && from->dtype == dtype && from->device == NEAP_CUDA) {
        layout_make_contiguous(&dense);
    } else {
        dense = cuda_room(job, from, dtype);
        cuda_copy(job, &dense, from);
    }
    return dense;
}

const void *cuda_terms(cuda_job *job, int input) {
    const kernel_call *call = job->call;
    const neap_layout *terms = input < call->input_count ? call->inputs[input] : nullptr;
    return terms ? cuda_dense(job, terms, dtype_widened(call->inputs[0]->dtype)).data : nullptr;
}

static void check_divisor(cuda_job *job, const neap_layout *divisor) {
    const neap_dtype dtype = job->call->operand_dtype;
    if (divisor->device == NEAP_CPU) {
        job->call->fault = (kernel_fault){.kind = FAULT_ZERO_DIVISOR};
        job->status = number_as_integer(number_through(divisor, dtype)) == 0 ? NEAP_INVALID : NEAP_OK;
        return;
    }
    const neap_layout dense = cuda_dense(job, divisor, dtype);
    const gather_args args = {.grid.cells = dense.numel,
                              .index = {array_of(&dense), .faults = cuda_watch(job, FAULT_ZERO_DIVISOR)}};
    cuda_launch(job, (program){.file = "index"}, "check_divisor", dense.numel, &args);
}

void cuda_formula_kernel(cuda_job *job) {
    const kernel_call *call = job->call;
    const neap_dtype dtype = dtype_widened(call->operand_dtype);
    cuda_pass pass = {.narrow_dtype = call->operand_dtype};
    for (int k = 0; k < call->input_count; k++) {
        pass.operands[k] = call->inputs[k];
        pass.narrowed |= (unsigned)(pass.narrow_dtype != dtype && needs_narrowing(call, k)) << k;
    }
    pass.operands[call->input_count] = call->outputs[0];
    if (divides_exactly(call->id) && !dtype_is_float(dtype))
        check_divisor(job, call->inputs[1]);
    map(job, call->id, dtype, call->input_count, pass);
}

/* A launch for each step, with the registers in working memory. A step may write the register that it reads,
 * so halves have rooms of their own: in a shared one they would land on other threads' elements. */
static void run_unfused(cuda_job *job, const cuda_pass *group) {
    const fused_program *steps = group->program;
    neap_layout registers[FUSED_MAX_REGISTERS];
    void *rooms[FUSED_MAX_REGISTERS][2] = {{nullptr}};
    const neap_layout *places[FUSED_MAX_OPERANDS + FUSED_MAX_REGISTERS];
    memcpy(places, group->operands, sizeof group->operands);
    for (const fused_step *step = steps->steps; step < steps->steps + steps->step_count; step++) {
        const int own = step->to - FUSED_MAX_OPERANDS;
        neap_layout result = *places[own < 0 ? step->to : steps->inputs];
        if (own >= 0) {
            void **room = &rooms[own][step->rounds_to != steps->dtype];
            if (!*room)
                *room = cuda_scratch(job, result.numel, dtype_size(step->rounds_to));
            layout_make_contiguous(&result);
            result.data = *room;
            result.dtype = step->rounds_to;
        }
        cuda_pass pass = {};
        for (int k = 0; k <= step->arity; k++)
            pass.operands[k] = k < step->arity ? places[step->from[k]] : &result;
        if (step->formula == KERNEL_COPY)
            cuda_copy(job, &result, places[step->from[0]]);
        else
            map(job, step->formula, steps->dtype, step->arity, pass);
        if (own >= 0) {
            registers[own] = result;
            places[step->to] = &registers[own];
        }
    }
}

/* A group of one takes the program that its op has anyway. */
void cuda_fused_kernel(cuda_job *job) {
    const kernel_call *call = job->call;
    cuda_pass group = {.program = call->attrs->fused};
    const int inputs = group.program->inputs;
    for (int k = 0; k < inputs + group.program->outputs; k++)
        group.operands[k] = k < inputs ? call->inputs[k] : call->outputs[k - inputs];
    if (group.program->step_count > 1) {
        cuda_launch_pass(job, &group);
        if (job->status != NEAP_NO_MEMORY)
            return;
        job->status = NEAP_OK;
    }
    run_unfused(job, &group);
}
