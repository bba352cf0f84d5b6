/* An optimizer's step by the rule VARIANT, for parameters of DTYPE_0. */
#include "kernels/nvrtc/value.cuh"
#include "kernels/updates.h"

#define STATES_IF(ID, name, states) VARIANT == UPDATE_##ID ? (states):
constexpr int STATES = UPDATE_RULES(STATES_IF) 0;

KERNEL(start_step, step_start_args) {
    if (thread_number() == 0)
        *a.terms =
            step_terms_of(VARIANT, &a.attrs, a.rate_tensor.data ? load<double>(a.rate_tensor, 0) : a.rate,
                          (double)++*a.counter);
}

/* Many contiguous parameters, with gradients of their dtype and state of their arithmetic type. */
KERNEL(step_batch, step_batch_args) {
    typedef stored<DTYPE_0> element;
    const int owner = owner_of_block(a.first_blocks, a.count);
    const step_terms terms = *a.terms;
    void *const *tensors = a.tensors[owner];
    element *params = (element *)tensors[0];
#pragma unroll
    for (int k = 0; k < THREAD_ITEMS; k++) {
        const int64_t i = item_number(blockIdx.x - a.first_blocks[owner], k);
        if (i >= a.lengths[owner])
            return;
        value state[MOST_STATES];
        for (int s = 0; s < STATES; s++)
            state[s] = ((value *)tensors[2 + s])[i];
        const value grad = convert<value>(((const element *)tensors[1])[i]);
        params[i] = convert<element>(updated(VARIANT, &terms, convert<value>(params[i]), grad, state));
        for (int s = 0; s < STATES; s++)
            ((value *)tensors[2 + s])[i] = state[s];
    }
}

KERNEL(step_strided, step_strided_args) {
    if (thread_number() >= a.grid.cells)
        return;
    const offsets at = locate(a.grid, thread_number());
    value x[STEP_LISTS];
#pragma unroll
    for (int k = 0; k < 2 + STATES; k++)
        x[k] = load<value>(a.tensors[k], at.of[k < DEVICE_OPERANDS ? k : 2]);
    store(a.tensors[0], at.of[0], updated(VARIANT, a.terms, x[0], x[1], x + 2));
#pragma unroll
    for (int k = 2; k < 2 + STATES; k++)
        store(a.tensors[k], at.of[k < DEVICE_OPERANDS ? k : 2], x[k]);
}
