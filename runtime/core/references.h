/* Counts of references, which any thread may take or drop. */
#ifndef NEAP_CORE_REFERENCES_H
#define NEAP_CORE_REFERENCES_H

#include <stdatomic.h>

/* 64 bits, since each slot of each version of a list may hold one tensor. */
typedef atomic_int_fast64_t reference_count;

static inline void reference_take_several(reference_count *references, int count) {
    atomic_fetch_add_explicit(references, count, memory_order_relaxed);
}

static inline void reference_take(reference_count *references) {
    reference_take_several(references, 1);
}

static inline bool reference_is_only(const reference_count *references) {
    return atomic_load_explicit(references, memory_order_acquire) == 1;
}

/* For a holder that has at least one more. */
static inline void reference_drop_spares(reference_count *references, int count) {
    atomic_fetch_sub_explicit(references, count, memory_order_relaxed);
}

/* Returns whether it was the last. A sole holder has nobody to race with, and skips the locked instruction.
 */
static inline bool reference_drop(reference_count *references) {
    return reference_is_only(references) ||
           atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 1;
}

#endif
