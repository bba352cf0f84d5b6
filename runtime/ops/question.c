/* Ops that answer yes or no. */
#include <math.h>

#include "runtime/ops/rules.h"

/* The extreme of no elements is undefined, so an empty tensor gives `if_empty`. */
static neap_tensor *extreme_truth(builder *b, const neap_op *extreme, neap_tensor *x, bool if_empty) {
    if (x && x->layout.numel == 0)
        return filled(b, &(neap_layout){.dtype = NEAP_BOOL, .device = x->layout.device}, if_empty);
    return reduced(b, extreme, cast(b, x, NEAP_BOOL), ALL_DIMS, false);
}

static neap_tensor *any_compose(builder *b, const op_call *call) {
    return extreme_truth(b, &max_op, call->inputs[0], false);
}

static neap_tensor *all_compose(builder *b, const op_call *call) {
    return extreme_truth(b, &min_op, call->inputs[0], true);
}

const neap_op any_op = {.name = "any", .params = tensor_params, .compose = any_compose, .question = true};
const neap_op all_op = {.name = "all", .params = tensor_params, .compose = all_compose, .question = true};

static neap_tensor *equal_compose(builder *b, const op_call *call) {
    if (!same_shape(input_layout(call, 0), input_layout(call, 1)))
        return filled(b, &(neap_layout){.dtype = NEAP_BOOL, .device = input_layout(call, 0)->device}, false);
    return unary(b, &all_op, binary(b, &eq_op, call->inputs[0], call->inputs[1]));
}

const neap_op equal_op = {.name = "equal",
                          .params = PARAMS(TENSOR_PARAM("a"), TENSOR_PARAM("b")),
                          .compose = equal_compose,
                          .question = true};

static neap_tensor *allclose_compose(builder *b, const op_call *call) {
    const tolerance_attrs tolerance = call->attrs->tolerance;
    if (!(tolerance.rtol >= 0 && tolerance.atol >= 0))
        return builder_fail(b, "tolerances cannot be negative, got rtol %g and atol %g", tolerance.rtol,
                            tolerance.atol);
    const neap_dtype promoted = promote_inputs(call, 0);
    const neap_dtype dtype = dtype_is_float(promoted) ? dtype_widened(promoted) : NEAP_FLOAT64;
    neap_tensor *x = cast(b, call->inputs[0], dtype), *y = cast(b, call->inputs[1], dtype);
    neap_tensor *distance = unary(b, &abs_op, minus(b, x, y));
    neap_tensor *allowed =
        plus(b, scaled(b, unary(b, &abs_op, y), tolerance.rtol), number(b, tolerance.atol));
    neap_tensor *near = binary(b, &logical_and_op, binary(b, &le_op, distance, allowed),
                               binary(b, &lt_op, distance, number(b, INFINITY)));
    return unary(b, &all_op, binary(b, &logical_or_op, near, binary(b, &eq_op, x, y)));
}

const neap_op allclose_op = {
    .name = "allclose",
    .params = PARAMS(OPERAND_PARAM("a"), OPERAND_PARAM("b"),
                     PARAM("rtol", REAL, tolerance.rtol, .named = true, DEFAULT_REAL(1e-5)),
                     PARAM("atol", REAL, tolerance.atol, .named = true, DEFAULT_REAL(1e-8))),
    .compose = allclose_compose,
    .fuses = true,
    .question = true};
