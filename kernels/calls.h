/* What a call means, where every device must read it the same way. */
#ifndef NEAP_KERNELS_CALLS_H
#define NEAP_KERNELS_CALLS_H

#include "kernels/kernel.h"
#include "kernels/updates.h"

static inline bool divides_exactly(kernel_id id) {
    return id == KERNEL_MOD || id == KERNEL_FLOOR_DIV;
}

/* Operands reach the arithmetic type without passing through the dtype that they promote to. That is only
 * more precise, except where a wider integer scalar must wrap, and where a half's last bit decides the
 * result: 0.1 must equal its own half, and divide it. */
static inline bool needs_narrowing(const kernel_call *call, int input) {
    const neap_layout *operand = call->inputs[input];
    const neap_dtype dtype = call->operand_dtype;
    if (operand->dtype == dtype || (call->id == KERNEL_WHERE && input == 0))
        return false;
    if (!dtype_is_float(dtype))
        return operand->rank == 0;
    return dtype != dtype_widened(dtype) &&
           (call->outputs[0]->dtype == NEAP_BOOL || divides_exactly(call->id));
}

/* A write in place has its destination first. */
static inline const neap_layout *copied_input(const kernel_call *call) {
    return call->inputs[call->input_count - 1];
}

static inline neap_layout flipped_input(const kernel_call *call) {
    neap_layout backwards = *call->inputs[0];
    for (int d = 0; d < backwards.rank; d++)
        if (call->attrs->reduce.dims >> d & 1)
            backwards = layout_sliced(&backwards, d, backwards.shape[d] - 1, backwards.shape[d], -1);
    return backwards;
}

/* Where the input of unslice goes. */
static inline neap_layout unsliced_part(const kernel_call *call) {
    const along_attrs *slice = &call->attrs->along;
    return layout_sliced(call->outputs[0], slice->dim, slice->first, call->inputs[0]->shape[slice->dim],
                         slice->step);
}

/* The positions that an input of cat or stack takes along the joined dimension. */
static inline int64_t joined_length(const kernel_call *call, int input) {
    const neap_layout *own = call->inputs[input];
    return call->id == KERNEL_STACK ? 1 : own->numel > 0 ? own->shape[call->attrs->along.dim] : 0;
}

/* Where that input goes, if it starts at `start`. */
static inline neap_layout joined_part(const kernel_call *call, int input, int64_t start) {
    neap_layout part =
        layout_sliced(call->outputs[0], call->attrs->along.dim, start, joined_length(call, input), 1);
    if (call->id == KERNEL_STACK)
        layout_remove_dim(&part, call->attrs->along.dim);
    return part;
}

/* A vector index as that of a gather or scatter of the shape of `like`: the same along every dimension but
 * `dim`. */
static inline neap_layout spread_index(const neap_layout *index, const neap_layout *like, int dim) {
    neap_layout spread = *like;
    spread.data = index->data;
    spread.dtype = index->dtype;
    for (int d = 0; d < like->rank; d++)
        spread.strides[d] = d == dim && index->rank > 0 ? index->strides[0] : 0;
    layout_refresh(&spread);
    return spread;
}

/* 0 for a kernel that is not a product. Of the inputs, it reads the first two. */
static inline double multiply_adds(kernel_id id, const neap_layout *const *inputs,
                                   const neap_layout *output) {
    const double results = (double)output->numel;
    switch (id) {
    case KERNEL_MATMUL:
    case KERNEL_LINEAR: return results * (double)inputs[0]->shape[inputs[0]->rank - 1];
    case KERNEL_CONV: return results * (double)layout_span(inputs[1], 1, 4);
    case KERNEL_CONV_INPUT_GRAD: return (double)inputs[0]->numel * (double)layout_span(inputs[1], 1, 4);
    case KERNEL_CONV_WEIGHT_GRAD: return (double)inputs[1]->numel * (double)layout_span(output, 1, 4);
    case KERNEL_ATTENTION:
        return ((double)inputs[0]->numel + results) * (double)inputs[1]->shape[output->rank - 2];
    case KERNEL_ATTENTION_GRAD: return 5 * results * (double)inputs[1]->shape[output->rank - 2];
    default: return 0;
    }
}

static inline update_rule step_rule(kernel_id id, const op_attrs *attrs) {
    if (id == KERNEL_RMSPROP_STEP)
        return rmsprop_rule(&attrs->rmsprop);
    return id == KERNEL_ADAM_STEP ? UPDATE_ADAM : attrs->sgd.momentum != 0 ? UPDATE_MOMENTUM : UPDATE_SGD;
}

/* Parameters, gradients, and each kind of state. */
static inline int step_lists(kernel_id id, const op_attrs *attrs) {
    return 2 + update_states(step_rule(id, attrs));
}

static inline int step_parameters(const kernel_call *call) {
    return (call->input_count - STEP_INPUT_LISTS) / step_lists(call->id, call->attrs);
}

/* List 0 has the parameters, list 1 their gradients, and the rest their state. */
static inline const neap_layout *step_tensor(const kernel_call *call, int list, int parameter) {
    return call->inputs[STEP_INPUT_LISTS + list * step_parameters(call) + parameter];
}

#endif
