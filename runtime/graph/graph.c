/* Graphs: each recording is looked up among the plans of earlier ones, and run. */
#include "runtime/core/heap.h"
#include "runtime/graph/executor.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/builder.h"

/* The plans used longest ago go once there are more than this many, or they have more calls than this in all.
 */
enum { MOST_PLANS = 64, MOST_CACHED_CALLS = 1 << 16 };

typedef struct cached_plan {
    plan *plan;
    executor *executor;
} cached_plan;

struct neap_graph {
    recorder recorder; /* first, so that a flush can find the rest */
    neap_context *context;
    bool is_recording;
    neap_graph_counts counts;
    int plan_count;
    cached_plan plans[MOST_PLANS + 1]; /* the most recently used first */
};

static void evict(neap_graph *graph, int kept) {
    while (graph->plan_count > kept) {
        const cached_plan *last = &graph->plans[--graph->plan_count];
        executor_free(last->executor);
        plan_free(last->plan);
    }
}

static void bound_cache(neap_graph *graph) {
    int kept = 1;
    for (int calls = 0; kept < graph->plan_count && kept < MOST_PLANS; kept++)
        if ((calls += graph->plans[kept].plan->recorded_count) > MOST_CACHED_CALLS)
            break;
    evict(graph, kept);
}

static neap_status compile(neap_graph *graph, size_t key_length, cached_plan *out) {
    TRY(plan_new(&graph->recorder.recorded, key_length, &out->plan));
    if (executor_new(graph->context, out->plan, &out->executor) == NEAP_OK)
        return NEAP_OK;
    plan_free(out->plan);
    return NEAP_NO_MEMORY;
}

static bool has_key(const plan *p, const recording *recorded, size_t key_length) {
    return p->key_length == key_length && (size_t)p->slot_count == recorded->slot_count &&
           memcmp(p->key, recorded->key, key_length * sizeof *p->key) == 0;
}

/* Brings the recording's plan to the front. */
static neap_status find_plan(neap_graph *graph) {
    size_t key_length;
    TRY(recorder_finish_key(&graph->recorder, &key_length));
    int place = 0;
    while (place < graph->plan_count &&
           !has_key(graph->plans[place].plan, &graph->recorder.recorded, key_length))
        place++;
    const bool is_new = place == graph->plan_count;
    if (is_new)
        TRY(compile(graph, key_length, &graph->plans[place]));
    const cached_plan found = graph->plans[place];
    memmove(graph->plans + 1, graph->plans, place * sizeof found);
    graph->plans[0] = found;
    graph->plan_count += is_new;
    ++*(is_new ? &graph->counts.compiles : &graph->counts.hits);
    graph->counts.kernels = found.plan->node_count;
    if (is_new)
        bound_cache(graph);
    return NEAP_OK;
}

/* A result is whatever a tensor still stands for. */
static void find_results(recorder *self) {
    for (pending_link *link = self->pending.next; link != &self->pending; link = link->next) {
        storage *own = pending_tensor(link)->storage;
        graph_slot *slot = own->slot == NO_SLOT ? nullptr : &self->recorded.slots[own->slot];
        if (slot && !slot->storage) {
            slot->kind = SLOT_RESULT;
            slot->storage = own;
            reference_take(&own->references);
        }
    }
}

/* For a run that has not begun: by the next try, some results may be garbage. */
static void forget_results(recording *recorded) {
    for (graph_slot *slot = recorded->slots; slot < recorded->slots + recorded->slot_count; slot++)
        if (slot->kind == SLOT_RESULT) {
            storage_take_back_memory(slot->storage);
            storage_release(slot->storage);
            *slot = (graph_slot){.kind = SLOT_TEMPORARY, .buffer = slot->buffer};
        }
}

static neap_status start_run(neap_graph *graph) {
    recording *recorded = &graph->recorder.recorded;
    find_results(&graph->recorder);
    TRY(find_plan(graph));
    executor *run = graph->plans[0].executor;
    for (size_t i = 0; i < recorded->slot_count; i++) {
        graph_slot *slot = &recorded->slots[i];
        if (slot->kind == SLOT_RESULT)
            TRY(storage_give_memory(graph->context, slot->storage));
        run->addresses[i] = slot->kind == SLOT_RESULT   ? storage_data(slot->storage)
                            : slot->kind == SLOT_NUMBER ? &slot->number
                                                        : slot->data;
    }
    run->calls = recorded->calls;
    run->next = 0;
    return executor_reserve(run);
}

/* A clone into a captured tensor is a builder's row. The builder already counts it as written, so if the call
 * never runs, the row is stale memory. */
static void lose_unfilled(const recording *recorded, size_t first_skipped) {
    const int64_t *key = recorded->key;
    for (size_t i = 0; i < recorded->call_count; i++) {
        const call_word *call = (const call_word *)key;
        key = (const int64_t *)(call + 1);
        for (int k = 0; k < call->input_count + call->output_count; k++) {
            const operand_word *word = (const operand_word *)key;
            key = (const int64_t *)(word + 1) + 2 * (size_t)word->rank;
            if (i < first_skipped || !word->written || call->op != &clone_op)
                continue;
            const graph_slot *slot = &recorded->slots[recorded->slots[word->slot].buffer];
            if (slot->kind == SLOT_CAPTURED && slot->storage)
                slot->storage->state = STORAGE_LOST;
        }
    }
}

/* The results that the run did not reach are lost, and the random state is as it was when it stopped. */
static void end_run(neap_graph *graph) {
    recording *recorded = &graph->recorder.recorded;
    executor *run = graph->plans[0].executor;
    const plan *p = run->plan;
    for (int i = 0; run->next < p->node_count && i < p->slot_count; i++)
        if (p->slots[i].kind == SLOT_RESULT && p->slots[i].made_by >= run->next)
            storage_take_back_memory(recorded->slots[i].storage);
    if (run->next < p->node_count) {
        graph->context->random = recorded->calls[p->nodes[run->next]->call].random;
        lose_unfilled(recorded, p->nodes[run->next]->call);
    }
    executor_release_memory(run);
    recorder_reset(&graph->recorder);
}

static neap_status run_recorded(neap_graph *graph) {
    recorder *own = &graph->recorder;
    if (own->recorded.call_count == 0)
        return NEAP_OK;
    neap_status status = own->stalled ? NEAP_OK : start_run(graph);
    if (status) {
        if (graph->plan_count > 0)
            executor_release_memory(graph->plans[0].executor);
        forget_results(&own->recorded);
        return status;
    }
    status = executor_run(graph->plans[0].executor);
    own->stalled = status == NEAP_NO_MEMORY;
    if (!own->stalled)
        end_run(graph);
    return status;
}

static neap_status take_break(recorder *own) {
    neap_graph *graph = (neap_graph *)own;
    const bool has_calls = own->recorded.call_count > 0;
    TRY(run_recorded(graph));
    graph->counts.breaks += has_calls;
    return NEAP_OK;
}

neap_status neap_graph_new(neap_context *context, neap_graph **out) {
    if (!(*out = memory_new(context->accounts[NEAP_CPU], sizeof **out)))
        return error_in("compile", NEAP_NO_MEMORY);
    (*out)->context = context;
    (*out)->recorder.flush = take_break;
    return NEAP_OK;
}

neap_status neap_graph_begin(neap_graph *graph) {
    if (graph->context->recorder)
        return error_in("compile", invalid("the context is recording already"));
    graph->is_recording = true;
    recorder_start(&graph->recorder, graph->context);
    return NEAP_OK;
}

void neap_graph_abandon(neap_graph *graph) {
    if (!graph->is_recording)
        return;
    if (graph->recorder.stalled)
        end_run(graph);
    lose_unfilled(&graph->recorder.recorded, 0);
    recorder_reset(&graph->recorder);
    recorder_stop(&graph->recorder);
    graph->is_recording = false;
}

neap_status neap_graph_end(neap_graph *graph) {
    if (graph->context->recorder != &graph->recorder)
        return error_in("compile", invalid("this graph is not the one that is recording"));
    const neap_status status = run_recorded(graph);
    if (status != NEAP_NO_MEMORY)
        neap_graph_abandon(graph);
    return status;
}

neap_graph_counts neap_graph_stats(const neap_graph *graph) {
    return graph->counts;
}

neap_status neap_graph_describe(const neap_graph *graph, neap_plan_format format, neap_tensor **out) {
    if (graph->plan_count == 0)
        return error_in("explain", invalid("there is no plan yet: no call has run an op"));
    return error_in("explain", plan_describe(graph->context, graph->plans[0].plan, format, out));
}

void neap_graph_release(neap_graph *graph) {
    if (!graph)
        return;
    neap_graph_abandon(graph);
    evict(graph, 0);
    recorder_destroy(&graph->recorder);
    memory_free(graph);
}
