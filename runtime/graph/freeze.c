/* Freezing: records a function once, on stand-ins for its arguments. */
#include "runtime/core/heap.h"
#include "runtime/graph/frozen.h"
#include "runtime/ops/builder.h"

static neap_layout contiguous_like(const neap_tensor *tensor) {
    neap_layout layout = tensor->layout;
    layout.data = nullptr;
    layout_make_contiguous(&layout);
    return layout;
}

static neap_status add_arguments(neap_plan *frozen, neap_tensor *const *examples, int count,
                                 neap_tensor **stand_ins) {
    if (!(frozen->ports = heap_alloc(count, sizeof *frozen->ports)))
        return NEAP_NO_MEMORY;
    for (int i = 0; i < count; i++) {
        if (!examples[i])
            return invalid("argument %d is a null pointer", i + 1);
        TRY(record_argument(&frozen->recorder, &examples[i]->layout, &stand_ins[i]));
        frozen->ports[frozen->argument_count++] =
            (port){stand_ins[i]->storage->slot, contiguous_like(examples[i]), false};
    }
    return NEAP_OK;
}

static neap_status begin(neap_context *context, neap_tensor *const *examples, int count,
                         neap_tensor **stand_ins, neap_plan **out) {
    if (context->tape)
        return invalid("cannot be called inside grad, since a plan has no gradient (call grad inside the "
                       "frozen function)");
    TRY(settle_all(context));
    neap_plan *frozen = memory_new(context->accounts[NEAP_CPU], sizeof *frozen);
    if (!frozen)
        return NEAP_NO_MEMORY;
    frozen->references = 1;
    frozen->is_recording = true;
    frozen->first_random = context->random;
    recorder_start(&frozen->recorder, context);
    const neap_status status = add_arguments(frozen, examples, count, stand_ins);
    for (int i = 0; status && i < frozen->argument_count; i++)
        neap_release(stand_ins[i]);
    if (status)
        neap_plan_release(frozen);
    else
        *out = frozen;
    return status;
}

neap_status neap_freeze_begin(neap_context *context, neap_tensor *const *examples, int count,
                              neap_tensor **stand_ins, neap_plan **out) {
    return error_in("freeze", begin(context, examples, count < 0 ? 0 : count, stand_ins, out));
}

static bool is_whole_temporary(const recorder *own, const neap_tensor *tensor) {
    const storage *held = tensor->storage;
    return held->state == STORAGE_PENDING && own->recorded.slots[held->slot].kind == SLOT_TEMPORARY &&
           tensor->layout.contiguous && layout_bytes(&tensor->layout) == held->memory.bytes;
}

/* Each result has memory of its own, so any but a whole new tensor is copied. */
static neap_status add_result(neap_plan *frozen, neap_tensor *tensor, port *out) {
    if (!tensor)
        return invalid("a result is a null pointer");
    *out = (port){NO_SLOT, contiguous_like(tensor), true};
    if (tensor->layout.numel == 0)
        return NEAP_OK;
    builder b;
    builder_start(&b, frozen->recorder.context);
    const neap_tensor *whole =
        is_whole_temporary(&frozen->recorder, tensor) ? tensor : unary(&b, &clone_op, tensor);
    if (whole) {
        out->slot = whole->storage->slot;
        frozen->recorder.recorded.slots[out->slot].kind = SLOT_RESULT;
    }
    return builder_finish(&b, nullptr, nullptr);
}

static neap_status make_plan(neap_plan *frozen, neap_tensor *const *results, int count) {
    recorder *own = &frozen->recorder;
    if (own->reseeded)
        return invalid(
            "the function set the random state, but a plan draws afresh each time (seed outside it)");
    port *ports = heap_alloc(frozen->argument_count + count, sizeof *ports);
    if (!ports)
        return NEAP_NO_MEMORY;
    for (int i = 0; i < frozen->argument_count; i++) {
        ports[i] = frozen->ports[i];
        ports[i].is_written = own->recorded.slots[ports[i].slot].written;
    }
    free(frozen->ports);
    frozen->ports = ports;
    for (int i = 0; i < count; i++)
        TRY(add_result(frozen, results[i], &ports[frozen->argument_count + frozen->result_count++]));
    for (size_t i = 0; i < own->recorded.slot_count; i++)
        frozen->has_loans |= slot_is_lent(&own->recorded.slots[i]);
    size_t key_length;
    TRY(recorder_finish_key(own, &key_length));
    return plan_new(&own->recorded, key_length, &frozen->plan);
}

/* No op has run, so no number has been drawn. */
static void stop_recording(neap_plan *frozen) {
    recorder *own = &frozen->recorder;
    frozen->draws = own->context->random.counter - frozen->first_random.counter;
    own->context->random = frozen->first_random;
    while (own->pending.next != &own->pending)
        tensor_end_pending(pending_tensor(own->pending.next));
    recorder_stop(own);
    frozen->is_recording = false;
}

neap_status neap_freeze_end(neap_plan *frozen, neap_tensor *const *results, int count) {
    if (frozen->recorder.context->recorder != &frozen->recorder)
        return error_in("freeze", invalid("this plan is not the one that is recording"));
    const neap_status status = make_plan(frozen, results, count < 0 ? 0 : count);
    stop_recording(frozen);
    return error_in("freeze", status);
}

int neap_plan_results(const neap_plan *frozen) {
    return frozen->result_count;
}

neap_status neap_plan_describe(const neap_plan *frozen, neap_plan_format format, neap_tensor **out) {
    return error_in("explain", frozen->plan
                                   ? plan_describe(frozen->recorder.context, frozen->plan, format, out)
                                   : invalid("the plan was never finished"));
}

void neap_plan_release(neap_plan *frozen) {
    if (!frozen || !reference_drop(&frozen->references))
        return;
    if (frozen->is_recording)
        stop_recording(frozen);
    session_free(frozen, frozen->idle);
    plan_free(frozen->plan);
    recorder_reset(&frozen->recorder);
    recorder_destroy(&frozen->recorder);
    free(frozen->ports);
    memory_free(frozen);
}
