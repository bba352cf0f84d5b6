/* Memory that a host lends, and memory whose address it has been given. */
#include "runtime/core/device.h"
#include "runtime/graph/recorder.h"

static neap_status check_strides(const neap_layout *layout) {
    int64_t last = 0;
    for (int d = 0; d < layout->rank && layout->numel > 0; d++) {
        if (layout->strides[d] < 0 || layout->strides[d] > (MAX_ELEMENTS - last) / layout->shape[d])
            return invalid("stride %" PRId64 " of dimension %d is negative or too large", layout->strides[d],
                           d + 1);
        last += (layout->shape[d] - 1) * layout->strides[d];
    }
    return NEAP_OK;
}

static neap_status lend(neap_context *context, const neap_loan *loan, neap_tensor **out) {
    neap_layout layout = {.data = loan->data, .dtype = loan->dtype, .device = loan->device};
    TRY(layout_describe(&layout, loan->rank, loan->shape));
    TRY(shape_check(layout.shape, layout.rank));
    layout_make_contiguous(&layout);
    for (int d = 0; loan->strides && d < layout.rank; d++)
        layout.strides[d] = layout.numel > 0 && layout.shape[d] > 1 ? loan->strides[d] : layout.strides[d];
    layout_refresh(&layout);
    TRY(check_strides(&layout));
    if (layout.numel > 0 && (!loan->data || (uintptr_t)loan->data % dtype_size(loan->dtype) != 0))
        return invalid("the address %p is null, or not aligned for %s", loan->data,
                       neap_dtype_name(loan->dtype));
    TRY(tensor_new(context, &(neap_layout){.dtype = layout.dtype, .device = layout.device, .rank = 1}, out));
    storage *own = (*out)->storage;
    layout.data = layout.numel > 0 ? layout.data : (*out)->layout.data;
    (*out)->layout = layout;
    own->sharing = STORAGE_LENT;
    own->lease = (lease){loan->give_back, loan->user, layout.data,
                         layout.numel > 0 ? layout_at(&layout, layout_offset(&layout, layout.numel - 1) + 1)
                                          : layout.data};
    return NEAP_OK;
}

neap_status neap_lend(neap_context *context, const neap_loan *loan, neap_tensor **out) {
    return error_in("lend", lend(context, loan, out));
}

/* A GPU that has failed runs nothing more, so the memory is free to go either way. */
void lease_end(storage *lent, neap_device device) {
    const lease ended = lent->lease;
    lent->lease = (lease){};
    if (ended.start != ended.end && backends[device].wait)
        backends[device].wait();
    if (ended.give_back)
        ended.give_back(ended.user);
}

bool neap_is_lent(const neap_tensor *tensor) {
    return tensor->storage->sharing == STORAGE_LENT;
}

neap_status neap_revoke(neap_tensor *tensor) {
    storage *own = tensor->storage;
    if (!neap_is_lent(tensor))
        return error_in("revoke", invalid("the tensor's memory is its own, not lent"));
    if (own->state == STORAGE_REVOKED)
        return NEAP_OK;
    TRY(error_in("revoke", settle_for_revoking(tensor)));
    own->state = STORAGE_REVOKED;
    lease_end(own, tensor->layout.device);
    return NEAP_OK;
}

static neap_status expose(neap_tensor *tensor, void **out) {
    TRY(neap_settle(tensor));
    if (backends[tensor->layout.device].wait)
        TRY(backends[tensor->layout.device].wait());
    if (!neap_is_lent(tensor))
        tensor->storage->sharing = STORAGE_EXPOSED;
    *out = tensor->layout.data;
    return NEAP_OK;
}

neap_status neap_address(neap_tensor *tensor, void **out) {
    return error_in("address", expose(tensor, out));
}

static lease extent_of(const storage *own) {
    const char *start = storage_data((storage *)own);
    return own->sharing == STORAGE_LENT ? own->lease
                                        : (lease){.start = start, .end = start + own->memory.bytes};
}

bool shared_storages_overlap(const storage *a, const storage *b) {
    const lease first = extent_of(a), second = extent_of(b);
    return (uintptr_t)first.start < (uintptr_t)second.end && (uintptr_t)second.start < (uintptr_t)first.end;
}
