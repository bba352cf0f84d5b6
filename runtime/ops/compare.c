/* Elementwise comparisons, and the ops that choose between operands. */
#include "runtime/ops/rules.h"

const neap_op eq_op = {.name = "eq", .params = binary_params, .infer = infer_predicate, .kernel = KERNEL_EQ};
const neap_op ne_op = {.name = "ne", .params = binary_params, .infer = infer_predicate, .kernel = KERNEL_NE};
const neap_op lt_op = {.name = "lt", .params = binary_params, .infer = infer_predicate, .kernel = KERNEL_LT};
const neap_op le_op = {.name = "le", .params = binary_params, .infer = infer_predicate, .kernel = KERNEL_LE};
const neap_op gt_op = {.name = "gt", .params = binary_params, .infer = infer_predicate, .kernel = KERNEL_GT};
const neap_op ge_op = {.name = "ge", .params = binary_params, .infer = infer_predicate, .kernel = KERNEL_GE};
const neap_op logical_and_op = {
    .name = "logical_and", .params = binary_params, .infer = infer_predicate, .kernel = KERNEL_LOGICAL_AND};
const neap_op logical_or_op = {
    .name = "logical_or", .params = binary_params, .infer = infer_predicate, .kernel = KERNEL_LOGICAL_OR};

/* A tie shares the gradient evenly. */
static neap_tensor *extremum_backward(builder *b, grad_call *call, int input) {
    neap_tensor *own = saved_input(call, input), *other = saved_input(call, 1 - input);
    neap_tensor *loses = binary(b, call->op == &maximum_op ? &lt_op : &gt_op, own, other);
    neap_tensor *share = where(b, binary(b, &eq_op, own, other), scaled(b, call->grad, 0.5), call->grad);
    return where(b, loses, number(b, 0), share);
}

const neap_op minimum_op = {.name = "minimum",
                            .params = binary_params,
                            .infer = infer_promoted,
                            .kernel = KERNEL_MINIMUM,
                            .backward = extremum_backward,
                            .saves = {SAVE_FIRST | SAVE_SECOND, SAVE_FIRST | SAVE_SECOND}};
const neap_op maximum_op = {.name = "maximum",
                            .params = binary_params,
                            .infer = infer_promoted,
                            .kernel = KERNEL_MAXIMUM,
                            .backward = extremum_backward,
                            .saves = {SAVE_FIRST | SAVE_SECOND, SAVE_FIRST | SAVE_SECOND}};

static neap_status where_infer(const op_call *call, op_plan *plan) {
    if (input_layout(call, 0)->dtype != NEAP_BOOL)
        return invalid("the condition must be bool, got %s", neap_dtype_name(input_layout(call, 0)->dtype));
    return infer_elementwise(call, promote_inputs(call, 1), plan);
}

static neap_tensor *where_backward(builder *b, grad_call *call, int input) {
    return input == 1 ? only_where(b, saved_input(call, 0), call->grad)
                      : where(b, saved_input(call, 0), number(b, 0), call->grad);
}

const neap_op where_op = {.name = "where",
                          .params =
                              PARAMS(OPERAND_PARAM("condition"), OPERAND_PARAM("a"), OPERAND_PARAM("b")),
                          .infer = where_infer,
                          .kernel = KERNEL_WHERE,
                          .backward = where_backward,
                          .saves = {0, SAVE_FIRST, SAVE_FIRST}};

/* A value that equals a bound keeps the gradient. If the bounds cross, the high one wins. */
static neap_tensor *between_backward(builder *b, grad_call *call, int input) {
    neap_tensor *x = saved_input(call, 0), *low = saved_input(call, 1), *high = saved_input(call, 2), *chosen;
    if (input == 0)
        chosen = binary(b, &logical_and_op, binary(b, &ge_op, x, low), binary(b, &le_op, x, high));
    else if (input == 1)
        chosen = binary(b, &logical_and_op, binary(b, &lt_op, x, low), binary(b, &le_op, low, high));
    else
        chosen = binary(b, &gt_op, binary(b, &maximum_op, x, low), high);
    return only_where(b, chosen, call->grad);
}

enum { SAVE_ALL = SAVE_FIRST | SAVE_SECOND | SAVE_THIRD };

const neap_op between_op = {.name = "between",
                            .params = PARAMS(OPERAND_PARAM("t"), OPERAND_PARAM("low"), OPERAND_PARAM("high")),
                            .infer = infer_promoted,
                            .kernel = KERNEL_BETWEEN,
                            .backward = between_backward,
                            .saves = {SAVE_ALL, SAVE_ALL, SAVE_ALL},
                            .group = GROUP_INTERNAL};

static neap_tensor *clamp_compose(builder *b, const op_call *call) {
    neap_tensor *low = call->inputs[1], *high = call->inputs[2];
    if (!low && !high)
        return builder_fail(b, "needs 'low', 'high' or both");
    const neap_dtype dtype = promote_inputs(call, 0);
    neap_tensor *operands[] = {call->inputs[0], low ? low : weak_value(b, dtype_lowest(dtype)),
                               high ? high : weak_value(b, dtype_highest(dtype))};
    return emit(b, &between_op, operands, 3, nullptr);
}

const neap_op clamp_op = {.name = "clamp",
                          .params = PARAMS(OPERAND_PARAM("t"),
                                           {.name = "low", .kind = NEAP_PARAM_OPERAND, OPTIONAL},
                                           {.name = "high", .kind = NEAP_PARAM_OPERAND, OPTIONAL}),
                          .compose = clamp_compose};
