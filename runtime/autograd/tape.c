/* Recording on tapes. backward.c walks them. */
#include "runtime/autograd/tape.h"

#include "runtime/core/heap.h"

static neap_status track(neap_tape *tape, const neap_tensor *tensor, int64_t *slot) {
    TRY(tracked_reserve(&tape->tracked));
    *slot = tape->slot_count++;
    tracked_put(&tape->tracked, (tracked_entry){tensor->id, tensor_version(tensor), *slot});
    return NEAP_OK;
}

static neap_status add_source(neap_tape *tape, neap_tensor *tensor) {
    if (!tensor)
        return invalid("a tensor of 'wrt' is a null pointer");
    if (!dtype_is_float(tensor->layout.dtype))
        return invalid("'wrt' must hold float tensors, got %s of shape %s",
                       neap_dtype_name(tensor->layout.dtype), shape_text(&tensor->layout).text);
    tape_source *source = &tape->sources[tape->source_count++];
    source->tensor = neap_retain(tensor);
    TRY(tape_find_slot(tape, tensor, &source->slot));
    return source->slot < 0 ? track(tape, tensor, &source->slot) : NEAP_OK;
}

neap_status neap_tape_begin(neap_context *context, neap_tensor *const *wrt, int count, neap_tape **out) {
    neap_tape *tape = heap_alloc(1, sizeof *tape + max_i64(count, 0) * sizeof *tape->sources);
    if (!tape)
        return error_in("grad", NEAP_NO_MEMORY);
    tape->context = context;
    tape->outer = context->tape;
    context->tape = tape;
    neap_status status = NEAP_OK;
    for (int i = 0; i < count && !status; i++)
        status = add_source(tape, wrt[i]);
    if (status)
        neap_tape_free(tape);
    else
        *out = tape;
    return error_in("grad", status);
}

void tape_stop(neap_tape *tape) {
    if (tape->phase != TAPE_RECORDING)
        return;
    neap_tape **link = &tape->context->tape;
    while (*link != tape)
        link = &(*link)->outer;
    *link = tape->outer;
    tape->phase = TAPE_STOPPED;
}

void shared_rule_release(shared_rule *shared) {
    if (!shared || --shared->references > 0)
        return;
    if (shared->rule.release)
        shared->rule.release(shared->rule.user);
    free(shared);
}

void tape_drop_last(neap_tape *tape) {
    tape_node *node = tape->last;
    tape->last = node->previous;
    for (int i = 0; i < node->input_count; i++)
        neap_release(node->inputs[i].tensor);
    for (int i = 0; i < SAVEABLE_OUTPUTS; i++)
        neap_release(node->outputs[i].tensor);
    shared_rule_release(node->custom);
    free(node);
}

void neap_tape_free(neap_tape *tape) {
    if (!tape)
        return;
    tape_stop(tape);
    while (tape->last)
        tape_drop_last(tape);
    for (int64_t slot = 0; tape->gradients && slot < tape->slot_count; slot++)
        neap_release(tape->gradients[slot]);
    for (int i = 0; i < tape->source_count; i++)
        neap_release(tape->sources[i].tensor);
    free(tape->gradients);
    free(tape->tracked.entries);
    free(tape);
}

neap_status tape_find_slot(const neap_tape *tape, const neap_tensor *tensor, int64_t *slot) {
    const tracked_entry *entry = tensor ? tracked_find(&tape->tracked, tensor->id) : nullptr;
    *slot = entry ? entry->slot : -1;
    if (entry && entry->version != tensor_version(tensor))
        return invalid(
            "a tensor of shape %s that is being differentiated was changed in place, by element or "
            "through another view, so its gradient is unknown (use where, cat or stack instead)",
            shape_text(&tensor->layout).text);
    return NEAP_OK;
}

static bool tracks_any(const neap_tape *tape, neap_tensor *const *tensors, int count) {
    for (int i = 0; i < count; i++)
        if (tensors[i] && tracked_find(&tape->tracked, tensors[i]->id))
            return true;
    return false;
}

bool tape_tracks(const neap_context *context, const neap_tensor *tensor) {
    const neap_tape *tape = context->tape;
    while (tape && !tracked_find(&tape->tracked, tensor->id))
        tape = tape->outer;
    return tape != nullptr;
}

static void remember(taped_tensor *taped, neap_tensor *tensor, bool saves) {
    if (!tensor)
        return;
    taped->layout = tensor->layout;
    taped->tensor = saves ? neap_retain(tensor) : nullptr;
    taped->version = tensor_version(tensor);
}

/* A node that fails halfway stays on the tape, where no gradient ever reaches it. */
static neap_status add_node(neap_tape *tape, const op_call *call, neap_tensor *const *outputs,
                            shared_rule *custom) {
    tape_node *node = heap_alloc(1, sizeof *node + call->input_count * sizeof *node->inputs);
    if (!node)
        return NEAP_NO_MEMORY;
    node->previous = tape->last;
    tape->last = node;
    node->op = call->op;
    node->attrs = *call->attrs;
    node->input_count = call->input_count;
    node->outputs[0].slot = -1;
    if ((node->custom = custom))
        custom->references++;
    unsigned saves = custom ? SAVE_OUTPUT : 0;
    for (int i = 0; i < call->input_count; i++) {
        TRY(tape_find_slot(tape, call->inputs[i], &node->inputs[i].slot));
        saves |= i < SAVEABLE_INPUTS && node->inputs[i].slot >= 0 ? call->op->saves[i] : 0;
    }
    for (int i = 0; i < call->input_count; i++)
        remember(&node->inputs[i], call->inputs[i],
                 custom || (i < SAVEABLE_INPUTS && (saves & SAVE_FIRST << i)));
    for (int i = 0; i < SAVEABLE_OUTPUTS; i++)
        remember(&node->outputs[i], outputs[i], saves & SAVE_OUTPUT << i);
    return track(tape, outputs[0], &node->outputs[0].slot);
}

neap_status tape_record(const op_call *call, neap_tensor *const *outputs, shared_rule *custom) {
    if (!dtype_is_float(outputs[0]->layout.dtype))
        return NEAP_OK;
    for (neap_tape *tape = call->context->tape; tape; tape = tape->outer)
        if (tracks_any(tape, call->inputs, call->input_count))
            TRY(add_node(tape, call, outputs, custom));
    return NEAP_OK;
}

/* Spares most writes a look at every source. The sources have the first slots. */
static bool may_be_in_source(const neap_tape *tape, const neap_tensor *tensor) {
    const tracked_entry *entry = tracked_find(&tape->tracked, tensor->id);
    return tensor_was_viewed(tensor) || tensor->storage->sharing ||
           (entry && entry->slot < tape->source_count);
}

neap_status tape_check_destination(const neap_context *context, const neap_tensor *destination) {
    for (const neap_tape *tape = context->tape; tape; tape = tape->outer)
        for (int i = 0, count = may_be_in_source(tape, destination) ? tape->source_count : 0; i < count; i++)
            if (storages_overlap(tape->sources[i].tensor->storage, destination->storage))
                return invalid(
                    "cannot change in place a tensor of shape %s while a gradient is being taken with "
                    "respect to it",
                    shape_text(&tape->sources[i].tensor->layout).text);
    return NEAP_OK;
}

/* The other views of a tracked destination are tracked or detached, so a later use of one either raises or
 * is meant to be constant. Those of an untracked destination would silently pass for constants. */
neap_status tape_check_write(const op_call *call, bool *tracked) {
    for (int i = 0; i < call->input_count; i++)
        if (call->op->writes(call, i))
            TRY(tape_check_destination(call->context, call->inputs[i]));
    for (const neap_tape *tape = call->context->tape; tape; tape = tape->outer) {
        if (!tracks_any(tape, call->inputs, call->input_count))
            continue;
        if (!call->op->compose)
            return invalid(
                "has no gradient, but was given a tensor that is being differentiated (detach it)");
        const neap_tensor *destination = call->inputs[0];
        if (!dtype_is_float(destination->layout.dtype))
            return NEAP_OK;
        if (!tracked_find(&tape->tracked, destination->id) && tensor_was_viewed(destination))
            return invalid(
                "writing a tensor that is being differentiated into a view, or into a tensor that has "
                "views, would lose its gradient (use stack, cat or where, or detach it)");
        *tracked = true;
    }
    return NEAP_OK;
}

neap_status tape_prepare_rebind(neap_context *context) {
    for (neap_tape *tape = context->tape; tape; tape = tape->outer)
        TRY(tracked_reserve(&tape->tracked));
    return NEAP_OK;
}

void tape_rebind(neap_context *context, const neap_tensor *destination, const neap_tensor *value) {
    for (neap_tape *tape = context->tape; tape; tape = tape->outer) {
        const tracked_entry *entry = tracked_find(&tape->tracked, value->id);
        tracked_put(&tape->tracked,
                    (tracked_entry){destination->id, tensor_version(destination), entry ? entry->slot : -1});
    }
}
