/* Elementwise functions of one tensor. Their formulas are in kernels/formulas.h. */
#include <math.h>

#include "runtime/ops/rules.h"

const neap_op sign_op = {
    .name = "sign", .params = unary_params, .infer = infer_promoted, .kernel = KERNEL_SIGN};
const neap_op floor_op = {
    .name = "floor", .params = unary_params, .infer = infer_numeric, .kernel = KERNEL_FLOOR};
const neap_op ceil_op = {
    .name = "ceil", .params = unary_params, .infer = infer_numeric, .kernel = KERNEL_CEIL};
const neap_op round_op = {
    .name = "round", .params = unary_params, .infer = infer_numeric, .kernel = KERNEL_ROUND};
const neap_op isnan_op = {
    .name = "isnan", .params = unary_params, .infer = infer_predicate, .kernel = KERNEL_ISNAN};
const neap_op logical_not_op = {
    .name = "logical_not", .params = unary_params, .infer = infer_predicate, .kernel = KERNEL_LOGICAL_NOT};

static neap_tensor *neg_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return unary(b, &neg_op, call->grad);
}

const neap_op neg_op = {.name = "neg",
                        .params = unary_params,
                        .infer = infer_numeric,
                        .kernel = KERNEL_NEG,
                        .backward = neg_backward};

static neap_tensor *abs_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return times(b, call->grad, unary(b, &sign_op, saved_input(call, 0)));
}

const neap_op abs_op = {.name = "abs",
                        .params = unary_params,
                        .infer = infer_numeric,
                        .kernel = KERNEL_ABS,
                        .backward = abs_backward,
                        .saves = {SAVE_FIRST}};

static neap_tensor *exp_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return times(b, call->grad, saved_output(call));
}

const neap_op exp_op = {.name = "exp",
                        .params = unary_params,
                        .infer = infer_float,
                        .kernel = KERNEL_EXP,
                        .backward = exp_backward,
                        .saves = {SAVE_OUTPUT}};

static neap_tensor *expm1_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return times(b, call->grad, plus(b, saved_output(call), number(b, 1)));
}

const neap_op expm1_op = {.name = "expm1",
                          .params = unary_params,
                          .infer = infer_float,
                          .kernel = KERNEL_EXPM1,
                          .backward = expm1_backward,
                          .saves = {SAVE_OUTPUT}};

static neap_tensor *log_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return over(b, call->grad, saved_input(call, 0));
}

const neap_op log_op = {.name = "log",
                        .params = unary_params,
                        .infer = infer_float,
                        .kernel = KERNEL_LOG,
                        .backward = log_backward,
                        .saves = {SAVE_FIRST}};

static neap_tensor *log1p_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return over(b, call->grad, plus(b, saved_input(call, 0), number(b, 1)));
}

const neap_op log1p_op = {.name = "log1p",
                          .params = unary_params,
                          .infer = infer_float,
                          .kernel = KERNEL_LOG1P,
                          .backward = log1p_backward,
                          .saves = {SAVE_FIRST}};

static neap_tensor *sqrt_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return over(b, call->grad, scaled(b, saved_output(call), 2));
}

const neap_op sqrt_op = {.name = "sqrt",
                         .params = unary_params,
                         .infer = infer_float,
                         .kernel = KERNEL_SQRT,
                         .backward = sqrt_backward,
                         .saves = {SAVE_OUTPUT}};

static neap_tensor *rsqrt_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return times(b, scaled(b, call->grad, -0.5), binary(b, &pow_op, saved_output(call), number(b, 3)));
}

const neap_op rsqrt_op = {.name = "rsqrt",
                          .params = unary_params,
                          .infer = infer_float,
                          .kernel = KERNEL_RSQRT,
                          .backward = rsqrt_backward,
                          .saves = {SAVE_OUTPUT}};

static neap_tensor *sin_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return times(b, call->grad, unary(b, &cos_op, saved_input(call, 0)));
}

const neap_op sin_op = {.name = "sin",
                        .params = unary_params,
                        .infer = infer_float,
                        .kernel = KERNEL_SIN,
                        .backward = sin_backward,
                        .saves = {SAVE_FIRST}};

static neap_tensor *cos_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return times(b, unary(b, &neg_op, call->grad), unary(b, &sin_op, saved_input(call, 0)));
}

const neap_op cos_op = {.name = "cos",
                        .params = unary_params,
                        .infer = infer_float,
                        .kernel = KERNEL_COS,
                        .backward = cos_backward,
                        .saves = {SAVE_FIRST}};

static neap_tensor *tan_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    neap_tensor *y = saved_output(call);
    return times(b, call->grad, plus(b, times(b, y, y), number(b, 1)));
}

const neap_op tan_op = {.name = "tan",
                        .params = unary_params,
                        .infer = infer_float,
                        .kernel = KERNEL_TAN,
                        .backward = tan_backward,
                        .saves = {SAVE_OUTPUT}};

static neap_tensor *erf_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    neap_tensor *x = saved_input(call, 0), *bell = unary(b, &exp_op, unary(b, &neg_op, times(b, x, x)));
    return times(b, call->grad, scaled(b, bell, M_2_SQRTPI));
}

const neap_op erf_op = {.name = "erf",
                        .params = unary_params,
                        .infer = infer_float,
                        .kernel = KERNEL_ERF,
                        .backward = erf_backward,
                        .saves = {SAVE_FIRST}};
