/* Runs a frozen plan on the caller's tensors. */
#include "kernels/keys.h"
#include "runtime/autograd/tape.h"
#include "runtime/core/heap.h"
#include "runtime/graph/frozen.h"

enum { END_OF_CHAIN = -1 };

static int port_count(const neap_plan *frozen) {
    return frozen->argument_count + frozen->result_count;
}

void session_free(const neap_plan *frozen, session *freed) {
    for (int i = 0; freed && i < port_count(frozen); i++)
        neap_release(freed->ports[i].stage);
    if (freed)
        executor_free(freed->executor);
    free(freed);
}

static neap_status session_new(neap_plan *frozen, session **out) {
    const recording *recorded = &frozen->recorder.recorded;
    session *made = heap_alloc(1, sizeof *made + port_count(frozen) * sizeof *made->ports);
    if (!made || executor_new(frozen->recorder.context, frozen->plan, &made->executor)) {
        free(made);
        return NEAP_NO_MEMORY;
    }
    executor *run = made->executor;
    for (size_t i = 0; i < recorded->slot_count; i++)
        run->addresses[i] =
            recorded->slots[i].kind == SLOT_NUMBER ? &recorded->slots[i].number : recorded->slots[i].data;
    run->calls = recorded->calls;
    run->shifts_random = run->keeps_scratch = true;
    run->random_base = frozen->first_random;
    *out = made;
    return NEAP_OK;
}

static neap_status check_tensor(const neap_plan *frozen, int i, const neap_tensor *tensor) {
    const bool is_input = i < frozen->argument_count;
    const char *role = is_input ? "input" : "output";
    const int number = 1 + (is_input ? i : i - frozen->argument_count);
    if (!tensor)
        return invalid("%s %d is a null pointer", role, number);
    const neap_layout *wanted = &frozen->ports[i].layout, *given = &tensor->layout;
    if (given->dtype != wanted->dtype || given->device != wanted->device || !same_shape(given, wanted))
        return invalid("%s %d must be %s %s on %s, as it was frozen, got %s %s on %s", role, number,
                       neap_dtype_name(wanted->dtype), shape_text(wanted).text,
                       neap_device_name(wanted->device), neap_dtype_name(given->dtype),
                       shape_text(given).text, neap_device_name(given->device));
    const neap_context *context = frozen->recorder.context;
    if (context->tape && tape_tracks(context, tensor))
        return invalid(
            "has no gradient, but %s %d is being differentiated (call grad inside the frozen function)", role,
            number);
    if (tensor->storage->state != STORAGE_READY)
        TRY(settle_for_reading(tensor));
    if (!frozen->ports[i].is_written)
        return NEAP_OK;
    TRY(neap_check_writable(tensor));
    return tape_check_destination(context, tensor);
}

static neap_status check_tapes(const neap_plan *frozen) {
    for (const neap_tape *tape = frozen->recorder.context->tape; tape; tape = tape->outer)
        for (int i = 0; i < tape->source_count; i++)
            if (recorder_captured(&frozen->recorder, tape->sources[i].tensor->storage))
                return invalid("has no gradient, but uses a tensor that is being differentiated (call grad "
                               "inside the frozen function)");
    return NEAP_OK;
}

/* A job could be paused in the middle of an op when a loan ends. */
static neap_status check_loans(const neap_plan *frozen, bool is_job) {
    if (!frozen->has_loans)
        return NEAP_OK;
    const recording *recorded = &frozen->recorder.recorded;
    for (const graph_slot *slot = recorded->slots; slot < recorded->slots + recorded->slot_count; slot++)
        if (slot_is_lent(slot) && (is_job || slot->storage->state == STORAGE_REVOKED))
            return invalid("the plan captured lent memory, which %s (pass it as an input instead)",
                           is_job ? "a job cannot use" : "has been revoked");
    return NEAP_OK;
}

/* All storages that may overlap others are in one chain. */
static int chain_of(const neap_plan *frozen, const storage *held) {
    return held->sharing ? 0 : (int)((pair_hash(0, (uintptr_t)held) >> 32) * port_count(frozen) >> 32);
}

/* So that no port is compared with every other. In each chain, those that are written come first. */
static void chain_ports(const neap_plan *frozen, session *own) {
    for (int i = 0; i < port_count(frozen); i++)
        own->ports[i].first_in_chain = END_OF_CHAIN;
    for (int written = false; written <= true; written++)
        for (int i = 0; i < port_count(frozen); i++) {
            if (frozen->ports[i].is_written != written)
                continue;
            int *first = &own->ports[chain_of(frozen, own->ports[i].given->storage)].first_in_chain;
            own->ports[i].next_in_chain = *first;
            *first = i;
        }
}

/* Whether a write through the port, or to its storage, could be seen another way during the run. */
static bool is_entangled(const neap_plan *frozen, const session *own, int i) {
    const storage *held = own->ports[i].given->storage;
    const graph_slot *captured = recorder_captured(&frozen->recorder, held);
    const bool is_written = frozen->ports[i].is_written;
    bool entangled = captured && (is_written || captured->written);
    /* Outputs give way to inputs, so an input need not look at them. */
    const int end = i < frozen->argument_count ? frozen->argument_count : port_count(frozen);
    for (int other = own->ports[chain_of(frozen, held)].first_in_chain;
         !entangled && other != END_OF_CHAIN && (is_written || frozen->ports[other].is_written);
         other = own->ports[other].next_in_chain)
        entangled = other != i && other < end && storages_overlap(own->ports[other].given->storage, held);
    return entangled;
}

static neap_status copy(neap_context *context, const neap_tensor *to, const neap_tensor *from) {
    if (to->storage->state == STORAGE_REVOKED)
        return settle_for_writing(to);
    const neap_layout *input = &from->layout, *output = &to->layout;
    kernel_call call = {.id = KERNEL_COPY,
                        .inputs = &input,
                        .input_count = 1,
                        .outputs = &output,
                        .output_count = 1,
                        .attrs = &no_attrs};
    return launch_kernel(context, output->device, "copy_", &call, nullptr);
}

static neap_status connect_port(const neap_plan *frozen, session *own, int i, bool isolates) {
    const port *end = &frozen->ports[i];
    const bool is_input = i < frozen->argument_count;
    neap_tensor *given = own->ports[i].given, **stage = &own->ports[i].stage;
    own->ports[i].is_staged = false;
    if (end->slot == NO_SLOT)
        return NEAP_OK;
    const bool entangled = given->layout.numel > 0 && is_entangled(frozen, own, i);
    if (entangled && is_input)
        return invalid("input %d shares memory with another input or a captured tensor, and the plan writes "
                       "to one of them (clone it)",
                       i + 1);
    if (given->layout.numel > 0 && (entangled || !given->layout.contiguous || (isolates && is_input))) {
        if (!*stage)
            TRY(tensor_new(frozen->recorder.context, &end->layout, stage));
        if (is_input)
            TRY(copy(frozen->recorder.context, *stage, given));
        own->ports[i].is_staged = true;
    }
    own->executor->addresses[end->slot] = (own->ports[i].is_staged ? *stage : given)->layout.data;
    return NEAP_OK;
}

static neap_status prepare(neap_plan *frozen, session *own, neap_tensor *const *inputs,
                           neap_tensor *const *outputs, bool isolates) {
    for (int i = 0; i < port_count(frozen); i++) {
        own->ports[i].given = i < frozen->argument_count ? inputs[i] : outputs[i - frozen->argument_count];
        TRY(check_tensor(frozen, i, own->ports[i].given));
    }
    chain_ports(frozen, own);
    for (int i = 0; i < port_count(frozen); i++)
        TRY(connect_port(frozen, own, i, isolates));
    TRY(executor_reserve(own->executor));
    neap_context *context = frozen->recorder.context;
    own->executor->next = 0;
    own->executor->pacer = nullptr;
    own->executor->random = context->random;
    context->random.counter += frozen->draws;
    return NEAP_OK;
}

neap_status session_begin(neap_plan *frozen, neap_tensor *const *inputs, int input_count,
                          neap_tensor *const *outputs, int output_count, bool isolates, session **out) {
    if (!frozen->plan)
        return invalid("the plan was never finished");
    if (input_count != frozen->argument_count || output_count != frozen->result_count)
        return invalid("takes %d inputs and %d outputs, got %d and %d", frozen->argument_count,
                       frozen->result_count, input_count, output_count);
    TRY(settle_all(frozen->recorder.context));
    TRY(check_tapes(frozen));
    TRY(check_loans(frozen, isolates));
    session *own = frozen->idle;
    frozen->idle = nullptr;
    if (!own)
        TRY(session_new(frozen, &own));
    const neap_status status = prepare(frozen, own, inputs, outputs, isolates);
    if (status)
        session_end(frozen, own, status);
    else
        *out = own;
    return status;
}

void session_mark_written(const neap_plan *frozen, const session *own) {
    const recording *recorded = &frozen->recorder.recorded;
    for (const graph_slot *slot = recorded->slots; slot < recorded->slots + recorded->slot_count; slot++)
        if (slot->storage && slot->written)
            storage_mark_written(slot->storage);
    for (int i = 0; i < port_count(frozen); i++)
        if (frozen->ports[i].is_written)
            tensor_mark_written(own->ports[i].given);
}

neap_status session_end(neap_plan *frozen, session *own, neap_status status) {
    for (int i = 0; !status && i < port_count(frozen); i++)
        if (own->ports[i].is_staged && frozen->ports[i].is_written)
            status = copy(frozen->recorder.context, own->ports[i].given, own->ports[i].stage);
    session_free(frozen, frozen->idle);
    frozen->idle = own;
    return status;
}

/* The host may let go of the ports, or run this plan again, which takes another session. */
static neap_status finish_after_reclaiming(neap_plan *frozen, session *own) {
    const neap_reclaimer host = frozen->recorder.context->reclaimer;
    for (int i = 0; i < port_count(frozen); i++)
        neap_retain(own->ports[i].given);
    host.reclaim(host.user);
    neap_status status = check_loans(frozen, false);
    for (int i = 0; !status && i < port_count(frozen); i++)
        status = check_tensor(frozen, i, own->ports[i].given);
    status = session_end(frozen, own, status ? status : executor_run(own->executor));
    for (int i = 0; i < port_count(frozen); i++)
        neap_release(own->ports[i].given);
    return status;
}

/* A run that has begun may have written, so a caller must not take its failure for one that it can repeat. */
static neap_status run(neap_plan *frozen, neap_tensor *const *inputs, int input_count,
                       neap_tensor *const *outputs, int output_count) {
    session *own = nullptr;
    TRY(session_begin(frozen, inputs, input_count, outputs, output_count, false, &own));
    session_mark_written(frozen, own);
    neap_status status = executor_run(own->executor);
    if (status == NEAP_NO_MEMORY && frozen->recorder.context->reclaimer.reclaim) {
        reference_take(&frozen->references);
        status = finish_after_reclaiming(frozen, own);
        neap_plan_release(frozen);
    } else {
        status = session_end(frozen, own, status);
    }
    return status == NEAP_NO_MEMORY ? NEAP_INVALID : status;
}

neap_status neap_plan_run(neap_plan *frozen, neap_tensor *const *inputs, int input_count,
                          neap_tensor *const *outputs, int output_count) {
    return error_in("plan", run(frozen, inputs, input_count, outputs, output_count));
}

neap_status frozen_make_results(const neap_plan *frozen, neap_tensor **out) {
    for (int i = 0; i < frozen->result_count; i++) {
        const neap_status status =
            tensor_new(frozen->recorder.context, &frozen->ports[frozen->argument_count + i].layout, &out[i]);
        while (status && i-- > 0)
            neap_release(out[i]);
        TRY(status);
    }
    return NEAP_OK;
}

neap_status neap_plan_call(neap_plan *frozen, neap_tensor *const *inputs, int count, neap_tensor **out) {
    TRY(error_in("plan", frozen_make_results(frozen, out)));
    const int results = frozen->result_count;
    const neap_status status = neap_plan_run(frozen, inputs, count, out, results);
    for (int i = 0; status && i < results; i++)
        neap_release(out[i]);
    return status;
}
