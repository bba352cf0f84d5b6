/* Runs a loop that makes each row of a result from that row of its inputs, whatever their dtypes and strides.
 */
#ifndef NEAP_KERNELS_CPU_ROWS_H
#define NEAP_KERNELS_CPU_ROWS_H

#include "kernels/cpu/stage.h"

/* Some rows of each operand, as contiguous elements of the arithmetic type. */
typedef struct row_batch {
    int64_t first, rows;
    const void *input, *second_input;
    void *result;
} row_batch;

typedef void (*row_loop)(const void *job, const row_batch *batch);

typedef struct row_shape {
    int64_t rows, cols, result_cols;
} row_shape;

typedef struct row_pass {
    row_shape shape;
    stage input, second_input, result;
    int64_t batch_rows; /* 0 if every operand is there whole */
} row_pass;

/* The result is the call's first output, and `second_input` may be NULL. Returns false if there is no memory.
 */
bool plan_rows(kernel_call *call, const neap_layout *input, const neap_layout *second_input, neap_dtype dtype,
               row_shape shape, row_pass *out);
/* Rows first..end-1 in order, as part of a task. The result's stage is left for the caller to finish. */
void pass_rows(const row_pass *pass, int64_t first, int64_t end, int worker, row_loop loop, const void *job);
/* All of them, with the threads of `call`. */
void pass_all_rows(const kernel_call *call, const row_pass *pass, int64_t row_work, row_loop loop,
                   const void *job);

#endif
