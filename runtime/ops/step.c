/* The optimizers' updates. Each is one op over all parameters, so a step happens whole or not at all. */
#include "kernels/calls.h"
#include "runtime/ops/rules.h"

static int list_count(const op_call *call) {
    return step_lists(call->op->kernel, call->attrs);
}

static int list_length(const op_call *call) {
    return (call->input_count - STEP_INPUT_LISTS) / list_count(call);
}

static bool step_writes(const op_call *call, int input) {
    if (input < STEP_INPUT_LISTS)
        return input == STEP_INPUT_COUNTER;
    const int64_t scaled = (int64_t)(input - STEP_INPUT_LISTS) * list_count(call),
                  listed = call->input_count - STEP_INPUT_LISTS;
    return scaled < listed || scaled >= 2 * listed; /* all but the second list */
}

static neap_status check_lists(const op_call *call) {
    const int length = list_length(call), listed = call->input_count - STEP_INPUT_LISTS;
    if (listed % list_count(call) != 0)
        return invalid("needs %d lists of one length, got %d tensors in all", list_count(call), listed);
    for (int i = 0, place = 0; i < listed; i++, place = place + 1 < length ? place + 1 : 0) {
        const neap_layout *own = input_layout(call, STEP_INPUT_LISTS + i);
        const neap_layout *param = input_layout(call, STEP_INPUT_LISTS + place);
        const char *what = i < length ? "a parameter" : i < 2 * length ? "a gradient" : "a state";
        TRY(require_float(own, what));
        if (call->op == &rmsprop_step_op && i >= 2 * length && !own->contiguous)
            return invalid("the state of parameter %d must be contiguous", place + 1);
        if (!same_shape(own, param))
            return invalid("parameter %d has shape %s, but %s of shape %s", place + 1, shape_text(param).text,
                           what, shape_text(own).text);
    }
    return NEAP_OK;
}

static neap_status step_infer(const op_call *call, [[maybe_unused]] op_plan *plan) {
    const neap_tensor *rate = call->inputs[STEP_INPUT_RATE];
    const neap_layout *counter = input_layout(call, STEP_INPUT_COUNTER);
    if (rate->layout.rank != 0)
        return invalid("'lr' must be a number or a scalar, got shape %s", shape_text(&rate->layout).text);
    if (rate->weak && !(number_as_real(tensor_first(rate)) >= 0))
        return invalid("'lr' cannot be negative, got %s", value_text(tensor_first(rate)).text);
    if (counter->rank != 0 || counter->dtype != NEAP_INT64)
        return invalid("'step' must be an int64 scalar, got %s of shape %s", neap_dtype_name(counter->dtype),
                       shape_text(counter).text);
    return check_lists(call);
}

#define STEP_PARAMS OPERAND_PARAM("lr"), TENSOR_PARAM("step"), TENSORS_PARAM("params"), TENSORS_PARAM("grads")

/* `velocities` is empty when the momentum is 0. */
const neap_op sgd_step_op = {.name = "sgd_step",
                             .params = PARAMS(STEP_PARAMS, TENSORS_PARAM("velocities"),
                                              PARAM("momentum", REAL, sgd.momentum, OPTIONAL),
                                              PARAM("weight_decay", REAL, sgd.weight_decay, OPTIONAL),
                                              PARAM("nesterov", FLAG, sgd.nesterov, OPTIONAL)),
                             .infer = step_infer,
                             .kernel = KERNEL_SGD_STEP,
                             .writes = step_writes,
                             .effect = NEAP_WRITES,
                             .group = GROUP_OPTIM};

const neap_op adam_step_op = {.name = "adam_step",
                              .params = PARAMS(STEP_PARAMS, TENSORS_PARAM("averages"),
                                               TENSORS_PARAM("square_averages"),
                                               PARAM("beta1", REAL, adam.beta1, DEFAULT_REAL(0.9)),
                                               PARAM("beta2", REAL, adam.beta2, DEFAULT_REAL(0.999)),
                                               PARAM("eps", REAL, adam.eps, DEFAULT_REAL(1e-8)),
                                               PARAM("weight_decay", REAL, adam.weight_decay, OPTIONAL),
                                               PARAM("decoupled", FLAG, adam.decoupled, OPTIONAL)),
                              .infer = step_infer,
                              .kernel = KERNEL_ADAM_STEP,
                              .writes = step_writes,
                              .effect = NEAP_WRITES,
                              .group = GROUP_OPTIM};

/* `velocities` is empty when the momentum is 0, and `grad_averages` unless it is centered. */
const neap_op rmsprop_step_op = {.name = "rmsprop_step",
                                 .params = PARAMS(STEP_PARAMS, TENSORS_PARAM("square_averages"),
                                                  TENSORS_PARAM("velocities"), TENSORS_PARAM("grad_averages"),
                                                  PARAM("alpha", REAL, rmsprop.alpha, DEFAULT_REAL(0.99)),
                                                  PARAM("eps", REAL, rmsprop.eps, DEFAULT_REAL(1e-8)),
                                                  PARAM("weight_decay", REAL, rmsprop.weight_decay, OPTIONAL),
                                                  PARAM("momentum", REAL, rmsprop.momentum, OPTIONAL),
                                                  PARAM("centered", FLAG, rmsprop.centered, OPTIONAL)),
                                 .infer = step_infer,
                                 .kernel = KERNEL_RMSPROP_STEP,
                                 .writes = step_writes,
                                 .effect = NEAP_WRITES,
                                 .group = GROUP_OPTIM};
