/* Asynchronous copies and fills. Ranges are checked at the call, and again when the work runs. */
#include "spec/emulator/driver/driver.h"

typedef struct {
    void *to;
    const void *from; /* NULL if the source is staged */
    size_t bytes;
    bool to_pageable;
    char staged[];
} copy;

typedef struct {
    void *to;
    size_t bytes;
    unsigned char value;
} fill;

static CUresult run_copy(void *payload) {
    const copy *c = payload;
    if ((c->from && !emulator_reach("a queued copy", c->from, c->bytes)) ||
        (!c->to_pageable && !emulator_reach("a queued copy", c->to, c->bytes)))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    memmove(c->to, c->from ? c->from : c->staged, c->bytes);
    return CUDA_SUCCESS;
}

static CUresult run_fill(void *payload) {
    const fill *f = payload;
    if (!emulator_reach("a queued fill", f->to, f->bytes))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    memset(f->to, f->value, f->bytes);
    return CUDA_SUCCESS;
}

static CUresult check_device_side(const context *current, CUdeviceptr address, size_t bytes) {
    return memory_is_on_device(current, address, bytes) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult check_host_side(const void *start, size_t bytes, bool *is_pageable) {
    const uintptr_t address = (uintptr_t)start;
    const allocation *a = allocation_at(address);
    *is_pageable = !range_holds(arena, address, 1);
    const bool is_valid =
        *is_pageable ? start != nullptr : a && a->is_pinned && range_holds(a->bytes, address, bytes);
    return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult check_transfer(const context *current, work_queue *queue, CUdeviceptr on_device,
                               const void *on_host, size_t bytes, bool *is_pageable) {
    TRY(check_device_side(current, on_device, bytes));
    TRY(check_host_side(on_host, bytes, is_pageable));
    return *is_pageable ? capture_refuses(queue, "a copy with pageable memory") : CUDA_SUCCESS;
}

/* Pageable memory is read before the call returns, and pinned memory only when the copy runs. */
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    ENTER_CONTEXT(current);
    work_queue *queue;
    TRY(queue_find(current, stream, &queue));
    if (!bytes)
        return CUDA_SUCCESS;
    bool is_pageable;
    TRY(check_transfer(current, queue, to, from, bytes, &is_pageable));
    copy *c = queue_add(queue, run_copy, sizeof *c + (is_pageable ? bytes : 0));
    *c = (copy){.to = as_pointer(to), .from = is_pageable ? nullptr : from, .bytes = bytes};
    if (is_pageable)
        memcpy(c->staged, from, bytes);
    return CUDA_SUCCESS;
}

/* Even into pageable memory, where CUDA says only that the copy "might be synchronous". */
CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER_CONTEXT(current);
    work_queue *queue;
    TRY(queue_find(current, stream, &queue));
    if (!bytes)
        return CUDA_SUCCESS;
    bool is_pageable;
    TRY(check_transfer(current, queue, from, to, bytes, &is_pageable));
    copy *c = queue_add(queue, run_copy, sizeof *c);
    *c = (copy){.to = to, .from = as_pointer(from), .bytes = bytes, .to_pageable = is_pageable};
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    ENTER_CONTEXT(current);
    work_queue *queue;
    TRY(queue_find(current, stream, &queue));
    if (!bytes)
        return CUDA_SUCCESS;
    TRY(check_device_side(current, to, bytes));
    fill *f = queue_add(queue, run_fill, sizeof *f);
    *f = (fill){.to = as_pointer(to), .bytes = bytes, .value = value};
    return CUDA_SUCCESS;
}
