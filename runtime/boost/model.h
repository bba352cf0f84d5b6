/* The inside of a forest, for the files that make, run, describe and save one. */
#ifndef NEAP_BOOST_MODEL_H
#define NEAP_BOOST_MODEL_H

#include "runtime/boost/forest.h"
#include "runtime/boost/objectives.h"
#include "runtime/core/tensor.h"

struct neap_forest {
    reference_count references;
    neap_forest_info info; /* with its own copy of the names */
    const forest_objective *objective;
    char *objective_json; /* may be NULL */
    int32_t parallel_trees;
    float *bases;
    /* Each tree has only what its root reaches, level by level, so a right child follows the left. */
    tree_place *trees;
    tree_node *nodes;
    int64_t node_count;
    forest_attrs attrs;
    neap_tensor *table;               /* as kernels/forest.h describes it */
    _Atomic(neap_tensor *) gpu_table; /* made at the first prediction there */
};

static inline bool is_leaf(const tree_node *node) {
    return node->left == NO_CHILD;
}

/* pack.c: sets `attrs` and `table` from the rest. */
neap_status forest_pack(neap_context *context, neap_forest *forest);

#endif
