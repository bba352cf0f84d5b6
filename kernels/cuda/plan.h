/* What the CUDA kernels share. */
#ifndef NEAP_KERNELS_CUDA_PLAN_H
#define NEAP_KERNELS_CUDA_PLAN_H

#include "kernels/calls.h"
#include "kernels/cuda/kernels.h"
#include "kernels/grid.h"

/* plan.c */

void cuda_launch_blocks(cuda_job *job, program code, const char *entry, int64_t blocks, const void *args);
/* Enough blocks for that many threads. */
void cuda_launch(cuda_job *job, program code, const char *entry, int64_t threads, const void *args);
void *cuda_scratch(cuda_job *job, int64_t count, int64_t size);
void cuda_clear(cuda_job *job, void *data, int64_t bytes);
fault_sink cuda_watch(cuda_job *job, int kind);

device_grid grid_for_device(const grid *g);
/* The cells of `layouts[0]` in row-major order. The others broadcast to it, and may be NULL. */
grid grid_over(const neap_layout *const *layouts, int count);
/* For `lines` that are each `length` long. */
team_shape team_for(int64_t lines, int64_t length, bool across);
/* For contiguous lines that are a whole number of vectors apart. */
team_shape team_in_vectors(int64_t length, neap_dtype dtype);

static inline int64_t team_blocks(team_shape team, int64_t lines) {
    return ceil_div(lines, BLOCK_THREADS >> team.lane_bits);
}

/* How many bits hold every number up to `largest`. */
static inline int bits_for(uint64_t largest) {
    return largest ? 64 - __builtin_clzll(largest) : 0;
}

/* The most bytes, up to a vector, that divide each of the sizes and addresses joined with |. */
static inline int widest_unit(uint64_t joined) {
    return 1 << __builtin_ctzll(joined | VECTOR_SIZE);
}

static inline int64_t vector_length(neap_dtype dtype) {
    return VECTOR_SIZE / dtype_size(dtype);
}

static inline device_array array_of(const neap_layout *layout) {
    return (device_array){layout->data, layout->dtype};
}

/* Its last two dimensions. */
static inline device_matrix last_matrix(const neap_layout *layout, int64_t batch_stride) {
    return (device_matrix){array_of(layout), layout->strides[layout->rank - 2],
                           layout->strides[layout->rank - 1], batch_stride};
}

static inline neap_layout device_vector(void *data, neap_dtype dtype, int64_t size) {
    return (neap_layout){data, dtype, NEAP_CUDA, 1, true, size, {size}, {1}};
}

/* map.c */

/* Copies with a cast, broadcasting `from`. Strides may be negative. */
void cuda_copy(cuda_job *job, const neap_layout *to, const neap_layout *from);
void cuda_fill(cuda_job *job, const neap_layout *to, neap_value number);
/* Working memory with the shape of `like`. */
neap_layout cuda_room(cuda_job *job, const neap_layout *like, neap_dtype dtype);
/* `from` as contiguous `dtype` on the device: its own memory where that will do, or else a copy. */
neap_layout cuda_dense(cuda_job *job, const neap_layout *from, neap_dtype dtype);
/* An optional weight or bias, dense and in the arithmetic type of the first input, or NULL. */
const void *cuda_terms(cuda_job *job, int input);

/* reduce.c: the sum of all elements. */
void cuda_sum(cuda_job *job, const neap_layout *to, const neap_layout *from);
/* Adds up the contiguous parts of `to`, which lie one after another in its arithmetic type. */
void cuda_sum_parts(cuda_job *job, const neap_layout *to, void *partials, int64_t parts);
/* scan.c: running sums of contiguous lines, as int64 for integers. The two may be the same memory. */
void cuda_scan(cuda_job *job, void *to, device_array from, dim_split split);
int64_t *cuda_running_counts(cuda_job *job, const void *flags, int64_t count);
/* sort.c: sorts each segment by the lowest `bits` of its keys, which it may overwrite. */
sorted_keys cuda_sort_keys(cuda_job *job, uint64_t *keys, int64_t segments, int64_t length, int bits);

/* index.c: the operands of the axes are AT_INDEXED and the rest. */
checked_index cuda_checked_index(cuda_job *job, const neap_layout *index, const neap_layout *indexed,
                                 int dim);
grid_axis index_axis(const neap_layout *indexed, int dim, const neap_layout *index, const neap_layout *listed,
                     int d);
/* For an op that has an index to check and nothing to do. */
void cuda_check_index(cuda_job *job, const neap_layout *index, const neap_layout *indexed, int dim);

/* depthwise.c: a convolution, or a gradient of one, for groups of few channels. */
void cuda_convolve_planes(cuda_job *job);
/* pool.c: runs a kernel of planes.cuh, with a cell for each position of planes of that size. */
void cuda_launch_planes(cuda_job *job, const char *file, const char *entry, plane_args *args, int64_t height,
                        int64_t width);

// clang-format off
#define CUDA_KERNELS(X) \
    X(formula) X(copy) X(join) X(roll) X(flip) X(triangle) X(unslice) X(full) X(sequence) X(random) \
    X(multinomial) X(reduce) X(position) X(cumsum) X(softmax) X(row_norm) X(cross_entropy) X(matmul) \
    X(gather) X(scatter_add) X(segment_sum) X(sparse_positions) X(sparse_survey) X(sparse_fill) \
    X(sparse_fill_grad) X(first_rows) X(nonzero) X(sort) X(step) X(fused) X(cross_entropy_grad) \
    X(row_norm_grad) X(batch_norm) X(batch_norm_grad) X(convolution) X(max_pool) X(max_pool_grad) \
    X(attention) X(attention_grad) X(bags) X(forest) X(bin) X(bundle) X(terms) X(histogram) X(route)
// clang-format on
#define DECLARE_KERNEL(name) void cuda_##name##_kernel(cuda_job *job);
CUDA_KERNELS(DECLARE_KERNEL)

#endif
