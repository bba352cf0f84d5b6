/* The one argument of each device kernel, which the host fills in. Strides and offsets count elements. */
#ifndef NEAP_KERNELS_NVRTC_ARGS_H
#define NEAP_KERNELS_NVRTC_ARGS_H

#include "kernels/updates.h"

enum { BLOCK_BITS = 8, BLOCK_THREADS = 1 << BLOCK_BITS, WARP = 32, VECTOR_SIZE = 16, DEVICE_OPERANDS = 4 };

/* Each thread of a simple kernel takes this many items, so that several loads are in flight. */
enum { THREAD_ITEMS = 4, BLOCK_ITEMS = BLOCK_THREADS * THREAD_ITEMS };

typedef struct device_axis {
    int64_t size, strides[DEVICE_OPERANDS];
    uint32_t multiplier, shift; /* these divide by `size`, in a grid of under 2^31 cells */
} device_axis;

/* It has at least one axis. */
typedef struct device_grid {
    int64_t cells;
    int rank;
    device_axis axes[NEAP_MAX_RANK];
} device_grid;

typedef struct device_array {
    void *data;
    neap_dtype dtype;
} device_array;

/* Faults */

typedef struct fault_site {
    const char *op; /* a host pointer, which the device only carries */
    int kind, rank; /* `rank` is the coordinates in an entry */
} fault_site;

/* The first launch that finds bad data claims the record. Each piece holds the inverted position above some
 * bits of the value or the limit, so that atomic maxima keep the whole of the earliest fault with no lock. */
enum { FAULT_PIECES = 3, FAULT_PIECE_BITS = 22 };

typedef struct fault_record {
    unsigned long long launch; /* 0 if there is no fault */
    unsigned long long value[FAULT_PIECES], limit[FAULT_PIECES];
    fault_site site;
} fault_record;

typedef struct fault_sink {
    fault_record *record;
    unsigned long long launch;
    fault_site site;
} fault_sink;

/* Elementwise */

/* The argument of a pass is a map_extent, and then a map_operand for each input and output. */
typedef struct map_extent {
    device_grid grid;      /* without strides */
    int64_t tail;          /* the elements after its last cell */
    int64_t height, width; /* if its last two axes count tiles, their sizes in elements */
} map_extent;

enum { MAP_TILE = 32, TILE_CELLS = MAP_TILE * MAP_TILE / BLOCK_THREADS };

typedef struct map_operand {
    device_array array;       /* `data` is NULL for a number */
    uint64_t number;          /* in the arithmetic type */
    neap_dtype through_dtype; /* that an input is rounded to first */
    int64_t strides[NEAP_MAX_RANK];
} map_operand;

typedef enum sequence_kind { SEQUENCE_INTEGERS, SEQUENCE_REALS, SEQUENCE_LINSPACE } sequence_kind;

typedef struct sequence_args {
    device_array output;
    int64_t count;
    sequence_kind kind;
    uint64_t first_integer, integer_step;
    double first, last, step;
} sequence_args;

typedef struct random_args {
    device_array output;
    int64_t count;
    neap_random_state stream;
    int bits;
    uint64_t low, largest;
} random_args;

/* Moves. A unit is 1 to 16 bytes that move together. */

enum { JOIN_PIECES = 96 };

typedef struct join_args {
    void *output;
    int64_t rows, row_length; /* in units, as the pieces are */
    int unit, count;
    int64_t first_blocks[JOIN_PIECES];
    struct {
        const void *data;
        int64_t start, length; /* in a row of the output */
    } pieces[JOIN_PIECES];
} join_args;

/* A cell is a vector of the output. */
typedef struct roll_args {
    device_grid grid;
    int64_t starts[NEAP_MAX_RANK]; /* the position of the input that comes first on each axis */
    const void *input;
    void *output;
} roll_args;

typedef struct triangle_args {
    device_grid grid; /* operands: the input, and column minus row */
    const void *input;
    void *output;
    int64_t diagonal;
    int unit;
    bool lower;
} triangle_args;

/* Lines. A team of threads shares one. */

typedef struct team_shape {
    int lane_bits;
    bool across;     /* neighbouring threads are in neighbouring lines, not in one */
    bool in_vectors; /* a lane takes VECTOR_SIZE bytes at a time */
} team_shape;

enum { LARGEST_FOLD_STATE = 16, NORM_MOMENTS = 3 };

typedef struct reduce_args {
    device_grid lines, line;
    team_shape team;
    int64_t parts, part_length, count;
    const void *input;
    void *partials; /* where the parts go, if there are several */
    device_array output;
} reduce_args;

typedef struct normalize_args {
    int64_t lines, size, inner;
    team_shape team;
    const void *input, *weight, *bias, *grad;
    void *output;
    double eps;
    bool logarithm, centers;
    const int64_t *labels;
    fault_sink faults;
} normalize_args;

typedef struct norm_grad_args {
    normalize_args rows;
    team_shape column_team;
    int64_t parts, part_rows;
    void *moments, *partials; /* NORM_MOMENTS numbers for each row, and two for each part of each column */
    void *weight_grad, *bias_grad;
} norm_grad_args;

/* A team takes a part of a channel. */
typedef struct batch_norm_args {
    device_grid cells; /* of one channel. A cell is a vector if the team takes those */
    team_shape team;
    int64_t channels, plane, parts, part_cells;
    const void *input, *weight, *bias, *grad;
    void *output, *statistics, *weight_grad, *bias_grad;
    void *partials; /* NORM_MOMENTS numbers for each part */
    double eps;
} batch_norm_args;

typedef struct scan_args {
    int64_t outer, size, inner, chunks, chunk_length;
    int lanes; /* 1, or a warp */
    const void *input;
    void *output, *totals; /* `totals` has a 64-bit number for each chunk, or is NULL if there is one */
} scan_args;

/* Sorting */

enum {
    SORT_TILE = 2048,
    LEAST_SORT_TILE = 2 * BLOCK_THREADS,
    DIGIT_BITS = BLOCK_BITS,
    DIGITS = 1 << DIGIT_BITS
};

typedef struct sorted_keys {
    uint64_t *keys;
    int64_t *order; /* where each was in its segment */
} sorted_keys;

typedef struct key_sort_args {
    sorted_keys from, to; /* `from.order` is NULL at first */
    int64_t segments, length, tiles;
    int64_t *counts; /* by segment, digit and tile */
    int shift, padded_length;
} key_sort_args;

typedef struct key_pick_args {
    sorted_keys sorted; /* the keys stay as they are */
    int64_t segments, length;
    int count;
    team_shape team;
} key_pick_args;

typedef struct sort_args {
    device_grid grid; /* operands: the input, the output, the start of the input's line, the key */
    device_array input;
    sorted_keys sorted;
    void *values;
    int64_t *positions, stride;
    int bits, unit;
    bool descending;
} sort_args;

/* Indexing */

enum { AT_INDEXED, AT_INDEX, AT_LISTED, AT_POSITION };

typedef struct checked_index {
    device_array array;
    int64_t limit, stride; /* of the indexed dimension */
    fault_sink faults;
} checked_index;

typedef struct gather_args {
    device_grid grid;
    checked_index index;
    const void *input;
    void *output;
    int unit;
} gather_args;

enum { RUN_CHUNK = 32 };

typedef struct scatter_args {
    device_grid entries, columns; /* the index is the same in every column */
    checked_index index;
    device_array source;
    /* Unless it is NULL, the row of the source that each entry takes, from 1. */
    const int64_t *picks;
    int64_t source_rows, source_stride;
    void *sums;
    sorted_keys sorted; /* the offsets in `sums` */
    uint64_t no_offset; /* the key of a bad index */
    int64_t count;
    /* What each chunk leaves for the next level, whose source they are. */
    uint64_t *carried_keys;
    void *carried_sums;
} scatter_args;

typedef struct bags_args {
    const int64_t *offsets;
    int64_t *output, bags, count;
    fault_sink faults;
} bags_args;

typedef struct nonzero_args {
    size_list shape;
    const bool *flags;
    const int64_t *counts; /* running */
    int64_t *output, numel, rows;
} nonzero_args;

typedef struct multinomial_args {
    const double *weights;
    double *trees;
    int64_t *output, *positives, rows, count, draws;
    neap_random_state stream;
    bool replace;
    fault_sink faults;
} multinomial_args;

/* Sparse tensors */

typedef struct survey_args {
    size_list shape;
    const int64_t *indices;
    int64_t count, *positions;
    unsigned long long *findings;
    bool *empty;
    fault_sink faults;
} survey_args;

typedef struct fill_args {
    const int64_t *indices, *empty_counts; /* running */
    const void *values, *fallback;
    const bool *empty;
    sorted_keys by_row; /* both NULL if the entries are in order */
    int64_t count, rows;
    int rank, unit;
    void *new_values;
    int64_t *map, *new_indices;
} fill_args;

typedef struct split_args {
    checked_index map;
    int64_t count;
    const void *grad;
    void *named, *others;
    int unit;
} split_args;

typedef struct first_rows_args {
    const int32_t *partitions;
    const int64_t *features;
    unsigned long long *table; /* rows from 1, or 0 in a free place */
    int64_t *output, count;
    int table_bits;
} first_rows_args;

/* Matrix products */

enum { PRODUCT_TILE = 16 };

typedef struct device_matrix {
    device_array array;
    int64_t row_stride, col_stride, batch_stride;
} device_matrix;

/* The output is contiguous. */
typedef struct product_args {
    device_matrix left, right;
    device_array output;
    int64_t batches, rows, cols, depth;
    bool adds; /* to what the output holds */
} product_args;

/* Convolution and pooling */

/* Position i is at first + i * step in the image, and at paired_first + i * paired_stride in another tensor.
 */
typedef struct walk_axis {
    int64_t count, first, step, paired_first, paired_stride;
} walk_axis;

/* The pixels of a batch or the taps of a filter. A pixel plus a tap is a place in the image. */
typedef struct window_walk {
    int64_t planes, image_stride, paired_stride; /* of the images in a batch, or the channels in a filter */
    walk_axis y, x;
} window_walk;

/* For each group, result = left * windows. The windows have a row for each step of the `depth` walk, which is
 * paired with the columns of `left`, and a column for each of `cols`, which is paired with those of `result`.
 */
typedef struct convolution_args {
    window_attrs window;
    window_walk depth, cols;
    device_matrix image; /* its rows and columns are those of a plane. In all three, a batch is a group */
    device_matrix left, result;
    const void *bias;
    int64_t height, width, rows;
    int64_t row_tiles, col_tiles, phases_down, phases_across;
    int64_t parts, part_depth, part_stride; /* with several, `result` is the first part, and is widened */
    bool is_backward, sums_pixels;
} convolution_args;

enum { PLANE_INPUT, PLANE_SECOND, PLANE_BIAS };

/* A thread takes one position in THREAD_ITEMS planes. The output is contiguous. */
typedef struct plane_args {
    window_attrs window;
    device_grid cells;           /* the threads' planes, rows and columns */
    device_grid planes;          /* operands: PLANE_INPUT and the rest */
    device_matrix input, second; /* the weights, or a pool's values. A batch is a channel of a group */
    int64_t channels;            /* that each output sums */
    const void *bias;
    void *output;
    int64_t *places; /* of each window's maximum in its plane */
} plane_args;

enum { TAP_TILE = 3 };
enum { TAP_INPUT, TAP_GRAD, TAP_Y, TAP_X };

/* A team takes a square of taps of one filter, and a part of the pixels. */
typedef struct tap_sum_args {
    window_attrs window;
    device_grid squares, pixels; /* operands: TAP_INPUT and the rest */
    team_shape team;
    device_matrix input;
    const void *grad;
    void *output; /* with several parts it is the first, and is widened */
    int64_t filter_squares, parts, part_pixels, part_stride;
} tap_sum_args;

/* Attention */

enum { ATTENTION_TILE = 64 };
enum { HEAD_QUERIES, HEAD_KEYS, HEAD_VALUES, HEAD_MASK };

/* `output`, `terms` and the three gradients are contiguous. */
typedef struct attention_args {
    device_grid heads, grad_heads;     /* operands: HEAD_QUERIES and the rest; the gradient */
    device_matrix q, k, v, mask, grad; /* the mask is bool or widened, or its `data` is NULL */
    int64_t queries, keys, depth, width;
    int64_t query_tiles, key_tiles, col_tiles;
    attention_attrs attrs;
    void *output, *terms, *q_grad, *k_grad, *v_grad;
    void *expected; /* for each query, the mean under its weights of their gradients */
} attention_args;

/* Forests */

typedef struct forest_args {
    forest_attrs attrs;
    const int32_t *table;
    device_array x;
    int64_t rows, row_stride, column_stride;
    float *output;
} forest_args;

/* Optimizer steps */

typedef struct step_start_args {
    op_attrs attrs;
    double rate;
    device_array rate_tensor; /* used instead, unless its `data` is NULL */
    uint64_t *counter;
    step_terms *terms;
} step_start_args;

enum { STEP_BATCH = 64, STEP_LISTS = 2 + MOST_STATES };

typedef struct step_batch_args {
    const step_terms *terms;
    int count;
    int64_t first_blocks[STEP_BATCH], lengths[STEP_BATCH];
    void *tensors[STEP_BATCH][STEP_LISTS]; /* the parameter, its gradient, its state */
} step_batch_args;

typedef struct step_strided_args {
    const step_terms *terms;
    device_grid grid;
    device_array tensors[STEP_LISTS]; /* a fifth has the strides of the third */
} step_strided_args;

/* Binned columns */

typedef struct bin_args {
    device_matrix x;
    const float *edges;
    uint8_t *bins;
    int64_t rows, columns;
} bin_args;

typedef struct bundle_args {
    const uint8_t *bins;
    const void *places;
    const int32_t *starts;
    uint8_t *output;
    int64_t rows, bundles, row_stride;
} bundle_args;

typedef struct terms_args {
    const float *gradients, *hessians;
    float *terms;
    int32_t *nodes; /* or NULL */
    int64_t rows;
    terms_attrs attrs;
} terms_args;

typedef struct route_args {
    const int32_t *nodes; /* or NULL */
    const uint8_t *bins;
    const void *rules;
    const float *values, *scores; /* or NULL */
    void *output;
    int64_t rows;
} route_args;

/* Pairs of doubles, within the 48 KB that a block may declare. */
enum { SHARED_HISTOGRAM_CELLS = 2816 };

typedef struct histogram_args {
    const int32_t *nodes; /* or NULL */
    const uint8_t *bins;
    const float *terms;
    double *sums;
    int64_t rows, row_stride, first_node, node_count, columns, width;
    int64_t tile_rows, tile_columns; /* of a block */
} histogram_args;

#endif
