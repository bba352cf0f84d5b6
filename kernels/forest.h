/* A forest as the kernels of every device read it: one table of 32-bit words.
 *
 * It starts with a packed_tree for each tree, sorted by output; a packed_output for each output; and the
 * columns that any split uses, ascending. The trees point into the rest.
 *
 * Values are compared as integer keys. Each used column has two slots: one in the first half for its key, and
 * one in the second for the negative. A missing value is the lowest key in both, so a split sends it either
 * way by its choice of slot, and every test is one comparison. */
#ifndef NEAP_KERNELS_FOREST_H
#define NEAP_KERNELS_FOREST_H

#include <math.h>

#include "kernels/attrs.h"
#include "kernels/dtype.h"

enum { FOREST_BLOCK = 64, DEEPEST_CROWN = 6, MISSING_KEY = -INT32_MAX - 1, INFINITY_BITS = 0x7f800000 };

/* A row takes the second branch if its key is above the limit. */
typedef struct packed_test {
    uint32_t line; /* the slot times FOREST_BLOCK: where its keys start in a block of rows */
    int32_t limit;
} packed_test;

/* A place is a node's offset in the table. A leaf's is odd. It leads to itself, so that a walk may go on
 * while others finish, and has its score in the branch that no key can take. */
typedef struct packed_node {
    packed_test test;
    uint32_t places[2];
} packed_node;

/* The crown is the top of the tree again, padded to be complete, for vectors that run every test: its tests
 * level by level, and then its ends. Those are scores, or places if the tree goes on. */
typedef struct packed_tree {
    uint32_t root, crown;
    int32_t crown_depth, goes_on;
} packed_tree;

typedef struct packed_output {
    float start;
    int32_t end_tree;
} packed_output;

static inline const packed_output *packed_outputs(const forest_attrs *attrs, const int32_t *table) {
    return (const packed_output *)((const packed_tree *)table + attrs->trees);
}

static inline const int32_t *packed_columns(const forest_attrs *attrs, const int32_t *table) {
    return (const int32_t *)(packed_outputs(attrs, table) + attrs->outputs);
}

/* From the bits of a float. Keys have the order of the numbers, and the two zeros share one. */
static inline int32_t forest_key(int32_t bits, bool negated) {
    const int32_t size = bits & INT32_MAX, key = (bits < 0) != negated ? -size : size;
    return size > INFINITY_BITS ? (int32_t)MISSING_KEY : key;
}

static inline const packed_node *node_at(const int32_t *table, uint64_t place) {
    return (const packed_node *)(table + place);
}

static inline bool is_leaf_place(uint64_t place) {
    return place & 1;
}

static inline float leaf_score(const int32_t *table, uint64_t place) {
    return *(const float *)&node_at(table, place)->places[1];
}

static inline void apply_softmax(float *scores, int32_t count) {
    float peak = scores[0];
    double total = 0;
    for (int32_t k = 1; k < count; k++)
        peak = scores[k] > peak ? scores[k] : peak;
    for (int32_t k = 0; k < count; k++) {
        scores[k] = expf(scores[k] - peak);
        total += scores[k];
    }
    for (int32_t k = 0; k < count; k++)
        scores[k] /= (float)total;
}

/* On one row. The tensor ops would round by instruction set, and cost a single row more than its trees do. */
static inline void apply_link(forest_link link, float *scores, int32_t count) {
    if (link == LINK_SOFTMAX) {
        apply_softmax(scores, count);
        return;
    }
    for (int32_t k = 0; k < count; k++) {
        if (link == LINK_SIGMOID)
            scores[k] = 1 / (1 + expf(-scores[k]));
        else if (link == LINK_EXP)
            scores[k] = expf(scores[k]);
        else if (link == LINK_STEP)
            scores[k] = scores[k] > 0 ? 1.0F : 0.0F;
    }
}

#endif
