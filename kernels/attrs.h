/* The attributes of ops: all that an op takes besides tensors. Plain data, with dimensions from 0. */
#ifndef NEAP_KERNELS_ATTRS_H
#define NEAP_KERNELS_ATTRS_H

#include "kernels/fused.h"
#include "kernels/window.h"

/* What an optional dimension holds when it was left out. */
enum { NO_DIM = -1 };

typedef struct size_list {
    int count;
    int64_t values[NEAP_MAX_RANK];
} size_list;

/* Borrowed from the caller, so only a composite op takes one: its attributes are never kept. */
typedef struct integer_list {
    bool given;
    int64_t count;
    const int64_t *values;
} integer_list;

/* Ops that make a tensor from nothing. */
typedef struct make_attrs {
    size_list shape;
    neap_dtype dtype;
    neap_device device;
    neap_value first, last, step; /* `first` is also the fill value and the lowest random integer */
    int64_t count;
} make_attrs;

/* Ops that work along one dimension, or two. */
typedef struct along_attrs {
    int dim, other_dim;
    int64_t first, last, step, count;
    bool flag; /* keepdim, descending or replacement */
} along_attrs;

typedef struct reduce_attrs {
    unsigned dims; /* bit d stands for dimension d */
    bool keepdim;
} reduce_attrs;

typedef struct roll_attrs {
    integer_list shifts, dims;
} roll_attrs;

typedef struct sparse_attrs {
    size_list dense_shape;
    int64_t empty_rows;
    bool ordered; /* by row */
} sparse_attrs;

/* What the survey of a sparse tensor finds, as places in an int64 vector. */
enum { SURVEY_EMPTY_ROWS, SURVEY_ORDERED, SURVEY_FINDINGS };

typedef struct tolerance_attrs {
    double rtol, atol;
} tolerance_attrs;

typedef struct sgd_attrs {
    double momentum, weight_decay;
    bool nesterov;
} sgd_attrs;

typedef struct adam_attrs {
    double beta1, beta2, eps, weight_decay;
    bool decoupled;
} adam_attrs;

typedef struct rmsprop_attrs {
    double alpha, eps, weight_decay, momentum;
    bool centered;
} rmsprop_attrs;

typedef struct window_options {
    integer_list size, stride, padding, dilation;
    int64_t groups;
} window_options;

typedef struct norm_attrs {
    double eps, momentum;
    bool training;
} norm_attrs;

typedef struct attention_options {
    neap_value scale;
    bool causal;
} attention_options;

typedef struct attention_attrs {
    double scale;
    bool causal; /* query i sees keys 0..i */
} attention_attrs;

/* Attention keeps two rows for its gradient: a weight is e^(score - peak) * share. A query that sees no key
 * has 0 for both. */
enum { SOFTMAX_PEAK, SOFTMAX_SHARE, SOFTMAX_TERMS };

#define EVERY_ROW ((uint64_t)1 << 32)

typedef struct terms_attrs {
    double offsets[2];   /* that round the gradients and the hessians */
    uint64_t kept_share; /* of EVERY_ROW */
    uint64_t seed;
    int64_t first_row; /* among the rows of all ranks */
} terms_attrs;

/* Rows at other nodes are passed over. Every bin is below the width. */
typedef struct histogram_attrs {
    int64_t first_node, nodes, width;
} histogram_attrs;

/* What is done to a row's scores to make its prediction. */
typedef enum forest_link { LINK_NONE, LINK_SIGMOID, LINK_SOFTMAX, LINK_EXP, LINK_STEP } forest_link;

/* kernels/forest.h describes the table that goes with these. */
typedef struct forest_attrs {
    forest_link link;
    int32_t outputs, used_columns, trees;
} forest_attrs;

typedef union op_attrs {
    make_attrs make; /* first, because it is the largest and so `{}` clears them all */
    along_attrs along;
    reduce_attrs reduce;
    roll_attrs roll;
    int64_t offsets[NEAP_MAX_RANK]; /* of a roll: for each dimension, from 0 to below its size */
    sparse_attrs sparse;
    integer_list dense_shape;
    tolerance_attrs tolerance;
    sgd_attrs sgd;
    adam_attrs adam;
    size_list sizes;
    neap_dtype dtype;
    neap_device device;
    int64_t diagonal;
    rmsprop_attrs rmsprop;
    struct window_options window_options;
    window_attrs window;
    norm_attrs norm;
    struct attention_options attention_options;
    attention_attrs attention;
    terms_attrs terms;
    histogram_attrs histogram;
    forest_attrs forest;
    double amount;
    int choice;
    const fused_program *fused;
} op_attrs;

/* The inputs of an optimizer step: the learning rate, the step counter, then lists of equal length, which are
 * the parameters, their gradients, and each kind of state. */
enum { STEP_INPUT_RATE, STEP_INPUT_COUNTER, STEP_INPUT_LISTS };

#endif
