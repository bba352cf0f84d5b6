/* Profiles: an event for each kernel that a context runs. */
#include "runtime/core/profile.h"

#include "kernels/calls.h"
#include "runtime/core/context.h"
#include "runtime/core/device.h"
#include "runtime/core/error.h"
#include "runtime/core/heap.h"

struct neap_profile {
    neap_context *context; /* NULL once stopped */
    neap_event *events;
    size_t count, capacity;
    int64_t dropped;
};

/* An expanded operand is read only once. */
static int64_t distinct_bytes(const neap_layout *const *operands, int count) {
    int64_t total = 0;
    for (int i = 0; i < count; i++) {
        int64_t bytes = operands[i] ? dtype_size(operands[i]->dtype) : 0;
        for (int d = 0; bytes && d < operands[i]->rank; d++)
            bytes *= operands[i]->strides[d] ? operands[i]->shape[d] : 1;
        total += bytes;
    }
    return total;
}

static int64_t kernel_bytes(const kernel_call *call) {
    return call ? distinct_bytes(call->inputs, call->input_count) +
                      distinct_bytes(call->outputs, call->output_count) + kernel_bytes(call->attached)
                : 0;
}

double kernel_operations(const kernel_call *call) {
    if (!call)
        return 0;
    double elements = call->output_count > 0 ? (double)call->outputs[0]->numel : 0;
    const double products = elements > 0 ? multiply_adds(call->id, call->inputs, call->outputs[0]) : 0;
    if (products > 0)
        elements = 2 * products;
    else if (call->id == KERNEL_FUSED)
        elements *= call->attrs->fused->step_count;
    else if (call->id >= KERNEL_SUM && call->id <= KERNEL_ROW_CROSS_ENTROPY)
        elements = (double)call->inputs[0]->numel;
    for (int i = 0; call->output_count == 0 && i < call->input_count; i++)
        elements += (double)call->inputs[i]->numel;
    return elements + kernel_operations(call->attached);
}

static void note(neap_profile *profile, neap_event event) {
    if (profile->count == NEAP_MAX_EVENTS ||
        heap_reserve(&profile->events, &profile->capacity, profile->count + 1, sizeof event))
        profile->dropped++;
    else
        profile->events[profile->count++] = event;
}

neap_status profile_kernel(neap_context *context, neap_device device, const char *name, kernel_call *call) {
    const backend *own = &backends[device];
    if (own->wait)
        TRY(own->wait());
    const double start = neap_now();
    TRY(own->run(call, context));
    if (own->wait)
        TRY(own->wait());
    /* A job may have paused in the kernel until after the profile ended. */
    if (context->profile)
        note(context->profile, (neap_event){name, device, start, neap_now() - start, kernel_bytes(call),
                                            kernel_operations(call)});
    return NEAP_OK;
}

neap_status neap_profile_start(neap_context *context, neap_profile **out) {
    if (context->profile)
        return error_in("profile", invalid("another profile is under way"));
    if (!(*out = heap_alloc(1, sizeof **out)))
        return error_in("profile", NEAP_NO_MEMORY);
    (*out)->context = context;
    context->profile = *out;
    return NEAP_OK;
}

neap_events neap_profile_stop(neap_profile *profile) {
    if (profile->context)
        profile->context->profile = nullptr;
    profile->context = nullptr;
    return (neap_events){profile->events, (int64_t)profile->count, profile->dropped};
}

void neap_profile_release(neap_profile *profile) {
    if (!profile)
        return;
    neap_profile_stop(profile);
    free(profile->events);
    free(profile);
}
