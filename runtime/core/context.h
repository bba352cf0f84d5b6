/* The state of one user of the runtime. */
#ifndef NEAP_CORE_CONTEXT_H
#define NEAP_CORE_CONTEXT_H

#include "runtime/core/memory.h"

struct neap_context {
    int threads;
    neap_random_state random;
    account *accounts[NEAP_DEVICE_COUNT];
    neap_tape *tape;    /* the innermost that is recording */
    const char *called; /* the op that the user called last, for a fault that a GPU finds later */
    struct recorder *recorder;
    neap_profile *profile;
    neap_reclaimer reclaimer;
    const volatile int *interrupt; /* may be NULL */
    uint64_t next_id, end_id;
};

void context_reserve_ids(neap_context *context);

/* A number that the process never gives out again, and never 0. */
static inline uint64_t context_new_id(neap_context *context) {
    if (context->next_id == context->end_id)
        context_reserve_ids(context);
    return context->next_id++;
}

#endif
