/* Elementwise arithmetic of two operands. The formulas are in kernels/formulas.h. */
#include "runtime/ops/rules.h"

const neap_op add_op = {.name = "add",
                        .params = binary_params,
                        .infer = infer_promoted,
                        .kernel = KERNEL_ADD,
                        .backward = pass_gradient};
const neap_op floor_div_op = {
    .name = "floor_div", .params = binary_params, .infer = infer_numeric, .kernel = KERNEL_FLOOR_DIV};

static neap_tensor *sub_backward(builder *b, grad_call *call, int input) {
    return input == 0 ? call->grad : unary(b, &neg_op, call->grad);
}

const neap_op sub_op = {.name = "sub",
                        .params = binary_params,
                        .infer = infer_numeric,
                        .kernel = KERNEL_SUB,
                        .backward = sub_backward};

static neap_tensor *mul_backward(builder *b, grad_call *call, int input) {
    return times(b, call->grad, saved_input(call, 1 - input));
}

const neap_op mul_op = {.name = "mul",
                        .params = binary_params,
                        .infer = infer_promoted,
                        .kernel = KERNEL_MUL,
                        .backward = mul_backward,
                        .saves = {SAVE_SECOND, SAVE_FIRST}};

static neap_tensor *div_backward(builder *b, grad_call *call, int input) {
    neap_tensor *share = over(b, call->grad, saved_input(call, 1));
    return input == 0 ? share : times(b, unary(b, &neg_op, share), saved_output(call));
}

const neap_op div_op = {.name = "div",
                        .params = binary_params,
                        .infer = infer_float,
                        .kernel = KERNEL_DIV,
                        .backward = div_backward,
                        .saves = {SAVE_SECOND, SAVE_SECOND | SAVE_OUTPUT}};

static neap_tensor *mod_backward(builder *b, grad_call *call, int input) {
    if (input == 0)
        return call->grad;
    return times(b, unary(b, &neg_op, call->grad),
                 binary(b, &floor_div_op, saved_input(call, 0), saved_input(call, 1)));
}

const neap_op mod_op = {.name = "mod",
                        .params = binary_params,
                        .infer = infer_numeric,
                        .kernel = KERNEL_MOD,
                        .backward = mod_backward,
                        .saves = {0, SAVE_FIRST | SAVE_SECOND}};

/* At the origin the gradient is 0. */
static neap_tensor *atan2_backward(builder *b, grad_call *call, int input) {
    const neap_dtype dtype = call->outputs[0].layout.dtype;
    neap_tensor *y = cast(b, saved_input(call, 0), dtype), *x = cast(b, saved_input(call, 1), dtype);
    neap_tensor *square = plus(b, times(b, x, x), times(b, y, y));
    neap_tensor *share = over(b, call->grad, where(b, is_zero(b, square), number(b, 1), square));
    return times(b, share, input == 0 ? x : unary(b, &neg_op, y));
}

const neap_op atan2_op = {.name = "atan2",
                          .params = binary_params,
                          .infer = infer_float,
                          .kernel = KERNEL_ATAN2,
                          .backward = atan2_backward,
                          .saves = {SAVE_FIRST | SAVE_SECOND, SAVE_FIRST | SAVE_SECOND}};

static neap_status pow_infer(const op_call *call, op_plan *plan) {
    TRY(infer_numeric(call, plan));
    const neap_tensor *exponent = call->inputs[1];
    if (exponent->weak && !dtype_is_float(plan->operand_dtype) && number_as_real(tensor_first(exponent)) < 0)
        return invalid("cannot raise %s to the negative power %s (cast it to a float dtype)",
                       neap_dtype_name(plan->operand_dtype), value_text(tensor_first(exponent)).text);
    return NEAP_OK;
}

/* A base of 0 is replaced by 1 where the true gradient is 0 but the formula would multiply 0 by infinity. */
static neap_tensor *pow_backward(builder *b, grad_call *call, int input) {
    const neap_dtype dtype = call->outputs[0].layout.dtype;
    neap_tensor *base = cast(b, saved_input(call, 0), dtype), *exponent = saved_input(call, 1);
    if (input == 0 && exponent->weak) {
        const double power = number_as_real(tensor_first(exponent));
        if (power == 0)
            return nullptr;
        return times(b, scaled(b, call->grad, power),
                     power == 2 ? base : binary(b, &pow_op, base, number(b, power - 1)));
    }
    exponent = cast(b, exponent, dtype);
    neap_tensor *flat = input == 0 ? is_zero(b, exponent) : binary(b, &ge_op, exponent, number(b, 0));
    base = where(b, binary(b, &logical_and_op, is_zero(b, base), flat), number(b, 1), base);
    if (input == 0)
        return times(b, times(b, call->grad, exponent),
                     binary(b, &pow_op, base, minus(b, exponent, number(b, 1))));
    return times(b, times(b, call->grad, saved_output(call)), unary(b, &log_op, base));
}

const neap_op pow_op = {.name = "pow",
                        .params = binary_params,
                        .infer = pow_infer,
                        .kernel = KERNEL_POW,
                        .backward = pow_backward,
                        .saves = {SAVE_FIRST | SAVE_SECOND, SAVE_FIRST | SAVE_SECOND | SAVE_OUTPUT}};

static neap_tensor *multiply_add_backward(builder *b, grad_call *call, int input) {
    return input == 2 ? call->grad : times(b, call->grad, saved_input(call, 1 - input));
}

const neap_op multiply_add_op = {.name = "multiply_add",
                                 .params = PARAMS(OPERAND_PARAM("a"), OPERAND_PARAM("b"), OPERAND_PARAM("c")),
                                 .infer = infer_float,
                                 .kernel = KERNEL_MULTIPLY_ADD,
                                 .backward = multiply_add_backward,
                                 .saves = {SAVE_SECOND, SAVE_FIRST},
                                 .group = GROUP_INTERNAL};
