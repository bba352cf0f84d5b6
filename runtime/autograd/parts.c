/* Taking n rows one by one would otherwise cost n gradients of the whole tensor's size. Enclosing tapes see
 * no write, but an op from the old sum and the part to the new sum, whose own gradient costs no more. */
#include "runtime/autograd/parts.h"

#include "runtime/ops/builder.h"

static neap_tensor *add_to_selected_backward(builder *b, grad_call *call, int input) {
    return input == 0 ? call->grad : unary_with(b, &select_op, call->grad, *call->attrs);
}

static neap_tensor *add_to_sliced_backward(builder *b, grad_call *call, int input) {
    return input == 0 ? call->grad : unary_with(b, &slice_op, call->grad, *call->attrs);
}

static const neap_op add_to_selected_op = {.name = "select", .backward = add_to_selected_backward},
                     add_to_sliced_op = {.name = "slice", .backward = add_to_sliced_backward};

/* Gives a stand-in for the new sum. If the write then fails, no gradient ever reaches its node. */
static neap_status record_addition(builder *b, const tape_node *node, neap_tensor *sum, neap_tensor *grad,
                                   neap_tensor **out) {
    const op_call call = {b->context, node->op == &select_op ? &add_to_selected_op : &add_to_sliced_op,
                          (neap_tensor *[]){sum, grad}, 2, &node->attrs};
    TRY(tensor_view(b->context, sum, &sum->layout, out));
    neap_tensor *outputs[NEAP_MAX_RESULTS] = {builder_own(b, *out)};
    TRY(tape_record(&call, outputs, nullptr));
    return tape_prepare_rebind(b->context);
}

neap_status add_to_part(neap_context *context, const tape_node *node, neap_tensor *sum, neap_tensor *grad) {
    neap_tape *const enclosing = context->tape;
    neap_tensor *new_sum = nullptr;
    builder b;
    builder_start(&b, context);
    if (enclosing)
        builder_check(&b, record_addition(&b, node, sum, grad, &new_sum));
    context->tape = nullptr;
    binary(&b, &add__op, unary_with(&b, node->op, sum, node->attrs), grad);
    context->tape = enclosing;
    if (enclosing && !b.status)
        tape_rebind(context, sum, new_sum);
    return builder_finish(&b, nullptr, nullptr);
}
