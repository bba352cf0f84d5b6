/* Tensors to and from other libraries, without a copy, through DLPack. */
#include <dlpack/dlpack.h>

#include "runtime/core/heap.h"
#include "runtime/core/tensor.h"

/* DLPack has had a code for bool since its version 0.8. */
enum { BOOL_CODE = 6 };

static const uint8_t codes[NEAP_DTYPE_COUNT] = {[NEAP_BOOL] = BOOL_CODE,   [NEAP_UINT8] = kDLUInt,
                                                [NEAP_INT8] = kDLInt,      [NEAP_INT16] = kDLInt,
                                                [NEAP_INT32] = kDLInt,     [NEAP_INT64] = kDLInt,
                                                [NEAP_FLOAT16] = kDLFloat, [NEAP_BFLOAT16] = kDLBfloat,
                                                [NEAP_FLOAT32] = kDLFloat, [NEAP_FLOAT64] = kDLFloat};

static void delete_export(DLManagedTensor *self) {
    neap_release(self->manager_ctx);
    free(self);
}

static neap_status to_dlpack(neap_tensor *tensor, DLManagedTensor **out) {
    neap_layout *layout = &tensor->layout;
    void *data;
    if (neap_is_lent(tensor))
        return invalid("the tensor's memory is lent, and could be revoked under its new reader (clone it)");
    TRY(neap_address(tensor, &data));
    if (!(*out = heap_alloc(1, sizeof **out)))
        return NEAP_NO_MEMORY;
    const DLTensor described = {data,
                                {layout->device == NEAP_CPU ? kDLCPU : kDLCUDA, 0},
                                layout->rank,
                                {codes[layout->dtype], 8 * dtype_size(layout->dtype), 1},
                                layout->shape,
                                layout->strides,
                                0};
    **out = (DLManagedTensor){described, neap_retain(tensor), delete_export};
    return NEAP_OK;
}

neap_status neap_to_dlpack(neap_tensor *tensor, DLManagedTensor **out) {
    return error_in("to_dlpack", to_dlpack(tensor, out));
}

static void delete_import(void *imported) {
    DLManagedTensor *self = imported;
    if (self->deleter)
        self->deleter(self);
}

static neap_status from_dlpack(neap_context *context, DLManagedTensor *given, neap_tensor **out) {
    const DLTensor *from = &given->dl_tensor;
    neap_dtype dtype = 0;
    while (dtype < NEAP_DTYPE_COUNT &&
           (codes[dtype] != from->dtype.code || 8 * dtype_size(dtype) != from->dtype.bits))
        dtype++;
    if (dtype == NEAP_DTYPE_COUNT || from->dtype.lanes != 1)
        return invalid("no dtype has the type code %d with %d bits and %d lanes", from->dtype.code,
                       from->dtype.bits, from->dtype.lanes);
    const bool on_gpu = from->device.device_type == kDLCUDA && from->device.device_id == 0;
    if (!on_gpu && from->device.device_type != kDLCPU && from->device.device_type != kDLCUDAHost)
        return invalid("the memory must be the host's or the first GPU's, got device %d of type %d",
                       from->device.device_id, (int)from->device.device_type);
    return neap_lend(context,
                     &(neap_loan){from->data ? (char *)from->data + from->byte_offset : nullptr, dtype,
                                  from->ndim, from->shape, from->strides, on_gpu ? NEAP_CUDA : NEAP_CPU,
                                  delete_import, given},
                     out);
}

neap_status neap_from_dlpack(neap_context *context, DLManagedTensor *given, neap_tensor **out) {
    return error_in("from_dlpack", from_dlpack(context, given, out));
}
