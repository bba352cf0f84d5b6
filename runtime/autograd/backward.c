/* The walk back along a tape.
 *
 * Gradient rules are made of ordinary ops, so the tapes of enclosing calls record them: that is all there is
 * to higher derivatives. A node either adds all of its gradients or none, so a walk that ran out of memory
 * can go on later. */
#include "runtime/autograd/parts.h"
#include "runtime/core/heap.h"
#include "runtime/ops/builder.h"

enum { FEW_INPUTS = 4 };

static neap_status check_unchanged(const tape_node *node, const taped_tensor *saved, int count) {
    for (int i = 0; i < count; i++)
        if (saved[i].tensor && tensor_version(saved[i].tensor) != saved[i].version)
            return invalid(
                "the gradient of %s needs a tensor of shape %s that has since been changed in place "
                "(change a clone instead)",
                node->op->name, shape_text(&saved[i].layout).text);
    return NEAP_OK;
}

/* Undoes broadcasting, promotion and a move. */
static neap_tensor *conformed(builder *b, neap_tensor *grad, const neap_layout *input) {
    const neap_layout *layout = &grad->layout;
    if (!same_shape(layout, input)) {
        const int extra = layout->rank - input->rank;
        unsigned dims = 0;
        bool keepdim = false;
        for (int d = 0; d < layout->rank; d++) {
            const bool was_stretched = d >= extra && layout->shape[d] != input->shape[d - extra];
            dims |= (unsigned)(d < extra || was_stretched) << d;
            keepdim |= was_stretched;
        }
        grad = reshaped(b, reduced(b, &sum_op, grad, dims, keepdim), input);
    }
    return moved(b, cast(b, grad, input->dtype), input->device);
}

/* The host gets a copy of the gradient, and its answers are copied, because it may change either in place. */
static void apply_custom_rule(builder *b, const tape_node *node, neap_tensor *grad, neap_tensor **grads) {
    neap_tensor **inputs = grads + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i].tensor;
    grad = unary(b, &clone_op, grad);
    if (!grad)
        return;
    const neap_custom_rule *rule = &node->custom->rule;
    b->status = rule->backward(rule->user, grad, node->outputs[0].tensor, inputs, node->input_count, grads);
    for (int i = 0; i < node->input_count; i++) {
        neap_tensor *given = grads[i];
        const neap_layout *input = &node->inputs[i].layout;
        const bool wanted = given && node->inputs[i].slot >= 0 && !b->status;
        if (wanted && !shape_broadcasts_to(input, &given->layout))
            builder_check(
                b, invalid("a custom op's backward gave shape %s for its tensor input %d, which has shape %s",
                           shape_text(&given->layout).text, i + 1, shape_text(input).text));
        grads[i] = wanted ? unary(b, &clone_op, given) : nullptr;
        neap_release(given);
    }
}

static void apply_rule(builder *b, const tape_node *node, neap_tensor *grad, neap_tensor **grads) {
    grad_call call = {.op = node->op,
                      .attrs = &node->attrs,
                      .grad = grad,
                      .inputs = node->inputs,
                      .outputs = node->outputs};
    for (int i = 0; i < node->input_count && !b->status; i++)
        grads[i] = node->inputs[i].slot >= 0 ? node->op->backward(b, &call, i) : nullptr;
}

static void exchange(neap_tensor **a, neap_tensor **b) {
    neap_tensor *kept = *a;
    *a = *b;
    *b = kept;
}

/* Each entry of `grads` is exchanged with the sum that it replaces, so that a failure can be undone. */
static void accumulate(builder *b, neap_tape *tape, const tape_node *node, neap_tensor **grads) {
    int done = 0;
    for (; done < node->input_count; done++) {
        const taped_tensor *input = &node->inputs[done];
        neap_tensor *unchanged = input->slot >= 0 ? tape->gradients[input->slot] : nullptr, *sum = unchanged;
        if (grads[done]) {
            sum = conformed(b, grads[done], &input->layout);
            sum = unchanged ? plus(b, unchanged, sum) : sum;
        }
        if (b->status)
            break;
        grads[done] = neap_retain(sum);
        if (input->slot >= 0)
            exchange(&grads[done], &tape->gradients[input->slot]);
    }
    while (done-- > 0) {
        if (b->status && node->inputs[done].slot >= 0)
            exchange(&grads[done], &tape->gradients[node->inputs[done].slot]);
        neap_release(grads[done]);
    }
}

static bool adds_in_place(const neap_tape *tape, const tape_node *node) {
    if (!node->op->selects_part)
        return false;
    const neap_tensor *sum = tape->gradients[node->inputs[0].slot];
    return sum && sum->layout.contiguous && tensor_is_exclusive(sum);
}

static neap_status pass_through(neap_tape *tape, const tape_node *node, neap_tensor *grad) {
    TRY(check_unchanged(node, node->inputs, node->input_count));
    TRY(check_unchanged(node, node->outputs, SAVEABLE_OUTPUTS));
    if (adds_in_place(tape, node))
        return add_to_part(tape->context, node, tape->gradients[node->inputs[0].slot], grad);
    builder b;
    builder_start(&b, tape->context);
    /* The second half is for a custom rule's inputs. */
    neap_tensor *few[2 * FEW_INPUTS] = {nullptr};
    neap_tensor **grads =
        node->input_count <= FEW_INPUTS ? few : builder_list(&b, nullptr, 2 * node->input_count);
    if (grads) {
        (node->custom ? apply_custom_rule : apply_rule)(&b, node, grad, grads);
        if (!b.status)
            accumulate(&b, tape, node, grads);
    }
    return builder_finish(&b, nullptr, nullptr);
}

static neap_status start_walk(neap_tape *tape, neap_tensor *result) {
    if (!result || result->layout.numel != 1)
        return invalid(
            "the function must return a tensor of one element, got %s%s (reduce it with sum or mean)",
            result ? "shape " : "none", result ? shape_text(&result->layout).text : "");
    if (!dtype_is_float(result->layout.dtype))
        return invalid("the function must return a float tensor, got %s",
                       neap_dtype_name(result->layout.dtype));
    int64_t slot;
    TRY(tape_find_slot(tape, result, &slot));
    if (!tape->gradients && !(tape->gradients = heap_alloc(tape->slot_count, sizeof(void *))))
        return NEAP_NO_MEMORY;
    if (slot >= 0) {
        builder b;
        builder_start(&b, tape->context);
        TRY(builder_finish(&b, filled(&b, &result->layout, 1), &tape->gradients[slot]));
    }
    tape->phase = TAPE_WALKING;
    return NEAP_OK;
}

/* A gradient that the caller gets shares its memory with nothing else. */
static neap_status make_separate(neap_tape *tape, const tape_source *source) {
    neap_tensor **slot = &tape->gradients[source->slot], *grad = *slot, *separate;
    if (grad && grad->layout.contiguous && neap_owned_bytes(grad) == layout_bytes(&grad->layout) &&
        tensor_is_exclusive(grad))
        return NEAP_OK;
    builder b;
    builder_start(&b, tape->context);
    TRY(builder_finish(&b, grad ? unary(&b, &clone_op, grad) : filled(&b, &source->tensor->layout, 0),
                       &separate));
    neap_release(grad);
    *slot = separate;
    return NEAP_OK;
}

static neap_status walk(neap_tape *tape, neap_tensor *result, neap_tensor **out) {
    if (tape->phase == TAPE_SPENT)
        return invalid("this tape has already given its gradients");
    tape_stop(tape);
    if (tape->phase == TAPE_STOPPED)
        TRY(start_walk(tape, result));
    for (; tape->last; tape_drop_last(tape)) {
        const int64_t slot = tape->last->outputs[0].slot;
        if (slot < 0 || !tape->gradients[slot])
            continue;
        TRY(pass_through(tape, tape->last, tape->gradients[slot]));
        neap_release(tape->gradients[slot]);
        tape->gradients[slot] = nullptr;
    }
    for (int i = 0; i < tape->source_count; i++)
        TRY(make_separate(tape, &tape->sources[i]));
    for (int i = 0; i < tape->source_count; i++)
        out[i] = neap_retain(tape->gradients[tape->sources[i].slot]);
    for (int i = 0; i < tape->source_count; i++) {
        neap_release(tape->gradients[tape->sources[i].slot]);
        tape->gradients[tape->sources[i].slot] = nullptr;
    }
    tape->phase = TAPE_SPENT;
    return NEAP_OK;
}

neap_status neap_tape_gradients(neap_tape *tape, neap_tensor *result, neap_tensor **out) {
    return error_in("grad", walk(tape, result, out));
}
