/* What the parts of a booster share.
 *
 * Rows stay on their device, and are touched only by ops. Histograms come to the CPU, where splits are
 * chosen. */
#ifndef NEAP_BOOST_BOOSTER_H
#define NEAP_BOOST_BOOSTER_H

#include "kernels/bins.h"
#include "runtime/boost/forest.h"
#include "runtime/dist/gather.h"

/* Minus infinity has a bin to itself, so that a finite threshold can part missing values from all others. */
enum { MINUS_INFINITY_BIN = 1, FIRST_VALUE_BIN = 2 };

typedef struct sum_pair {
    double gradient, hessian;
} sum_pair;

static inline sum_pair pair_plus(sum_pair a, sum_pair b) {
    return (sum_pair){a.gradient + b.gradient, a.hessian + b.hessian};
}

static inline sum_pair pair_minus(sum_pair a, sum_pair b) {
    return (sum_pair){a.gradient - b.gradient, a.hessian - b.hessian};
}

/* This rank's share of the training or the validation data. Rows are numbered in the order of the ranks. */
typedef struct row_set {
    int64_t rows, first_row, total_rows;
    double total_weight;
    neap_tensor *by_column;        /* the bins */
    neap_tensor *by_row;           /* their bundles; only for training */
    neap_tensor *labels, *weights; /* float32 {n}, or NULL */
    neap_tensor *scores;           /* float32 {outputs, n} */
} row_set;

typedef struct tree_list {
    tree_place *trees;
    tree_node *nodes;
    size_t tree_count, tree_capacity, node_count, node_capacity;
} tree_list;

struct neap_booster {
    neap_context *context;
    neap_boost_options options; /* with its own copy of the names */
    neap_device device;
    int64_t columns, outputs;
    neap_tensor *edges;   /* float32 {columns, MOST_BINS} on the CPU */
    bundle_place *places; /* of each column */
    int32_t *bundle_starts;
    int64_t bundles, width; /* the second is of a bundle's histogram */
    float *bases;
    row_set sets[2];
    int set_count;
    tree_list grown;
};

/* row_set.c: checks the data, and keeps its labels and weights. */
void row_set_open(builder *b, neap_booster *booster, const neap_boost_data *data, neap_boost_set which);
void row_set_close(row_set *set);
/* Over all ranks, in double precision. The last dimension of `terms` is the rows. */
double weighted_mean(builder *b, const neap_booster *booster, const row_set *set, neap_tensor *terms);

/* edges.c: sets the edges, from the quantiles of the training rows. */
void find_edges(builder *b, neap_booster *booster, neap_tensor *x);
void bin_rows(builder *b, const neap_booster *booster, neap_tensor *x, row_set *set);

static inline const float *edges_of(const neap_booster *booster, int64_t column) {
    return (const float *)booster->edges->layout.data + column * MOST_BINS;
}

/* bundles.c: for the training rows, once they have their bins. */
void bundle_columns(builder *b, neap_booster *booster);
/* From a node's histogram, that of a column's levels. It may be put in `room`, which holds MOST_BINS. */
const sum_pair *column_histogram(const neap_booster *booster, const sum_pair *node, int64_t column,
                                 sum_pair *room);

/* objective.c. `labels` are on the CPU, and `classes` may be 0. Returns the highest class. */
int64_t check_labels(builder *b, neap_objective objective, int64_t classes, const neap_tensor *labels);
void find_bases(builder *b, neap_booster *booster);
/* What the derivatives start from: the probabilities of several classes, or else the scores. */
neap_tensor *expectations(builder *b, const neap_booster *booster);
void find_derivatives(builder *b, const neap_booster *booster, neap_tensor *expected, int64_t output,
                      neap_tensor **gradients, neap_tensor **hessians);
neap_tensor *row_losses(builder *b, const neap_booster *booster, const row_set *set);

/* grow.c: the outputs of KERNEL_TERMS for the next tree. */
void find_terms(builder *b, const neap_booster *booster, neap_tensor *gradients, neap_tensor *hessians,
                neap_tensor **terms, neap_tensor **nodes);
/* Takes those over, appends the tree, and gives each set's scores of that output with it added. They start as
 * NULL, and the caller releases them after a failure too. */
neap_status grow_tree(neap_booster *booster, int64_t output, neap_tensor *terms, neap_tensor *nodes,
                      neap_tensor *scores[2]);

#endif
