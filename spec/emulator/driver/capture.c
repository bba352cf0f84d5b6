/* Stream capture, and the calls that it forbids. One that is refused also spoils the capture. */
#include "spec/emulator/driver/driver.h"

#include <pthread.h>

struct capture {
    work_queue pieces;
    pthread_t thread;
    int mode;
    bool is_spoilt, allocates;
    capture *next;
};

static capture *captures;

static CUresult spoil(capture *spoilt, const char *call) {
    report("%s is not allowed during a stream capture", call);
    spoilt->is_spoilt = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult capture_divert(work_queue **queue) {
    capture *own = (*queue)->capture;
    if (own)
        *queue = &own->pieces;
    return own && own->is_spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult capture_refuses(const work_queue *queue, const char *call) {
    return queue->capture ? spoil(queue->capture, call) : CUDA_SUCCESS;
}

CUresult capture_forbids(const char *call) {
    CUresult result = CUDA_SUCCESS;
    for (capture *c = captures; c; c = c->next)
        if (c->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
            (c->mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL && pthread_equal(c->thread, pthread_self())))
            result = spoil(c, call);
    return result;
}

void capture_discard(work_queue *stream) {
    capture *own = stream->capture, **link = &captures;
    if (!own)
        return;
    while (*link != own)
        link = &(*link)->next;
    *link = own->next;
    stream->capture = nullptr;
    queue_discard(&own->pieces);
    free(own);
}

CUresult emulator_allocate(const char *call) {
    ENTER_DRIVER();
    return capture_forbids(call);
}

CUresult emulator_allocate_on(CUstream stream) {
    ENTER_CONTEXT(current);
    work_queue *queue;
    TRY(queue_find(current, stream, &queue));
    if (queue->capture)
        queue->capture->allocates = true;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode) {
    ENTER_CONTEXT(current);
    work_queue *queue;
    TRY(queue_find(current, stream, &queue));
    if (mode < CU_STREAM_CAPTURE_MODE_GLOBAL || mode > CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_ERROR_INVALID_VALUE;
    if (queue->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    /* CUDA refuses only the legacy stream, but here a blocking one shares its queue. */
    if (queue == &current->default_queue)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    capture *begun = zeroed(sizeof *begun);
    *begun = (capture){{.capture = begun}, pthread_self(), mode, .next = captures};
    queue->capture = captures = begun;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *handle) {
    ENTER_CONTEXT(current);
    work_queue *queue = handle_find(STREAM_HANDLE, stream);
    if (!handle || !queue)
        return CUDA_ERROR_INVALID_VALUE;
    capture *own = queue->capture;
    *handle = nullptr;
    if (!own)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (own->mode != CU_STREAM_CAPTURE_MODE_RELAXED && !pthread_equal(own->thread, pthread_self()))
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    if (!own->is_spoilt) {
        work_queue pieces = {};
        queue_copy(&pieces, &own->pieces);
        *handle = graph_of(current, pieces, own->allocates);
    }
    capture_discard(queue);
    return *handle ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}
