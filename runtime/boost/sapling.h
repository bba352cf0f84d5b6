/* A tree while it grows, on the host. Its nodes are numbered level by level; within a level, those whose
 * histograms are built from rows come first, so that they are one run of partitions. */
#ifndef NEAP_BOOST_SAPLING_H
#define NEAP_BOOST_SAPLING_H

#include "runtime/boost/split.h"

typedef struct bud {
    sum_pair total;
    sum_pair *cells; /* its histogram, or NULL. That of a sibling starts as their parent's */
    int32_t sibling; /* whose histogram is what this one's leaves of their parent's; or 0 */
    int32_t children[2];
    split best;
} bud;

typedef struct sapling {
    const neap_booster *booster;
    bud *buds;
    size_t capacity;
    int64_t depth, first, built, end; /* the newest level is first..end-1, and starts with `built` buds */
    int32_t *columns;                 /* that this tree may split */
    int64_t column_count;
} sapling;

/* Call sapling_free whatever it returns. */
neap_status sapling_start(sapling *tree, const neap_booster *booster, uint64_t seed);
void sapling_free(sapling *tree);

/* Finds the splits of `count` built buds and of their siblings. `cells` has the histograms of the former. */
neap_status sapling_search(sapling *tree, int64_t first, int64_t count, sum_pair *cells);
/* Makes the next level from those splits. */
neap_status sapling_branch(sapling *tree);

/* sapling_write.c. The first two are for KERNEL_ROUTE, on the booster's device. */
neap_tensor *sapling_rules(builder *b, const sapling *tree);
neap_tensor *sapling_values(builder *b, const sapling *tree);
neap_status sapling_append(const sapling *tree, int64_t output, tree_list *list);

#endif
