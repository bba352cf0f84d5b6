/* Graphs. A node is a list of work, and a launch queues a copy of each, so later updates do not reach it. */
#include "spec/emulator/driver/driver.h"

typedef struct {
    CUgraphNode handle;
    bool is_kernel;
    size_t *dependencies, dependency_count; /* positions, all before its own */
    work_queue pieces;
} node;

typedef struct {
    CUgraph source; /* of an executable one */
    bool allocates;
    node *nodes;
    size_t count;
} graph;

static void destroy(void *object) {
    graph *destroyed = object;
    for (size_t i = 0; i < destroyed->count; i++) {
        if (!destroyed->source)
            handle_close(destroyed->nodes[i].handle);
        queue_discard(&destroyed->nodes[i].pieces);
        free(destroyed->nodes[i].dependencies);
    }
    free(destroyed->nodes);
    free(destroyed);
}

static void keep_node(void *position) {
    (void)position;
}

/* A node's handle stands for its position from 1. */
static bool find_node(const graph *g, CUgraphNode handle, size_t *position) {
    *position = (uintptr_t)handle_find(NODE_HANDLE, handle) - 1;
    return *position < g->count && g->nodes[*position].handle == handle;
}

/* Takes the pieces, even if it fails. */
static CUresult add_node(CUgraphNode *handle, graph *g, const CUgraphNode *dependencies, size_t count,
                         node added) {
    added.dependencies = zeroed((count + 1) * sizeof *added.dependencies);
    added.dependency_count = count;
    bool is_valid = handle && g && (dependencies || !count);
    for (size_t i = 0; is_valid && i < count; i++) {
        is_valid = find_node(g, dependencies[i], &added.dependencies[i]);
        for (size_t other = 0; other < i; other++)
            is_valid &= dependencies[other] != dependencies[i];
    }
    if (!is_valid) {
        queue_discard(&added.pieces);
        free(added.dependencies);
        return CUDA_ERROR_INVALID_VALUE;
    }
    *handle = added.handle = handle_open(NODE_HANDLE, as_pointer(g->count + 1), nullptr, keep_node);
    g->nodes = must(realloc(g->nodes, (g->count + 1) * sizeof *g->nodes));
    g->nodes[g->count++] = added;
    return CUDA_SUCCESS;
}

static void queue_node(work_queue *queue, const graph *g, size_t position, bool *is_queued) {
    const node *n = &g->nodes[position];
    if (is_queued[position])
        return;
    is_queued[position] = true;
    for (size_t i = 0; i < n->dependency_count; i++)
        queue_node(queue, g, n->dependencies[i], is_queued);
    queue_copy(queue, &n->pieces);
}

/* The latest nodes go first wherever they may, so that a missing dependency shows. */
static void queue_graph(work_queue *queue, const graph *g) {
    bool *is_queued = zeroed(g->count + 1);
    for (size_t i = g->count; i-- > 0;)
        queue_node(queue, g, i, is_queued);
    free(is_queued);
}

CUgraph graph_of(const context *owner, work_queue pieces, bool allocates) {
    graph *made = zeroed(sizeof *made);
    made->allocates = allocates;
    CUgraphNode only;
    add_node(&only, made, nullptr, 0, (node){.pieces = pieces});
    return handle_open(GRAPH_HANDLE, made, owner, destroy);
}

CUresult cuGraphCreate(CUgraph *handle, unsigned flags) {
    ENTER_CONTEXT(current);
    if (!handle || flags)
        return CUDA_ERROR_INVALID_VALUE;
    *handle = handle_open(GRAPH_HANDLE, zeroed(sizeof(graph)), current, destroy);
    return CUDA_SUCCESS;
}

static CUresult close_graph(handle_kind kind, const void *handle) {
    ENTER_CONTEXT(current);
    if (!handle_find(kind, handle))
        return CUDA_ERROR_INVALID_VALUE;
    handle_close(handle);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph handle) {
    return close_graph(GRAPH_HANDLE, handle);
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
    return close_graph(EXECUTABLE_HANDLE, handle);
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode *handle, CUgraph parent, const CUgraphNode *dependencies,
                                 size_t count, const CUDA_KERNEL_NODE_PARAMS *parameters) {
    ENTER_CONTEXT(current);
    node added = {.is_kernel = true};
    TRY(queue_launch(current, &added.pieces, parameters));
    return add_node(handle, handle_find(GRAPH_HANDLE, parent), dependencies, count, added);
}

static CUresult clone_child(CUgraph handle, work_queue *pieces) {
    const graph *child = handle_find(GRAPH_HANDLE, handle);
    if (!child)
        return CUDA_ERROR_INVALID_VALUE;
    if (child->allocates)
        return CUDA_ERROR_NOT_SUPPORTED;
    queue_graph(pieces, child);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *handle, CUgraph parent, const CUgraphNode *dependencies,
                                  size_t count, CUgraph child) {
    ENTER_CONTEXT(current);
    node added = {};
    TRY(clone_child(child, &added.pieces));
    return add_node(handle, handle_find(GRAPH_HANDLE, parent), dependencies, count, added);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *handle, CUgraph source, unsigned long long flags) {
    ENTER_CONTEXT(current);
    TRY(capture_forbids("cuGraphInstantiate"));
    const graph *g = handle_find(GRAPH_HANDLE, source);
    if (!handle || !g || flags)
        return CUDA_ERROR_INVALID_VALUE;
    graph *made = zeroed(sizeof *made);
    *made = (graph){source, false, zeroed((g->count + 1) * sizeof *made->nodes), g->count};
    for (size_t i = 0; i < g->count; i++) {
        const node *from = &g->nodes[i];
        const size_t bytes = (from->dependency_count + 1) * sizeof *from->dependencies;
        made->nodes[i] =
            (node){from->handle, from->is_kernel, memcpy(zeroed(bytes), from->dependencies, bytes),
                   .dependency_count = from->dependency_count};
        queue_copy(&made->nodes[i].pieces, &from->pieces);
    }
    *handle = handle_open(EXECUTABLE_HANDLE, made, current, destroy);
    return CUDA_SUCCESS;
}

/* Takes the pieces. The node must still be in the graph that was instantiated. */
static CUresult update(CUgraphExec executable, CUgraphNode handle, bool is_kernel, work_queue *pieces) {
    const graph *g = handle_find(EXECUTABLE_HANDLE, executable);
    size_t position;
    node *n = g && find_node(g, handle, &position) ? &g->nodes[position] : nullptr;
    const bool is_valid = n && n->is_kernel == is_kernel && queues_are_alike(&n->pieces, pieces) &&
                          !number_setting("NEAP_EMULATOR_NO_UPDATES", 0);
    queue_discard(is_valid ? &n->pieces : pieces);
    if (is_valid)
        n->pieces = *pieces;
    return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode handle,
                                           const CUDA_KERNEL_NODE_PARAMS *parameters) {
    ENTER_CONTEXT(current);
    work_queue pieces = {};
    TRY(queue_launch(current, &pieces, parameters));
    return update(executable, handle, true, &pieces);
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode handle, CUgraph child) {
    ENTER_CONTEXT(current);
    work_queue pieces = {};
    TRY(clone_child(child, &pieces));
    return update(executable, handle, false, &pieces);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    ENTER_CONTEXT(current);
    work_queue *queue;
    TRY(queue_find(current, stream, &queue));
    TRY(capture_refuses(queue, "cuGraphLaunch"));
    const graph *g = handle_find(EXECUTABLE_HANDLE, executable);
    if (!g)
        return CUDA_ERROR_INVALID_VALUE;
    queue_graph(queue, g);
    return CUDA_SUCCESS;
}
