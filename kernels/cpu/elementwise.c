/* The kernel of every formula. */
#include "kernels/calls.h"
#include "kernels/cpu/cpu.h"

int64_t cpu_formula_work(kernel_id id) {
    switch (id) {
    case KERNEL_COPY:
    case KERNEL_RELU_BACKWARD:
    case KERNEL_TANH_BACKWARD:
    case KERNEL_SIGMOID_BACKWARD:
    case KERNEL_MULTIPLY_ADD:
    case KERNEL_SCALED_DEVIATION:
    case KERNEL_LEAKY_RELU: return 1;
    case KERNEL_DROP:
    case KERNEL_HUBER:
    case KERNEL_DIV: return 2;
    case KERNEL_POW:
    case KERNEL_MOD:
    case KERNEL_FLOOR_DIV: return 8;
    default: return id >= KERNEL_EXP ? 8 : 1; /* the formulas for floats only are listed last */
    }
}

static neap_status check_divisor(kernel_call *call, const neap_layout *divisor) {
    const int64_t *values = cpu_dense(call, divisor, NEAP_INT64);
    if (!values)
        return NEAP_NO_MEMORY;
    /* Only 0 borrows all the way to a sign that it lacks. With no branch, the loop vectorizes. */
    uint64_t zeros = 0;
    for (int64_t i = 0; i < divisor->numel; i++)
        zeros |= ((uint64_t)values[i] - 1) & ~(uint64_t)values[i];
    for (int64_t i = 0; zeros >> 63 && i < divisor->numel; i++)
        if (values[i] == 0) {
            call->fault = (kernel_fault){.kind = FAULT_ZERO_DIVISOR, .position = i};
            return NEAP_INVALID;
        }
    return NEAP_OK;
}

/* Narrow lanes do several times the work, except in division, which is only fast in int32. */
static neap_dtype arithmetic_type(const kernel_call *call) {
    const neap_dtype dtype = call->operand_dtype;
    if (dtype >= NEAP_INT32 || divides_exactly(call->id))
        return dtype_widened(dtype);
    return dtype <= NEAP_UINT8 ? NEAP_UINT8 : NEAP_INT16;
}

/* The operands are moved as integers, and the loop widens them in its registers. */
static bool map_bfloat16(const kernel_call *call) {
    map_pass pass = {.dtype = NEAP_INT16,
                     .loop = cpu_own_loops(NEAP_FLOAT32)->map->on_bfloat16[call->id],
                     .work = cpu_formula_work(call->id),
                     .inputs = call->input_count,
                     .outputs = 1};
    neap_layout as_bits[3];
    for (int k = 0; pass.loop && k <= pass.inputs; k++) {
        as_bits[k] = *(k < pass.inputs ? call->inputs[k] : call->outputs[0]);
        if (as_bits[k].dtype != NEAP_BFLOAT16)
            return false;
        as_bits[k].dtype = pass.dtype;
        pass.operands[k] = &as_bits[k];
    }
    if (pass.loop)
        cpu_map(call, &pass);
    return pass.loop;
}

neap_status cpu_formula_kernel(kernel_call *call) {
    if (call->operand_dtype == NEAP_BFLOAT16 && map_bfloat16(call))
        return NEAP_OK;
    map_pass pass;
    pass.dtype = arithmetic_type(call);
    pass.loop = cpu_own_loops(pass.dtype)->map->formulas[call->id];
    pass.constants = nullptr;
    pass.work = cpu_formula_work(call->id);
    if (pass.work > 1 && dtype_size(pass.dtype) == 8)
        pass.work *= 2;
    pass.inputs = call->input_count;
    pass.outputs = 1;
    neap_layout narrowed[3];
    for (int k = 0; k < call->input_count; k++) {
        pass.operands[k] = call->inputs[k];
        if (needs_narrowing(call, k)) {
            const void *data = cpu_dense(call, call->inputs[k], call->operand_dtype);
            if (!data)
                return NEAP_NO_MEMORY;
            narrowed[k] = dense_layout(call->inputs[k], call->operand_dtype, data);
            pass.operands[k] = &narrowed[k];
        }
    }
    pass.operands[pass.inputs] = call->outputs[0];
    if (divides_exactly(call->id) && !dtype_is_float(pass.dtype)) {
        neap_status status = check_divisor(call, pass.operands[pass.inputs - 1]);
        if (status)
            return status;
    }
    cpu_map(call, &pass);
    return NEAP_OK;
}
