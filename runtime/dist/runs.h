/* Runs of contiguous elements on the host: their arithmetic, and copies to and from any tensor. */
#ifndef NEAP_DIST_RUNS_H
#define NEAP_DIST_RUNS_H

#include "runtime/core/tensor.h"
#include "runtime/dist/links.h"

typedef struct run {
    void *data;
    neap_dtype dtype;
    int64_t count;
} run;

neap_status run_add(neap_team *team, run sums, void *terms);
neap_status run_divide(neap_team *team, run floats, int divisor);

/* The run stands for a tensor's elements after the first `skip`. One of another dtype fits in a bucket. */
neap_status run_load(neap_team *team, run to, const neap_tensor *from, int64_t skip);
neap_status run_store(neap_team *team, run from, const neap_tensor *to, int64_t skip);

#endif
