/* The best split of a node, from its histogram. */
#ifndef NEAP_BOOST_SPLIT_H
#define NEAP_BOOST_SPLIT_H

#include "runtime/boost/booster.h"

typedef struct split {
    double gain; /* 0 if there is no split */
    sum_pair left;
    int32_t column;
    uint8_t first_right_bin;
    bool missing_goes_left;
} split;

bool may_split(const neap_boost_options *options, sum_pair total);
/* The score that is best for a node's rows. */
double node_weight(const neap_boost_options *options, sum_pair total);
/* `node` is the node's whole histogram. Of equally good splits, it takes the lowest. */
split best_split(const neap_booster *booster, int32_t column, const sum_pair *node, sum_pair total);

#endif
