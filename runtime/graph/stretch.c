/* Chooses the nodes that are replayed, and runs them. */
#include "runtime/graph/stretch.h"

#include "runtime/cuda/replay.h"
#include "runtime/graph/executor.h"

/* Launching a graph costs more than launching a kernel. */
enum { SHORTEST_STRETCH = 3 };

stretch stretch_find(const plan *p) {
    stretch longest = {-1, -1, nullptr};
    for (int first = 0, end = 1; end <= p->node_count; end++) {
        const node *n = p->nodes[end - 1];
        if (n->device != NEAP_CUDA || n->id == KERNEL_TRANSFER)
            first = end;
        else if (end - first >= SHORTEST_STRETCH && end - first > longest.end - longest.first)
            longest = (stretch){first, end, nullptr};
    }
    return longest;
}

void stretch_release(stretch *released) {
    replay_free(released->replay);
}

neap_status stretch_run(executor *run) {
    stretch *own = &run->on_gpu;
    if (!own->replay)
        own->replay = replay_new();
    /* A profile waits for each kernel. */
    const bool replays = own->replay && !run->context->profile &&
                         replay_begin(own->replay, run->context->accounts[NEAP_CUDA], &run->rooms[NEAP_CUDA]);
    neap_status status = NEAP_OK;
    while (!status && run->next < own->end)
        status = executor_run_next(run);
    if (!replays || replay_end(own->replay, !status) == NEAP_OK)
        return status;
    /* None of the stretch's results can be trusted. */
    run->next = own->first;
    return error_in(run->calls[run->plan->nodes[own->first]->call].called, NEAP_DEVICE);
}
