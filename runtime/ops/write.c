/* The ops that change a tensor in place. in_place.c runs them. */
#include "runtime/ops/rules.h"

static bool writes_first([[maybe_unused]] const op_call *call, int input) {
    return input == 0;
}

static neap_status check_source_shape(const op_call *call) {
    if (shape_broadcasts_to(input_layout(call, 1), input_layout(call, 0)))
        return NEAP_OK;
    return invalid("shape %s does not broadcast to the destination's shape %s",
                   shape_text(input_layout(call, 1)).text, shape_text(input_layout(call, 0)).text);
}

static neap_status copy_infer(const op_call *call, [[maybe_unused]] op_plan *plan) {
    if (call->inputs[1]->weak)
        TRY(number_check_fits(tensor_first(call->inputs[1]), input_layout(call, 0)->dtype));
    return check_source_shape(call);
}

static neap_tensor *copy_value(builder *b, const op_call *call) {
    return expanded(b, moved(b, call->inputs[1], input_layout(call, 0)->device), input_layout(call, 0));
}

const neap_op copy__op = {.name = "copy_",
                          .params = PARAMS(TENSOR_PARAM("t"), OPERAND_PARAM("src")),
                          .infer = copy_infer,
                          .kernel = KERNEL_COPY,
                          .compose = copy_value,
                          .writes = writes_first,
                          .effect = NEAP_WRITES};

static neap_status fill_infer(const op_call *call, op_plan *plan) {
    if (input_layout(call, 1)->rank > 0)
        return invalid("the value must be a number or a scalar, got shape %s (use copy_)",
                       shape_text(input_layout(call, 1)).text);
    return copy_infer(call, plan);
}

static const op_param update_params[] = {TENSOR_PARAM("t"), OPERAND_PARAM("value"), {}};

const neap_op fill__op = {.name = "fill_",
                          .params = update_params,
                          .infer = fill_infer,
                          .kernel = KERNEL_COPY,
                          .compose = copy_value,
                          .writes = writes_first,
                          .effect = NEAP_WRITES};

static const neap_op *pure_form(const neap_op *op) {
    return op == &add__op ? &add_op : op == &sub__op ? &sub_op : op == &mul__op ? &mul_op : &div_op;
}

static neap_status update_infer(const op_call *call, op_plan *plan) {
    TRY(check_source_shape(call));
    TRY(pure_form(call->op)->infer(call, plan));
    const neap_dtype result = plan->operand_dtype, destination = input_layout(call, 0)->dtype;
    if (dtype_category(result) > dtype_category(destination))
        return invalid("the result is %s, which cannot be stored in %s", neap_dtype_name(result),
                       neap_dtype_name(destination));
    return NEAP_OK;
}

static neap_tensor *update_value(builder *b, const op_call *call) {
    return binary(b, pure_form(call->op), call->inputs[0], call->inputs[1]);
}

const neap_op add__op = {.name = "add_",
                         .params = update_params,
                         .infer = update_infer,
                         .kernel = KERNEL_ADD,
                         .compose = update_value,
                         .writes = writes_first,
                         .effect = NEAP_WRITES};
const neap_op sub__op = {.name = "sub_",
                         .params = update_params,
                         .infer = update_infer,
                         .kernel = KERNEL_SUB,
                         .compose = update_value,
                         .writes = writes_first,
                         .effect = NEAP_WRITES};
const neap_op mul__op = {.name = "mul_",
                         .params = update_params,
                         .infer = update_infer,
                         .kernel = KERNEL_MUL,
                         .compose = update_value,
                         .writes = writes_first,
                         .effect = NEAP_WRITES};
const neap_op div__op = {.name = "div_",
                         .params = update_params,
                         .infer = update_infer,
                         .kernel = KERNEL_DIV,
                         .compose = update_value,
                         .writes = writes_first,
                         .effect = NEAP_WRITES};
