/* Matrix products: cuBLAS for floats, and a plain kernel for the rest. */
#include "kernels/cuda/plan.h"

/* A factor as matrices with the batch dimensions of `batches`. A vector is a row on the left, and a column on
 * the right. */
static neap_layout as_matrices(const neap_layout *factor, const neap_layout *batches, bool is_left) {
    neap_layout out = *factor;
    out.rank = batches->rank + 2;
    for (int d = 0; d < out.rank; d++) {
        const int own = factor->rank > 1              ? d - (out.rank - factor->rank)
                        : d == out.rank - 2 + is_left ? 0
                                                      : -1;
        out.shape[d] = d < batches->rank ? batches->shape[d] : own < 0 ? 1 : factor->shape[own];
        out.strides[d] = own < 0 || factor->shape[own] == 1 ? 0 : factor->strides[own];
    }
    layout_refresh(&out);
    return out;
}

/* Whether the first `end` dimensions can be walked with one stride. */
static bool has_one_stride(const neap_layout *layout, int end, int64_t *stride) {
    grid g = {.operands = 1};
    for (int d = 0; d < end; d++)
        grid_add(&g, &(grid_axis){layout->shape[d], {layout->strides[d]}});
    *stride = g.rank > 0 ? g.axes[0].strides[0] : 0;
    return g.rank <= 1;
}

/* BLAS takes lines that are contiguous and do not overlap. Gives the distance between them, or 0. */
static int64_t line_distance(int64_t lines, int64_t line_stride, int64_t length, int64_t stride) {
    const int64_t distance = lines == 1 ? length : line_stride;
    return (length == 1 || stride == 1) && distance >= length && distance <= INT32_MAX ? distance : 0;
}

/* The transpose of `m`, which is what its rows are to a library that goes by columns. */
static blas_matrix for_blas(const device_matrix *m, int64_t rows, int64_t cols) {
    const int64_t by_rows = line_distance(rows, m->row_stride, cols, m->col_stride);
    return (blas_matrix){m->array.data, !by_rows,
                         (int)(by_rows ? by_rows : line_distance(cols, m->col_stride, rows, m->row_stride)),
                         m->batch_stride};
}

/* With `stacks`, the rows of every batch are those of one matrix. */
static bool view_matrix(const neap_layout *factor, bool stacks, device_matrix *out) {
    const int last = factor->rank - 1;
    *out = last_matrix(factor, 0);
    return (stacks ? has_one_stride(factor, last, &out->row_stride)
                   : has_one_stride(factor, last - 1, &out->batch_stride)) &&
           for_blas(out, layout_span(factor, stacks ? 0 : last - 1, last), factor->shape[last]).leading > 0;
}

static device_matrix matrix_of(cuda_job *job, const neap_layout *factor, bool stacks) {
    device_matrix matrix;
    if (!view_matrix(factor, stacks, &matrix)) {
        const neap_layout dense = cuda_dense(job, factor, factor->dtype);
        view_matrix(&dense, stacks, &matrix);
    }
    return matrix;
}

static bool multiply_with_blas(cuda_job *job, const product_args *p) {
    if (job->status || !dtype_is_float(p->output.dtype) ||
        (p->batches | p->rows | p->cols | p->depth) > INT32_MAX)
        return false;
    const blas_product product = {p->output.dtype,
                                  (int)p->cols,
                                  (int)p->rows,
                                  (int)p->depth,
                                  (int)p->batches,
                                  for_blas(&p->right, p->depth, p->cols),
                                  for_blas(&p->left, p->rows, p->depth),
                                  p->output.data,
                                  p->adds};
    bool done = false;
    job->status = job->services->multiply(&product, &done);
    return done;
}

void cuda_matmul_kernel(cuda_job *job) {
    const kernel_call *call = job->call;
    const neap_layout *a = call->inputs[0], *output = call->outputs[0];
    const bool is_linear = call->id == KERNEL_LINEAR;
    const neap_layout b = is_linear ? layout_transposed(call->inputs[1], 0, 1) : *call->inputs[1];
    product_args args = {
        .output = array_of(output), .depth = a->shape[a->rank - 1], .adds = is_linear && call->inputs[2]};
    if (args.adds)
        cuda_copy(job, output, call->inputs[2]);
    if (args.depth == 0) {
        cuda_clear(job, output->data, args.adds ? 0 : layout_bytes(output));
        return;
    }
    const bool stacks = b.rank <= 2;
    neap_layout batches = *output;
    batches.rank -= (a->rank > 1) + (b.rank > 1);
    const neap_layout left = as_matrices(a, &batches, true),
                      right = as_matrices(&b, stacks ? &(neap_layout){} : &batches, false);
    args.batches = stacks ? 1 : layout_span(&batches, 0, batches.rank);
    args.cols = right.shape[right.rank - 1];
    args.rows = output->numel / args.batches / args.cols;
    args.left = matrix_of(job, &left, stacks);
    args.right = matrix_of(job, &right, false);
    if (!multiply_with_blas(job, &args))
        cuda_launch_blocks(
            job, (program){"product", .dtypes = {dtype_widened(output->dtype)}}, "multiply",
            args.batches * ceil_div(args.rows, PRODUCT_TILE) * ceil_div(args.cols, PRODUCT_TILE), &args);
}
