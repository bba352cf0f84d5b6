/* How an op writes in place: what it may write to, overlap with its sources, and writes under a tape. */
#include "runtime/autograd/tape.h"
#include "runtime/ops/builder.h"

static const char *last_byte(const neap_layout *layout) {
    return layout_at(layout, layout_offset(layout, layout->numel - 1) + 1) - 1;
}

static bool may_overlap(const neap_tensor *a, const neap_tensor *b) {
    return storages_overlap(a->storage, b->storage) && a->layout.numel > 0 && b->layout.numel > 0 &&
           (const char *)a->layout.data <= last_byte(&b->layout) &&
           (const char *)b->layout.data <= last_byte(&a->layout);
}

/* With one destination, a source with the very same elements is safe: each is read before it is written. */
static bool is_overwritten(const op_call *call, const neap_tensor *source) {
    for (int i = 0; i < call->input_count; i++)
        if (may_overlap(source, call->inputs[i]) && call->op->writes(call, i) &&
            !(call->input_count == 2 && same_elements(&source->layout, input_layout(call, i))))
            return true;
    return false;
}

static uint64_t source_versions(const op_call *call) {
    uint64_t sum = 0;
    for (int i = 0; i < call->input_count; i++)
        sum += call->op->writes(call, i) ? 0 : tensor_version(call->inputs[i]);
    return sum;
}

/* Returns whether any source may share a storage with a destination, which shows in its version. That spares
 * an optimizer from comparing each of its hundreds of tensors with every other. */
static bool mark_destinations(const op_call *call) {
    const uint64_t before = source_versions(call);
    bool is_shared = false;
    for (int i = 0; i < call->input_count; i++)
        if (call->op->writes(call, i)) {
            tensor_mark_written(call->inputs[i]);
            is_shared |= call->inputs[i]->storage->sharing != STORAGE_PRIVATE;
        }
    return is_shared || source_versions(call) != before;
}

static void write_now(builder *b, const op_call *call, const op_plan *plan) {
    op_call separate = *call;
    neap_tensor **inputs = nullptr;
    const bool shares_storage = mark_destinations(call);
    for (int i = 0; shares_storage && i < call->input_count; i++) {
        if (call->op->writes(call, i) || !is_overwritten(call, call->inputs[i]))
            continue;
        if (!inputs && !(separate.inputs = inputs = builder_list(b, call->inputs, call->input_count)))
            return;
        inputs[i] = unary(b, &clone_op, call->inputs[i]);
    }
    if (!b->status)
        b->status = op_launch(&separate, plan, separate.inputs);
}

/* The new value is computed by ordinary ops, from copies that the write cannot spoil. The destination then
 * takes its elements and its place on the tapes. */
static void write_tracked(builder *b, const op_call *call) {
    neap_tensor *destination = call->inputs[0], *source = call->inputs[1];
    neap_tensor *copies[] = {
        unary(b, &clone_op, destination),
        storages_overlap(source->storage, destination->storage) ? unary(b, &clone_op, source) : source};
    op_call pure = *call;
    pure.inputs = copies;
    neap_tensor *value =
        b->status ? nullptr : cast(b, call->op->compose(b, &pure), destination->layout.dtype);
    if (b->status || (b->status = tape_prepare_rebind(call->context)))
        return;
    neap_tensor *operands[] = {destination, value};
    op_call copy = {call->context, &copy__op, operands, 2, call->attrs};
    write_now(b, &copy, &(op_plan){.device = destination->layout.device});
    if (!b->status)
        tape_rebind(call->context, destination, value);
}

neap_status op_write(const op_call *call) {
    op_plan plan;
    TRY(op_infer(call, &plan));
    for (int i = 0; i < call->input_count; i++)
        if (call->op->writes(call, i))
            TRY(neap_check_writable(call->inputs[i]));
    bool tracked = false;
    if (call->context->tape)
        TRY(tape_check_write(call, &tracked));
    builder b;
    builder_start(&b, call->context);
    if (tracked)
        write_tracked(&b, call);
    else
        write_now(&b, call, &plan);
    return builder_finish(&b, nullptr, nullptr);
}
