/* What a forest is made from, by a booster or a model file. */
#ifndef NEAP_BOOST_FOREST_H
#define NEAP_BOOST_FOREST_H

#include <math.h>

#include "runtime/core/error.h"

enum { NO_CHILD = -1 };

typedef struct tree_node {
    int32_t left, right; /* places in the node's own tree, whose root is at 0; NO_CHILD in a leaf */
    int32_t column;      /* from 0 */
    bool missing_goes_left;
    float value;       /* a leaf's score; or the threshold, below which a row goes left */
    float weight;      /* the score that the node would have as a leaf, before the learning rate */
    float gain, cover; /* of the split; the sum of the node's hessians */
} tree_node;

typedef struct tree_place {
    int64_t first_node;
    int32_t node_count;
    int32_t output; /* from 0: the score that the tree adds to */
} tree_place;

typedef struct forest_parts {
    neap_objective objective;
    int32_t columns, outputs;
    const float *bases;       /* for each output, as start_score takes it */
    const char *const *names; /* of the columns, or NULL */
    const tree_place *trees;
    int64_t tree_count;
    const tree_node *nodes;
    /* The rest is for a model from a file, and may be left 0. */
    const struct forest_objective *foreign; /* takes the place of `objective` */
    const char *objective_json;             /* its name and settings, to be written back */
    int32_t parallel_trees;                 /* that a round adds to each output */
} forest_parts;

/* The score before the first tree. Model files hold a binary classifier's as a probability, which
 * XGBoost keeps from 0 and 1. */
static inline float start_score(neap_objective objective, float base) {
    return objective == NEAP_BINARY ? -logf(1 / fminf(fmaxf(base, 1e-6F), 1 - 1e-6F) - 1) : base;
}

/* Checks them. The copy is one allocation, for free(): the pointers, and then the texts. */
neap_status copy_column_names(const char *const *names, int64_t columns, const char *const **out);
/* Checks and copies the parts. */
neap_status forest_new(neap_context *context, const forest_parts *parts, neap_forest **out);

#endif
