/* The slots of a list: a persistent vector.
 *
 * It is a tree that versions share, node by node. A write copies the shared nodes on its path and changes the
 * others in place. Unset slots have no nodes, so any number of them cost nothing. */
#ifndef NEAP_RESOURCES_SLOTS_H
#define NEAP_RESOURCES_SLOTS_H

#include "runtime/core/memory.h"

/* What a slot holds, if that is not one row of its tensor. */
enum { WHOLE_TENSOR = -1, NESTED_LIST = -2 };

/* Nothing changes what a slot holds, so slots, versions and threads share it freely. */
typedef struct slot {
    union {
        void *held; /* NULL if unset */
        neap_tensor *tensor;
        neap_list *list;
    };
    int64_t row;
} slot;

/* Of the lists within a list. */
typedef struct nesting {
    int depth;
    double slots; /* in all; a list that is held twice counts twice, so no integer would do */
} nesting;

typedef struct slot_tree {
    struct slot_node *root;
    int height; /* of the root above the leaves */
} slot_tree;

/* Slots in a row that hold consecutive rows of one tensor, or any one other slot that is set. */
typedef struct slot_run {
    int64_t first, count; /* after the last run, `first` is NO_MORE_SLOTS and `count` is 0 */
    slot start;
} slot_run;

constexpr int64_t NO_MORE_SLOTS = INT64_MAX;

slot_tree slots_share(const slot_tree *tree);
void slots_release(const slot_tree *tree);

slot slots_get(const slot_tree *tree, int64_t index);
/* The first run at or after `index`. */
slot_run slots_run_from(const slot_tree *tree, int64_t index);
nesting slots_nesting(const slot_tree *tree);

/* Takes references of its own, or unsets one slot. If a run of one fails, every slot is as it was. */
neap_status slots_put(slot_tree *tree, account *payer, slot_run run);

/* The usual push, with no locked instruction: gives a reference to an unset slot in a leaf that is not
 * shared. */
bool slots_try_adopt(const slot_tree *tree, int64_t index, neap_tensor *tensor, int64_t row);

#define FOR_RUNS(run, tree) \
    for (slot_run run = slots_run_from(tree, 0); run.count > 0; \
         run = slots_run_from(tree, run.first + run.count))

#endif
