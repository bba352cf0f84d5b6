/* The runtime's own allocations. Each can fail, and sets the message when it does. */
#ifndef NEAP_CORE_HEAP_H
#define NEAP_CORE_HEAP_H

#include <stdatomic.h>
#include <stdlib.h>

#include "neap.h"

/* For tests: when positive, it counts down at each allocation, and the one that reaches 0 fails. */
extern atomic_long heap_failure_countdown;
/* With this set it goes on to -1 instead, and while it is negative every allocation fails. */
extern atomic_bool heap_failure_lasts;

bool heap_count_down(void);

static inline bool heap_should_fail(void) {
    return atomic_load_explicit(&heap_failure_countdown, memory_order_relaxed) != 0 && heap_count_down();
}

/* Zeroed memory, to be given to free(). */
void *heap_alloc(size_t count, size_t size);
/* Doubles an array's capacity, and returns its new place. On failure the old array is untouched. */
void *heap_grow(void *array, size_t *capacity, size_t size);

/* Gives the array whose pointer is at `place` room for `count` items. On failure its items are untouched. */
static inline neap_status heap_reserve(void *place, size_t *capacity, size_t count, size_t size) {
    while (*capacity < count) {
        void *grown = heap_grow(*(void **)place, capacity, size);
        if (!grown)
            return NEAP_NO_MEMORY;
        *(void **)place = grown;
    }
    return NEAP_OK;
}

#endif
