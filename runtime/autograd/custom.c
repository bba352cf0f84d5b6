/* Ops whose value and gradient rule come from the host. */
#include "runtime/autograd/tape.h"
#include "runtime/core/heap.h"
#include "runtime/ops/builder.h"

static const neap_op custom_op = {.name = "custom_op"};

/* The result is a copy: the host may have returned an input, or a buffer that it will use again. */
static neap_status attach(const op_call *call, neap_tensor *value, shared_rule *shared, neap_tensor **out) {
    if (tape_tracks(call->context, value))
        return invalid("forward used a tensor that is being differentiated but is not one of its inputs, so "
                       "backward could not give it a gradient (pass it as an argument)");
    builder b;
    builder_start(&b, call->context);
    neap_tensor *outputs[NEAP_MAX_RESULTS] = {unary(&b, &clone_op, value)};
    if (outputs[0])
        builder_check(&b, tape_record(call, outputs, shared));
    return builder_finish(&b, outputs[0], out);
}

neap_status neap_attach_rule(neap_context *context, neap_tensor *value, neap_tensor *const *inputs, int count,
                             neap_custom_rule rule, neap_tensor **out) {
    shared_rule *shared = heap_alloc(1, sizeof *shared);
    if (!shared) {
        if (rule.release)
            rule.release(rule.user);
        return error_in(custom_op.name, NEAP_NO_MEMORY);
    }
    *shared = (shared_rule){1, rule};
    neap_status status =
        attach(&(op_call){context, &custom_op, inputs, count, &no_attrs}, value, shared, out);
    shared_rule_release(shared);
    return error_in(custom_op.name, status);
}
