/* Contexts, and each thread's stack of them. */
#include "spec/emulator/driver/driver.h"

enum { STACK_CAPACITY = 64 };

static thread_local CUcontext stack[STACK_CAPACITY];
static thread_local int depth;
static CUcontext primary;

static void destroy(void *object) {
    context *destroyed = object;
    handle_close_owned(destroyed);
    queue_discard(&destroyed->default_queue);
    memory_release_owned(destroyed);
    free(destroyed);
}

static CUcontext create(void) {
    context *created = zeroed(sizeof *created);
    created->default_queue.owner = created;
    return created->handle = handle_open(CONTEXT_HANDLE, created, nullptr, destroy);
}

/* CUDA sets no limit, but only pushes that are never popped get this deep. */
static CUresult check_room(void) {
    if (depth < STACK_CAPACITY)
        return CUDA_SUCCESS;
    report("a thread has pushed %d contexts without popping them", depth);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult context_current(context **current) {
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    *current = handle_find(CONTEXT_HANDLE, stack[depth - 1]);
    return *current ? (*current)->failure : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device) {
    ENTER_DRIVER();
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(check_device(device));
    if (!primary)
        primary = create();
    *handle = primary;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *handle, unsigned flags, CUdevice device) {
    ENTER_DRIVER();
    if (!handle || (flags & ~CU_CTX_FLAGS_MASK))
        return CUDA_ERROR_INVALID_VALUE;
    TRY(check_device(device));
    TRY(check_room());
    *handle = stack[depth++] = create();
    return CUDA_SUCCESS;
}

CUresult cuCtxDestroy_v2(CUcontext handle) {
    ENTER_DRIVER();
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    if (handle == primary || !handle_find(CONTEXT_HANDLE, handle))
        return CUDA_ERROR_INVALID_CONTEXT;
    handle_close(handle);
    if (depth && stack[depth - 1] == handle)
        depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext handle) {
    ENTER_DRIVER();
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    if (!handle_find(CONTEXT_HANDLE, handle))
        return CUDA_ERROR_INVALID_CONTEXT;
    TRY(check_room());
    stack[depth++] = handle;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *handle) {
    ENTER_DRIVER();
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    depth--;
    if (handle)
        *handle = stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *handle) {
    ENTER_DRIVER();
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    *handle = depth ? stack[depth - 1] : nullptr;
    return CUDA_SUCCESS;
}
