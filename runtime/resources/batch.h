/* Batches of statistics on their way into a table of sums. */
#ifndef NEAP_RESOURCES_BATCH_H
#define NEAP_RESOURCES_BATCH_H

#include "runtime/resources/sums.h"

neap_status slot_shapes_check(const neap_slot_shapes *shapes);

static inline int64_t gradient_width(const neap_slot_shapes *shapes) {
    return shapes->gradient_rank > 0 ? shapes->gradient[0] : 1;
}

/* The sums that one key has. */
static inline int64_t slot_width(const neap_slot_shapes *shapes) {
    const int64_t classes = gradient_width(shapes);
    return classes + (shapes->hessian_rank == 2 ? classes * classes : classes);
}

typedef struct batch_column {
    const char *name;
    neap_tensor *tensor;
    neap_dtype dtype;
    int rank; /* after the first dimension */
    const int64_t *shape;
} batch_column;

/* Each has `rows`, and all are on one device. */
neap_status batch_columns_check(const neap_context *context, const batch_column wanted[4], int64_t rows);

typedef struct batch {
    const neap_stats *stats;
    const neap_slot_shapes *shapes;
    sum_table sums; /* the result, which the caller clears */
} batch;

/* Checks the batches and sums each by key, on the pool. A failure leaves every `sums` empty. */
neap_status batches_sum(neap_context *context, batch *batches, int count);

#endif
