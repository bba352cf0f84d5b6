/* The inner loops of the CPU kernels.
 *
 * Each source in this folder is compiled once for every instruction set and arithmetic type, and exports one
 * table. A `void *` below points to contiguous elements of that type; strides count elements. */
#ifndef NEAP_KERNELS_CPU_SIMD_LOOPS_H
#define NEAP_KERNELS_CPU_SIMD_LOOPS_H

#include "kernels/grid.h"
#include "kernels/kernel.h"
#include "kernels/philox.h"
#include "kernels/updates.h"

enum { WIDEST_VECTOR = 64, MAP_MAX_OPERANDS = GRID_MAX_OPERANDS };

/* A matrix of any dtype, in place. */
typedef struct tile {
    char *data;
    neap_dtype dtype;
    int64_t rows, cols, row_stride, col_stride;
} tile;

/* At most `rows` by `cols`, from that row and column on. */
static inline tile tile_part(const tile *whole, int64_t row, int64_t rows, int64_t col, int64_t cols) {
    tile part = *whole;
    part.data += (row * whole->row_stride + col * whole->col_stride) * dtype_size(whole->dtype);
    part.rows = min_i64(rows, whole->rows - row);
    part.cols = min_i64(cols, whole->cols - col);
    return part;
}

static inline tile tile_transposed(tile t) {
    return (tile){t.data, t.dtype, t.cols, t.rows, t.col_stride, t.row_stride};
}

typedef struct convert_loops {
    void (*load)(const tile *from, void *to, int64_t to_row_stride);
    void (*store)(const tile *to, const void *from);
    void (*repeat)(const void *element, void *to, int64_t count);
} convert_loops;

/* Operands are inputs, then outputs. An input whose mask is 0 is one vector that stands for every position;
 * the others have a mask of all ones. */
typedef struct map_args {
    void *data[MAP_MAX_OPERANDS];
    int64_t masks[MAP_MAX_OPERANDS];
    const void *constants;
} map_args;

typedef void (*map_loop)(const map_args *args, int64_t count);

typedef struct map_loops {
    map_loop formulas[KERNEL_FORMULA_END];
    map_loop on_bfloat16[KERNEL_FORMULA_END]; /* float32 has some, whose operands are all bfloat16 */
} map_loops;

typedef enum fold_kind { FOLD_SUM, FOLD_PROD, FOLD_MIN, FOLD_MAX, FOLD_KINDS } fold_kind;

/* A matrix with contiguous rows. */
typedef struct panel {
    const void *data;
    int64_t rows, cols, row_stride;
} panel;

typedef struct fold_loops {
    void (*rows[FOLD_KINDS])(const panel *from, void *to, int64_t to_stride); /* one result a row */
    void (*columns[FOLD_KINDS])(const panel *from, void *to);                 /* one result a column */
    /* Positions, from 1, of the first extreme or NaN. */
    void (*arg_rows)(const panel *from, bool largest, int64_t *to);
    void (*arg_columns)(const panel *from, bool largest, int64_t *to);
    /* Running sums, into a matrix with the same strides. */
    void (*scan_rows)(const panel *from, void *to);
    void (*scan_columns)(const panel *from, void *to);
    /* to[i * to_step + (index[i * index_step] - 1) * to_stride] += from[i * from_step] */
    void (*scatter_add)(void *to, int64_t to_step, int64_t to_stride, const int64_t *index,
                        int64_t index_step, const void *from, int64_t from_step, int64_t count);
    /* Adds row i, or row picks[i] - 1, to sum ids[i] - 1 if that is in first..end-1, which are at `to`. */
    void (*add_segments)(const panel *from, const int64_t *picks, const int64_t *ids, int64_t first,
                         int64_t end, void *to);
} fold_loops;

typedef struct offset_table {
    const int64_t *offsets;
    int64_t count;
} offset_table;

static inline offset_table multiples(int64_t *room, int64_t count, int64_t stride) {
    for (int64_t i = 0; i < count; i++)
        room[i] = i * stride;
    return (offset_table){room, count};
}

/* c = a b + bias, where element (i, k) of a is at rows.offsets[i] + depth.offsets[k]. The rows of b run on to
 * a whole number of vectors. */
typedef struct gathered_product {
    const void *a;
    offset_table rows, depth;
    const void *b;
    int64_t b_stride;
    void *c;
    int64_t c_stride, cols;
    const void *bias;
    bool resumes; /* c holds the sum so far, which takes the place of the bias */
} gathered_product;

typedef struct gathered_loops {
    int64_t block_cols; /* the columns of c that stay in registers */
    void (*multiply)(const gathered_product *product);
} gathered_loops;

/* c = a b + bias, where c has contiguous rows and bias, which may be NULL, has one element a column. */
typedef struct gemm_args {
    tile a, b;
    void *c;
    int64_t c_stride;
    const void *bias;
    bool resumes; /* c holds the sum so far, which takes the place of the bias */
} gemm_args;

typedef struct gemm_loops {
    int64_t block_rows; /* that meet a strip of b while it is in the L1 cache */
    int64_t lanes, strip_cols;
    int64_t block_depth, block_cols; /* the largest b that can be packed */
    int64_t workspace_bytes;
    void (*pack)(tile b, void *workspace);
    /* Rows first..end-1 of c, from the b that is packed in the workspace. */
    void (*multiply_rows)(const gemm_args *args, int64_t first, int64_t end, void *workspace);
} gemm_loops;

typedef struct gemv_loops {
    /* to = matrix times vector, for a matrix of any dtype and strides. */
    void (*multiply)(const tile *matrix, const void *vector, void *to);
} gemv_loops;

enum { LONGEST_PERIOD = 512, MOST_PERIOD_SHIFTS = 3 };

/* A rearrangement that repeats: byte i of the result is byte i + distances[choices[i % period]] of the
 * source, which lies in the same period. */
typedef struct byte_pattern {
    int64_t period; /* at least WIDEST_VECTOR */
    int distance_count;
    int64_t distances[1 << MOST_PERIOD_SHIFTS];
    uint8_t choices[LONGEST_PERIOD + WIDEST_VECTOR]; /* runs on into the next period */
    const char *source_start, *source_end;           /* all of this may be read */
} byte_pattern;

/* For uint8 only. */
typedef struct byte_loops {
    void (*copy)(void *to, const void *from, int64_t bytes);
    /* A copy that bypasses the cache. Another thread may not see it until `drain` has been called. */
    void (*stream)(void *to, const void *from, int64_t bytes);
    void (*drain)(void);
    void (*rearrange)(const byte_pattern *pattern, void *to, const void *from, int64_t bytes);
} byte_loops;

/* The rest exists for floats only. */

typedef struct normalize_loops {
    /* These write a matrix with the same strides. */
    void (*softmax_rows)(const panel *from, bool logarithm, void *to);
    void (*softmax_columns)(const panel *from, bool logarithm, void *to);
    /* One loss a row. */
    void (*cross_entropy)(const panel *logits, const int64_t *labels, void *to);
    /* From the gradient of each loss. A label outside its row matches no class. */
    void (*cross_entropy_grad)(const panel *logits, const int64_t *labels, const void *grads, void *to);
} normalize_loops;

/* `grad` and `result` have the strides of x. For rows, the weight, the bias and their gradients have an
 * element for each column, and the gradients are added to. A channel is all of x, and has one of each. */
typedef struct norm_args {
    panel x;
    const void *weight, *bias; /* either may be NULL */
    const void *grad;
    void *result, *weight_grad, *bias_grad;
    void *mean, *variance; /* of a channel */
    double eps;
    bool centers;
} norm_args;

enum { NORM_COLUMNS = 512 };

typedef struct norm_loops {
    void (*rows)(const norm_args *args);
    void (*rows_backward)(const norm_args *args);
    void (*channel)(const norm_args *args);
    void (*channel_backward)(const norm_args *args);
    /* Each of at most NORM_COLUMNS is a channel. */
    void (*columns)(const norm_args *args);
    void (*columns_backward)(const norm_args *args);
} norm_loops;

/* Every pixel and every tap is an aligned vector, with a lane for each plane. */
typedef struct plane_loops {
    int64_t lanes;
    void (*convolve)(const window_attrs *window, const void *x, const void *weights, const void *bias,
                     void *to);
    void (*add_weight_grad)(const window_attrs *window, const void *x, const void *grad, void *to);
    /* As KERNEL_MAX_POOL and its gradient do. The second adds to what is there. */
    void (*pick)(const window_attrs *window, const void *x, const void *values, void *to);
    void (*spread)(const window_attrs *window, const void *x, const void *values, void *to);
    /* The same for windows of 2 x 2 side by side, on rows as they lie in a plane. An odd row or column is
     * skipped. */
    void (*halve)(const panel *x, void *to);
    void (*spread_halves)(const panel *x, const void *values, void *to);
} plane_loops;

enum { QUERY_BLOCK = 32, KEY_BLOCK = 128 };

/* Keys or values, in the arithmetic type, with the offsets of a block's rows and of every column. */
typedef struct keyed_matrix {
    tile all;
    const int64_t *row_offsets, *col_offsets;
} keyed_matrix;

typedef struct attention_head {
    attention_attrs attrs;
    tile q, mask; /* the mask's data may be NULL */
    keyed_matrix k, v;
    tile output, grad;                           /* for the gradient */
    char *results[3];                            /* contiguous: the output, or the gradients of q, k and v */
    char *terms;                                 /* of the softmax */
    const int64_t *strip_offsets, *lane_offsets; /* the multiples of QUERY_BLOCK, and of 1 */
} attention_head;

typedef struct attention_loops {
    int64_t (*workspace_bytes)(const attention_head *head, bool is_backward);
    /* The block of queries that starts at `query`. */
    void (*attend)(const attention_head *head, int64_t query, char *workspace);
    void (*attend_backward)(const attention_head *head, char *workspace);
} attention_loops;

/* Inputs: parameter, gradient, state. Outputs: parameter, state. The constants are step_terms. */
typedef struct step_loops {
    map_loop by_rule[UPDATE_RULE_COUNT];
} step_loops;

typedef struct random_loops {
    void (*words)(neap_random_state stream, int64_t batch, uint32_t *to);
    /* These give one batch of elements: multiples of 2^-bits in [0, 1), and standard normals. */
    void (*uniform)(neap_random_state stream, int64_t batch, int bits, void *to);
    void (*normal)(neap_random_state stream, int64_t batch, void *to);
} random_loops;

/* For float32 only. The keys of a block of rows are a matrix with a line for each slot; those of one row are
 * a vector. Both start as the used columns' values, in the first half. */
typedef struct forest_loops {
    /* These write the scores, row after row. */
    void (*score_block)(const forest_attrs *attrs, const int32_t *table, int32_t *keys, int64_t rows,
                        float *to);
    void (*score_row)(const forest_attrs *attrs, const int32_t *table, int32_t *keys, float *to);
} forest_loops;

typedef struct simd_loops {
    const convert_loops *convert;
    const map_loops *map;
    const fold_loops *fold;
    const gathered_loops *gathered;
    const gemm_loops *gemm;
    const gemv_loops *gemv;
    const normalize_loops *normalize;
    const step_loops *step;
    const random_loops *random;
    const norm_loops *norm;
    const plane_loops *planes;
    const attention_loops *attention;
    const byte_loops *bytes;
    const forest_loops *forest;
} simd_loops;

#endif
