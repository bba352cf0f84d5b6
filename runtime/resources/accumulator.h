/* The inside of an accumulator, and its dense path for the booster. */
#ifndef NEAP_RESOURCES_ACCUMULATOR_H
#define NEAP_RESOURCES_ACCUMULATOR_H

#include "runtime/resources/histogram.h"

/* Leaves room for every update that could ever be counted. */
constexpr int64_t MOST_UPDATES = (int64_t)1 << 62;

struct neap_accumulator {
    reference_count references;
    neap_slot_shapes shapes;

    pthread_mutex_t lock; /* for the rest */
    int64_t stamp, num_updates;
    /* At most one of these has sums. They stay dense for as long as all batches give the same cells. */
    sum_table sums;
    histogram dense;
};

/* Moves dense sums into the table. It fails as sums_make_room does. */
bool accumulator_make_sparse(neap_accumulator *locked, shared_account *funds);

/* Takes the batch over, whatever happens. */
neap_status accumulator_add_histogram(neap_context *context, neap_accumulator *accumulator, int64_t stamp,
                                      histogram batch, bool *accepted);
/* A flush, for a caller that knows the sums to be dense. */
neap_status accumulator_flush_histogram(neap_accumulator *accumulator, int64_t stamp, int64_t next_stamp,
                                        histogram *out);

#endif
