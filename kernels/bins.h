/* Binned columns, and what their kernels do with one row, for all devices.
 *
 *   kernel      inputs                                         outputs
 *   BIN         x {n, c}, edges {c, MOST_BINS}                 bins {c, n}
 *   BUNDLE      bins {c, n}, places {c}, starts {b + 1}        bins {n, b or more}
 *   TERMS       gradients {n}, hessians {n}                    terms {n, 2}, and nodes {n} that are the root
 *   HISTOGRAM   nodes {n} or NULL, bins {n, b}, terms {n, 2}   sums {nodes, b, width, 2}
 *   ROUTE       nodes {n} or NULL, bins {c, n}, rules          the next nodes {n}
 *               the same, then each node's value, scores {n}   the scores plus the next nodes' values
 *
 * NULL has every row at node 0. All are contiguous, but for x and the rows of the histogram's bins. */
#ifndef NEAP_KERNELS_BINS_H
#define NEAP_KERNELS_BINS_H

#include "kernels/attrs.h"
#include "kernels/keys.h"

/* A value is in the last bin whose edge it has reached. NaN reaches none, and is the edge of unused bins. */
enum { MOST_BINS = 256, MISSING_BIN = 0 };

/* A row that is left out of the sample follows the splits, but adds to no histogram: it is at ~node. So
 * rules and values have a row for each negative node too, and node 0 is half way. */
static inline const void *node_zero_of(const neap_layout *table) {
    return (const char *)table->data + table->numel / 2 * sizeof(int32_t);
}

static inline uint32_t narrow_bin(const float *edges, uint32_t bin, uint32_t step, float value) {
    return bin + (edges[bin + step] <= value ? step : 0);
}

/* A column's bins from the lowest that occurs are its levels, which are one digit of its bundle's bin. */
typedef struct bundle_place {
    int32_t bundle, lowest, levels, stride;
} bundle_place;

static inline uint8_t bundle_digit(bundle_place place, uint8_t bin) {
    return (uint8_t)((bin - place.lowest) * place.stride);
}

/* Adding a large number rounds away what is small beside it. */
static inline float coarsened(float term, double offset) {
    return (float)((double)term + offset - offset);
}

static inline uint64_t random_word(uint64_t seed, uint64_t number) {
    return pair_hash(pair_hash(number, seed) >> 29, number);
}

static inline int32_t first_node(const terms_attrs *terms, int64_t row) {
    return random_word(terms->seed, terms->first_row + row) >> 32 < terms->kept_share ? 0 : ~0;
}

/* A leaf's rule leads back to it. */
typedef struct split_rule {
    int32_t column;
    uint8_t shift, limit;
    int32_t next[2]; /* left and right */
} split_rule;

/* `row` is its bin in the first column. A shift of 1 wraps the missing bin round to the far right. */
static inline int32_t next_node(const split_rule *rule, const uint8_t *row, int64_t rows) {
    return rule->next[(uint8_t)(row[rule->column * rows] - rule->shift) >= rule->limit];
}

#endif
