/* The optimizers' kernel: updates every parameter in place. */
#include <math.h>

#include "kernels/cpu/cpu.h"

neap_status cpu_step_kernel(kernel_call *call) {
    const bool is_adam = call->id == KERNEL_ADAM_STEP;
    const int states = is_adam ? 2 : call->attrs->sgd.momentum != 0;
    const int count = (call->input_count - STEP_INPUT_LISTS) / (2 + states);
    const neap_layout *const *lists = call->inputs + STEP_INPUT_LISTS;

    const neap_layout *rate = call->inputs[STEP_INPUT_RATE];
    step_constants constants = {.attrs = call->attrs,
                                .rate = number_as_real(element_read(rate->data, rate->dtype))};
    uint64_t *step = call->inputs[STEP_INPUT_COUNTER]->data;
    ++*step;
    if (is_adam) {
        constants.first_correction = 1 - pow(call->attrs->adam.beta1, (double)*step);
        constants.second_correction = 1 - pow(call->attrs->adam.beta2, (double)*step);
    }

    for (int i = 0; i < count; i++) {
        const step_loops *loops = cpu_loops(lists[i]->dtype)->step;
        map_pass pass = {.loop = is_adam  ? loops->adam
                                 : states ? loops->sgd_momentum
                                          : loops->sgd,
                         .constants = &constants,
                         .dtype = dtype_widened(lists[i]->dtype),
                         .work = 2 + states,
                         .inputs = 2 + states,
                         .outputs = 1 + states};
        for (int list = 0; list < pass.inputs; list++)
            pass.operands[list] = lists[list * count + i];
        pass.operands[pass.inputs] = lists[i];
        for (int state = 0; state < states; state++)
            pass.operands[pass.inputs + 1 + state] = pass.operands[2 + state];
        cpu_map(call, &pass);
    }
    return NEAP_OK;
}
