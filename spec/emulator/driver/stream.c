/* Streams and events. Work runs as late as CUDA allows: when the host waits for it, on the thread that waits.
 */
#include "spec/emulator/driver/driver.h"

/* A real stream also makes the host wait once it is about this far ahead. */
enum { QUEUE_CAPACITY = 1024 };
/* A query never waits, so the work "finishes" after this many answers of CUDA_ERROR_NOT_READY. */
enum { POLLS_UNTIL_READY = 2 };
/* CU_STREAM_LEGACY. It and 0 name the default stream. */
enum { LEGACY_STREAM = 1 };

struct work {
    work *next;
    work_function *run;
    size_t bytes;
    alignas(16) char payload[];
};

typedef struct {
    context *owner;
    work_queue *queue; /* NULL until it is recorded */
    uint64_t position;
    int polls;
} event;

context *running_context;

CUresult queue_find(context *current, CUstream stream, work_queue **queue) {
    *queue =
        (uintptr_t)stream <= LEGACY_STREAM ? &current->default_queue : handle_find(STREAM_HANDLE, stream);
    return *queue && (*queue)->owner == current ? capture_divert(queue) : CUDA_ERROR_INVALID_HANDLE;
}

void *queue_add(work_queue *queue, work_function *run, size_t bytes) {
    if (queue->owner && queue->queued - queue->finished >= QUEUE_CAPACITY)
        queue_run(queue, queue->queued - QUEUE_CAPACITY / 2);
    work *added = must(malloc(sizeof *added + bytes));
    *added = (work){.run = run, .bytes = bytes};
    *(queue->oldest ? &queue->newest->next : &queue->oldest) = added;
    queue->newest = added;
    queue->queued++;
    return added->payload;
}

static void drop_oldest(work_queue *queue) {
    work *dropped = queue->oldest;
    queue->oldest = dropped->next;
    queue->finished++;
    free(dropped);
}

CUresult queue_run(work_queue *queue, uint64_t count) {
    running_context = queue->owner;
    for (; queue->finished < count; drop_oldest(queue))
        if (queue->oldest->run && !running_context->failure)
            running_context->failure = queue->oldest->run(queue->oldest->payload);
    memory_close();
    return running_context->failure;
}

void queue_discard(work_queue *queue) {
    while (queue->oldest)
        drop_oldest(queue);
}

void queue_copy(work_queue *to, const work_queue *from) {
    for (const work *piece = from->oldest; piece; piece = piece->next)
        memcpy(queue_add(to, piece->run, piece->bytes), piece->payload, piece->bytes);
}

bool queues_are_alike(const work_queue *a, const work_queue *b) {
    const work *x = a->oldest, *y = b->oldest;
    for (; x && y && x->run == y->run; y = y->next)
        x = x->next;
    return !x && !y;
}

CUresult emulator_enqueue(CUstream stream, work_function *run, const void *payload, size_t bytes) {
    ENTER_CONTEXT(current);
    work_queue *queue;
    TRY(queue_find(current, stream, &queue));
    memcpy(queue_add(queue, run, bytes), payload, bytes);
    return CUDA_SUCCESS;
}

static void destroy_queue(void *queue) {
    capture_discard(queue);
    queue_discard(queue);
    free(queue);
}

static void keep_queue(void *queue) {
    (void)queue;
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
    ENTER_CONTEXT(current);
    if (!handle || (flags & ~CU_STREAM_NON_BLOCKING))
        return CUDA_ERROR_INVALID_VALUE;
    /* A blocking stream is ordered with the default one, and sharing its queue is one way to be so. */
    if (!flags) {
        *handle = handle_open(STREAM_HANDLE, &current->default_queue, current, keep_queue);
        return CUDA_SUCCESS;
    }
    work_queue *queue = zeroed(sizeof *queue);
    queue->owner = current;
    *handle = handle_open(STREAM_HANDLE, queue, current, destroy_queue);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
    ENTER_CONTEXT(current);
    work_queue *queue;
    TRY(queue_find(current, handle, &queue));
    TRY(capture_refuses(queue, "cuStreamSynchronize"));
    TRY(capture_forbids("cuStreamSynchronize"));
    return queue_run(queue, queue->queued);
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
    ENTER_CONTEXT(current);
    if (!handle || (flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS)) ||
        ((flags & CU_EVENT_INTERPROCESS) && !(flags & CU_EVENT_DISABLE_TIMING)))
        return CUDA_ERROR_INVALID_VALUE;
    event *created = zeroed(sizeof *created);
    created->owner = current;
    *handle = handle_open(EVENT_HANDLE, created, current, free);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
    ENTER_CONTEXT(current);
    work_queue *queue;
    TRY(queue_find(current, stream, &queue));
    TRY(capture_refuses(queue, "cuEventRecord"));
    event *recorded = handle_find(EVENT_HANDLE, handle);
    if (!recorded || recorded->owner != current)
        return CUDA_ERROR_INVALID_HANDLE;
    queue_add(queue, nullptr, 0);
    *recorded = (event){.owner = current, .queue = queue, .position = queue->queued};
    return CUDA_SUCCESS;
}

static CUresult wait_for(const event *awaited) {
    return awaited->queue ? queue_run(awaited->queue, awaited->position) : awaited->owner->failure;
}

/* Alone among the event calls, this one is not documented to need a current context. */
CUresult cuEventQuery(CUevent handle) {
    ENTER_DRIVER();
    TRY(capture_forbids("cuEventQuery"));
    event *polled = handle_find(EVENT_HANDLE, handle);
    if (!polled)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(polled->owner->failure);
    if (polled->queue && polled->queue->finished < polled->position && polled->polls++ < POLLS_UNTIL_READY)
        return CUDA_ERROR_NOT_READY;
    return wait_for(polled);
}

CUresult cuEventSynchronize(CUevent handle) {
    ENTER_CONTEXT(current);
    TRY(capture_forbids("cuEventSynchronize"));
    const event *awaited = handle_find(EVENT_HANDLE, handle);
    return awaited ? wait_for(awaited) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventDestroy_v2(CUevent handle) {
    ENTER_CONTEXT(current);
    if (!handle_find(EVENT_HANDLE, handle))
        return CUDA_ERROR_INVALID_HANDLE;
    handle_close(handle);
    return CUDA_SUCCESS;
}
