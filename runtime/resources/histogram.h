/* The dense form of an accumulator's sums, for binned columns. */
#ifndef NEAP_RESOURCES_HISTOGRAM_H
#define NEAP_RESOURCES_HISTOGRAM_H

#include "runtime/ops/builder.h"
#include "runtime/resources/sums.h"

/* A cell's key has its column for the dimension and its bin for the feature. One of two zeros has no key. */
typedef struct histogram {
    neap_tensor *sums; /* float64 {partitions, columns, width, 2} on the CPU, held by nothing else; or NULL */
    int64_t first_partition;
} histogram;

/* The largest magnitudes of some gradients and of some hessians. Refuses what is not finite. */
neap_status largest_terms(builder *b, neap_tensor *gradients, neap_tensor *hessians, double largest[2]);
/* Offsets that make every sum of that many terms exact in double precision. */
void choose_offsets(const double largest[2], int64_t rows, terms_attrs *attrs);
/* Gives the outputs of KERNEL_TERMS. There are nodes only if some rows may be left out. */
void make_terms(builder *b, neap_tensor *gradients, neap_tensor *hessians, terms_attrs attrs,
                neap_tensor **terms, neap_tensor **nodes);

/* The inputs of KERNEL_HISTOGRAM, which are trusted. */
typedef struct binned_rows {
    neap_tensor *partitions, *bins, *terms;
} binned_rows;

neap_status histogram_build(neap_context *context, binned_rows rows, histogram_attrs wanted, histogram *out);
/* Checks a caller's batch first. */
neap_status histogram_of_batch(neap_context *context, const neap_binned_stats *batch, histogram *out);

int64_t histogram_keys(histogram dense);
bool histograms_match(histogram a, histogram b);
void histogram_add(histogram to, histogram from);
/* Into an empty table. It fails as sums_make_room does. */
bool histogram_to_table(histogram dense, sum_table *table, shared_account *funds);
void histogram_clear(histogram *dense);

#endif
