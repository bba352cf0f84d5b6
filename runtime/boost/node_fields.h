/* The arrays in which a model file keeps a tree's nodes. */
#ifndef NEAP_BOOST_NODE_FIELDS_H
#define NEAP_BOOST_NODE_FIELDS_H

#include "runtime/boost/forest.h"

typedef enum field_type { FIELD_INTEGER, FIELD_FLAG, FIELD_REAL } field_type;

typedef struct node_field {
    const char *key;
    field_type type;
    size_t offset;
} node_field;

static const node_field node_fields[] = {
    {"left_children", FIELD_INTEGER, offsetof(tree_node, left)},
    {"right_children", FIELD_INTEGER, offsetof(tree_node, right)},
    {"split_indices", FIELD_INTEGER, offsetof(tree_node, column)},
    {"split_conditions", FIELD_REAL, offsetof(tree_node, value)},
    {"default_left", FIELD_FLAG, offsetof(tree_node, missing_goes_left)},
    {"base_weights", FIELD_REAL, offsetof(tree_node, weight)},
    {"loss_changes", FIELD_REAL, offsetof(tree_node, gain)},
    {"sum_hessian", FIELD_REAL, offsetof(tree_node, cover)},
};

enum { NODE_FIELDS = sizeof node_fields / sizeof *node_fields };

#endif
