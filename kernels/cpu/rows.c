/* Takes the operands of a row-wise loop through their stages, a batch of rows at a time. */
#include "kernels/cpu/rows.h"

static int64_t rows_in_a_piece(const kernel_call *call, const neap_layout *input,
                               const neap_layout *second_input, row_shape shape) {
    const int64_t piece = max_i64(stage_piece(input), second_input ? stage_piece(second_input) : 0);
    if (input->numel <= STAGE_PIECE)
        return shape.rows;
    return max_i64(min_i64(piece / shape.cols, ceil_div(shape.rows, call->threads)), 1);
}

bool plan_rows(kernel_call *call, const neap_layout *input, const neap_layout *second_input, neap_dtype dtype,
               row_shape shape, row_pass *out) {
    const int64_t rows = rows_in_a_piece(call, input, second_input, shape);
    out->shape = shape;
    out->second_input = (stage){};
    if (!stage_input(call, input, dtype, rows * shape.cols, &out->input) ||
        (second_input && !stage_input(call, second_input, dtype, rows * shape.cols, &out->second_input)) ||
        !stage_output(call, call->outputs[0], rows * shape.result_cols, &out->result))
        return false;
    out->batch_rows = out->input.rooms || out->second_input.rooms || out->result.rooms ? rows : 0;
    return true;
}

void pass_rows(const row_pass *pass, int64_t first, int64_t end, int worker, row_loop loop, const void *job) {
    const int64_t cols = pass->shape.cols, result_cols = pass->shape.result_cols;
    for (int64_t rows; first < end; first += rows) {
        rows = pass->batch_rows ? min_i64(pass->batch_rows, end - first) : end - first;
        loop(job, &(row_batch){first, rows, stage_read(&pass->input, worker, first * cols, rows * cols),
                               pass->second_input.layout
                                   ? stage_read(&pass->second_input, worker, first * cols, rows * cols)
                                   : nullptr,
                               stage_place(&pass->result, worker, first * result_cols)});
        stage_write(&pass->result, worker, first * result_cols, rows * result_cols);
    }
}

typedef struct rows_job {
    const row_pass *pass;
    int64_t item_rows;
    row_loop loop;
    const void *job;
} rows_job;

static void pass_items(void *shared, int64_t first, int64_t end, int worker) {
    const rows_job *own = shared;
    pass_rows(own->pass, first * own->item_rows, min_i64(end * own->item_rows, own->pass->shape.rows), worker,
              own->loop, own->job);
}

/* Threads take whole batches, since a few rows of a transposed operand cost as much as a batch does. */
void pass_all_rows(const kernel_call *call, const row_pass *pass, int64_t row_work, row_loop loop,
                   const void *job) {
    const int64_t rows = pass->shape.rows, batch_rows = pass->batch_rows;
    rows_job own = {pass, batch_rows ? batch_rows : 1, loop, job};
    cpu_parallel(call, batch_rows ? ceil_div(rows, batch_rows) : rows,
                 batch_rows ? batch_rows * (row_work + pass->shape.cols) : row_work, pass_items, &own);
    stage_finish(call, &pass->result);
}
