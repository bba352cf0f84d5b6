/* The optimizers' kernel: updates every parameter in place. */
#include "kernels/calls.h"
#include "kernels/cpu/cpu.h"

neap_status cpu_step_kernel(kernel_call *call) {
    const update_rule rule = step_rule(call->id, call->attrs);
    const int states = update_states(rule);
    const neap_layout *rate = call->inputs[STEP_INPUT_RATE];
    uint64_t *step = call->inputs[STEP_INPUT_COUNTER]->data;
    const step_terms terms = step_terms_of(
        rule, call->attrs, number_as_real(element_read(rate->data, rate->dtype)), (double)++*step);

    for (int i = 0; i < step_parameters(call); i++) {
        const neap_layout *param = step_tensor(call, 0, i);
        map_pass pass = {.loop = cpu_loops(param->dtype)->step->by_rule[rule],
                         .constants = &terms,
                         .dtype = dtype_widened(param->dtype),
                         .work = 2 + states,
                         .inputs = 2 + states,
                         .outputs = 1 + states};
        for (int list = 0; list < pass.inputs; list++)
            pass.operands[list] = step_tensor(call, list, i);
        pass.operands[pass.inputs] = param;
        for (int state = 0; state < states; state++)
            pass.operands[pass.inputs + 1 + state] = pass.operands[2 + state];
        cpu_map(call, &pass);
    }
    return NEAP_OK;
}
