/* What the CPU kernels share. A kernel cuts its work into pieces for the threads; the loops in simd/ do them.
 */
#ifndef NEAP_KERNELS_CPU_CPU_H
#define NEAP_KERNELS_CPU_CPU_H

#include <stdckdint.h>

#include "kernels/cpu/simd/loops.h"

extern const simd_loops *cpu_selected_loops;

/* The loops that do the arithmetic of `dtype`. */
static inline const simd_loops *cpu_loops(neap_dtype dtype) {
    return &cpu_selected_loops[dtype_widened(dtype)];
}

/* The same for a type that has loops of its own. Elementwise ops have them for uint8 and int16 too. */
static inline const simd_loops *cpu_own_loops(neap_dtype type) {
    return &cpu_selected_loops[type];
}

static inline const byte_loops *cpu_byte_loops(void) {
    return cpu_selected_loops[NEAP_UINT8].bytes;
}

enum { BYTES_PER_WORK = 4, MULTIPLY_ADDS_PER_WORK = 4 };

/* For sizes of working memory and work: what is too large to count is still far too large to get. */
static inline int64_t bounded_product(int64_t a, int64_t b) {
    const int64_t bound = (int64_t)1 << 56;
    return a > 0 && b > bound / a ? bound : a * b;
}

/* With a gap after it, because prefetchers run past the end and would take the next thread's from its cache.
 */
static inline int64_t workspace_stride(int64_t bytes) {
    return round_up(bytes, WIDEST_VECTOR) + (17 << 10);
}

/* For work that is already part of a task. */
static const kernel_call cpu_alone = {.threads = 1};

/* A large result would leave the cache before anyone read it. If it is written in long runs, bypassing the
 * cache spares reading each line first. */
static inline bool cpu_streams(int64_t result_bytes, int64_t run_bytes) {
    return result_bytes >= 24 << 20 && run_bytes >= 2048;
}

static inline void cpu_move(void *to, const void *from, int64_t bytes, bool streams) {
    (streams ? cpu_byte_loops()->stream : cpu_byte_loops()->copy)(to, from, bytes);
}

/* Ends a task that used cpu_move. */
static inline void cpu_end_moves(bool streams) {
    if (streams)
        cpu_byte_loops()->drain();
}

/* Less than this is done sooner than another core could fetch its share of the data. */
enum { PARALLEL_WORK = 2 * TASK_WORK };

static inline void cpu_parallel(const kernel_call *call, int64_t count, int64_t item_work, kernel_task task,
                                void *job) {
    const bool is_short = count == 1 || (double)count * (double)item_work < PARALLEL_WORK;
    if (call->pacer && !is_short)
        call->pacer->run(call->pacer, call->threads, count, item_work, task, job);
    else if (call->threads == 1 || is_short)
        task(job, 0, count, 0);
    else
        call->services->parallel(call->threads, count, item_work, task, job);
}

/* NULL if there is no memory, as for every function here that returns a pointer. */
static inline void *cpu_scratch(kernel_call *call, int64_t count, int64_t size) {
    int64_t bytes;
    return call->services->scratch(call, ckd_mul(&bytes, count, size) ? INT64_MAX : bytes);
}

/* A pass of one elementwise loop. Inputs broadcast to the shape of the outputs. */
typedef struct map_pass {
    map_loop loop; /* NULL copies */
    const void *constants;
    neap_dtype dtype; /* the loop's arithmetic type */
    int64_t work;     /* for one element */
    int inputs, outputs;
    const neap_layout *operands[MAP_MAX_OPERANDS];
} map_pass;

void cpu_map(const kernel_call *call, const map_pass *pass);

int64_t cpu_formula_work(kernel_id id);

typedef struct matrix_box {
    int64_t row, rows, col, cols;
} matrix_box;

/* Runs an attached call on part of its matrices, on this thread. Its one output may go to contiguous memory
 * instead. */
void cpu_fused_box(const kernel_call *fused, matrix_box box, void *instead);
/* The same on all of them, with the threads of `call`. */
void cpu_fused_all(const kernel_call *call, const kernel_call *fused);
/* For one element; 0 for NULL. */
int64_t cpu_fused_work(const kernel_call *fused);

/* Copies with a cast, broadcasting `from`. Strides may be negative. */
void cpu_copy(const kernel_call *call, const neap_layout *to, const neap_layout *from);
void cpu_fill(const kernel_call *call, const neap_layout *to, neap_value number);

/* The shape of `like`, over contiguous `data`. */
static inline neap_layout dense_layout(const neap_layout *like, neap_dtype dtype, const void *data) {
    neap_layout dense = *like;
    dense.dtype = dtype;
    dense.data = (void *)data;
    layout_make_contiguous(&dense);
    return dense;
}

/* The elements of `from` as contiguous `dtype`: its own memory where that will do, or else a copy. */
const void *cpu_dense(kernel_call *call, const neap_layout *from, neap_dtype dtype);
/* Room for an output in its arithmetic type. Pass it to cpu_commit when it is filled. */
void *cpu_result(kernel_call *call, const neap_layout *output);
void cpu_commit(const kernel_call *call, const neap_layout *output, const void *result);

/* Gives `index` as int64 after checking that it holds only 1..limit. */
neap_status cpu_checked_index(kernel_call *call, const neap_layout *index, int64_t limit, neap_layout *out);

/* Calls `function` with a constant element size, so that its memcpy becomes one move. */
#define WITH_CONSTANT_SIZE(size, function, ...) \
    ((size) == 4   ? function(4, __VA_ARGS__) \
     : (size) == 8 ? function(8, __VA_ARGS__) \
     : (size) == 2 ? function(2, __VA_ARGS__) \
                   : function(1, __VA_ARGS__))

neap_status cpu_formula_kernel(kernel_call *call);
neap_status cpu_fused_kernel(kernel_call *call);
neap_status cpu_step_kernel(kernel_call *call);
neap_status cpu_copy_kernel(kernel_call *call);
neap_status cpu_join_kernel(kernel_call *call);
neap_status cpu_roll_kernel(kernel_call *call);
neap_status cpu_flip_kernel(kernel_call *call);
neap_status cpu_triangle_kernel(kernel_call *call);
neap_status cpu_unslice_kernel(kernel_call *call);
neap_status cpu_full_kernel(kernel_call *call);
neap_status cpu_sequence_kernel(kernel_call *call);
neap_status cpu_random_kernel(kernel_call *call);
neap_status cpu_multinomial_kernel(kernel_call *call);
neap_status cpu_reduce_kernel(kernel_call *call);
neap_status cpu_along_kernel(kernel_call *call);
neap_status cpu_row_norm_kernel(kernel_call *call);
neap_status cpu_batch_norm_kernel(kernel_call *call);
neap_status cpu_convolution_kernel(kernel_call *call);
neap_status cpu_convolution_input_grad_kernel(kernel_call *call);
neap_status cpu_convolution_weight_grad_kernel(kernel_call *call);
neap_status cpu_max_pool_kernel(kernel_call *call);
neap_status cpu_attention_kernel(kernel_call *call);
neap_status cpu_bags_kernel(kernel_call *call);
neap_status cpu_cross_entropy_kernel(kernel_call *call);
neap_status cpu_cross_entropy_grad_kernel(kernel_call *call);
neap_status cpu_matmul_kernel(kernel_call *call);
neap_status cpu_index_select_kernel(kernel_call *call);
neap_status cpu_gather_kernel(kernel_call *call);
neap_status cpu_scatter_add_kernel(kernel_call *call);
neap_status cpu_segment_sum_kernel(kernel_call *call);
neap_status cpu_sparse_positions_kernel(kernel_call *call);
neap_status cpu_sparse_survey_kernel(kernel_call *call);
neap_status cpu_sparse_fill_kernel(kernel_call *call);
neap_status cpu_sparse_fill_grad_kernel(kernel_call *call);
neap_status cpu_bin_kernel(kernel_call *call);
neap_status cpu_bundle_kernel(kernel_call *call);
neap_status cpu_terms_kernel(kernel_call *call);
neap_status cpu_histogram_kernel(kernel_call *call);
neap_status cpu_route_kernel(kernel_call *call);
neap_status cpu_nonzero_kernel(kernel_call *call);
neap_status cpu_sort_kernel(kernel_call *call);
neap_status cpu_forest_kernel(kernel_call *call);

#endif
