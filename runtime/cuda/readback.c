/* Read-backs: a tensor's elements on their way to the CPU, for a caller that cannot wait for them. */
#include "runtime/autograd/tape.h"
#include "runtime/cuda/faults.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/builder.h"

struct neap_readback {
    neap_tensor *result;
    parcel *elements; /* NULL once they are in the result */
    fault_snapshot faults;
    allocation claim; /* keeps the account of the faults open */
};

static neap_status fetch(neap_context *context, const neap_layout *dense, neap_readback *readback) {
    neap_layout on_cpu = *dense;
    on_cpu.device = NEAP_CPU;
    TRY(tensor_new(context, &on_cpu, &readback->result));
    TRY(memory_acquire(context->accounts[NEAP_CUDA], 1, false, &readback->claim));
    TRY(gpu_enter());
    const neap_status status = faults_fetch(readback->claim.payer, &readback->faults);
    return gpu_leave(status ? status : parcel_fetch(dense, 0, dense->numel, &readback->elements));
}

static neap_status start(neap_context *context, neap_tensor *tensor, neap_readback *readback) {
    if (!tensor)
        return invalid("the tensor is a null pointer");
    if (tape_tracks(context, tensor))
        return invalid("has no gradient, but the tensor is being differentiated (detach it)");
    builder b;
    builder_start(&b, context);
    if (is_freezing(context))
        return settle_all(context);
    if (tensor->layout.device == NEAP_CPU)
        return builder_finish(&b, unary(&b, &clone_op, tensor), &readback->result);
    const neap_tensor *dense = unary(&b, &contiguous_op, tensor);
    if (dense && builder_check(&b, settle_for_reading(dense)))
        b.status = fetch(context, &dense->layout, readback);
    return builder_finish(&b, nullptr, nullptr);
}

neap_status neap_readback_start(neap_context *context, neap_tensor *tensor, neap_readback **out) {
    neap_readback *made = memory_new(context->accounts[NEAP_CPU], sizeof *made);
    const neap_status status = made ? start(context, tensor, made) : NEAP_NO_MEMORY;
    if (status)
        neap_readback_release(made);
    else
        *out = made;
    return error_in("readback", status);
}

neap_status neap_readback_ready(const neap_readback *readback, bool *out) {
    *out = true;
    if (!readback->elements)
        return NEAP_OK;
    TRY(error_in("ready", gpu_enter()));
    return error_in("ready", gpu_leave(parcel_poll(readback->elements, out)));
}

static void release_elements(neap_readback *readback) {
    if (gpu_is_open())
        parcel_release(readback->elements);
    readback->elements = nullptr;
}

static neap_status collect(neap_readback *readback) {
    const neap_layout *result = &readback->result->layout;
    TRY(faults_raise(&readback->faults));
    TRY(parcel_read(readback->elements, result->data, layout_bytes(result)));
    release_elements(readback);
    return NEAP_OK;
}

neap_status neap_readback_result(neap_readback *readback, neap_tensor **out) {
    if (readback->elements) {
        TRY(error_in("result", gpu_enter()));
        TRY(error_in("result", gpu_leave(collect(readback))));
    }
    *out = neap_retain(readback->result);
    return NEAP_OK;
}

void neap_readback_release(neap_readback *readback) {
    if (!readback)
        return;
    release_elements(readback);
    neap_release(readback->result);
    memory_release(&readback->claim);
    memory_free(readback);
}
