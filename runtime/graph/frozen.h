/* A frozen plan: one recording, kept with all that it captured. */
#ifndef NEAP_GRAPH_FROZEN_H
#define NEAP_GRAPH_FROZEN_H

#include "runtime/graph/executor.h"
#include "runtime/graph/recorder.h"

/* An argument or a result. The arguments come first. */
typedef struct port {
    int slot;           /* NO_SLOT for an empty result */
    neap_layout layout; /* contiguous */
    bool is_written;
} port;

/* What one run needs besides the plan. A port that cannot use the caller's tensor as it is goes through a
 * stage. */
typedef struct session {
    executor *executor;
    struct {
        neap_tensor *stage; /* kept for later runs */
        neap_tensor *given; /* borrowed */
        bool is_staged;
        /* A hash table of the ports by storage: the first of the chain at this place, and this port's
         * successor. */
        int first_in_chain, next_in_chain;
    } ports[];
} session;

struct neap_plan {
    reference_count references; /* a job holds one */
    recorder recorder;
    bool is_recording;
    bool has_loans; /* whether it captured lent memory */
    neap_random_state first_random;
    uint64_t draws;
    plan *plan;
    int argument_count, result_count;
    port *ports;
    session *idle;
};

static inline bool slot_is_lent(const graph_slot *slot) {
    return slot->storage && slot->storage->sharing == STORAGE_LENT;
}

/* Checks the arguments, and gives a session that is ready to run. With `isolates`, it has its own copy of
 * them. */
neap_status session_begin(neap_plan *frozen, neap_tensor *const *inputs, int input_count,
                          neap_tensor *const *outputs, int output_count, bool isolates, session **out);
/* Tells the tapes of what the plan writes. */
void session_mark_written(const neap_plan *frozen, const session *own);
/* Takes the run's status. After success, it copies what was staged to the caller's tensors. */
neap_status session_end(neap_plan *frozen, session *own, neap_status status);
void session_free(const neap_plan *frozen, session *freed);

/* New tensors for the results. */
neap_status frozen_make_results(const neap_plan *frozen, neap_tensor **out);

#endif
