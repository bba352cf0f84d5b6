/* Dropout: a draw, and a formula that a graph can fuse with its neighbours. */
#include "runtime/ops/rules.h"

static neap_tensor *dropped(builder *b, neap_tensor *x, neap_tensor *draws, neap_tensor *p) {
    return emit(b, &drop_op, (neap_tensor *[]){x, draws, p}, 3, nullptr);
}

static neap_status drop_infer(const op_call *call, op_plan *plan) {
    const neap_layout *x = input_layout(call, 0);
    TRY(require_float(x, "the input"));
    TRY(infer_elementwise(call, dtype_widened(x->dtype), plan));
    plan->outputs[0].dtype = x->dtype;
    return call->inputs[2]->weak ? NEAP_OK : invalid("'p' must be a number");
}

static neap_tensor *drop_backward(builder *b, grad_call *call, int input) {
    return input == 0 ? dropped(b, call->grad, saved_input(call, 1), saved_input(call, 2)) : nullptr;
}

const neap_op drop_op = {.name = "drop",
                         .params = PARAMS(TENSOR_PARAM("x"), TENSOR_PARAM("draws"), OPERAND_PARAM("p")),
                         .infer = drop_infer,
                         .kernel = KERNEL_DROP,
                         .backward = drop_backward,
                         .saves = {SAVE_SECOND | SAVE_THIRD},
                         .group = GROUP_INTERNAL};

static neap_tensor *dropout_compose(builder *b, const op_call *call) {
    const neap_layout *x = input_layout(call, 0);
    const double p = call->attrs->amount;
    if (!(p >= 0 && p <= 1))
        return builder_fail(b, "'p' must be in 0..1, got %g", p);
    if (!builder_check(b, require_float(x, "the input")) || p == 0)
        return unary(b, &clone_op, call->inputs[0]);
    neap_tensor *draws =
        emit(b, &rand_op, nullptr, 0, &(op_attrs){.make = {sizes_of(x), NEAP_FLOAT32, .device = x->device}});
    return dropped(b, call->inputs[0], draws, number(b, p));
}

const neap_op dropout_op = {.name = "dropout",
                            .params = PARAMS(TENSOR_PARAM("x"), PARAM("p", REAL, amount, DEFAULT_REAL(0.5))),
                            .compose = dropout_compose,
                            .effect = NEAP_RANDOM,
                            .group = GROUP_NN};
