/* The gradients of layer and RMS norm: along the rows for the input, then down the columns for the weight and
 * the bias. */
#include "kernels/nvrtc/line.cuh"

template <int length>
INLINE void differentiate_row(const normalize_args &a, const shared_line &own, moments row) {
    const element *grads = (const element *)a.grad + own.start;
    const number *weights = (const number *)a.weight;
    /* Gives visit(i, x, grad), whose x(j) and grad(j) are the input and the gradient of its normal at i + j.
     */
    const auto each_cell = [&](auto visit) {
#pragma unroll 2
        for (int64_t i = own.lane * length; i < own.size; i += own.lanes * length) {
            const auto x = load_packed<length>(own.input + i), grad = load_packed<length>(grads + i);
            const auto weight =
                weights ? load_packed<length>(weights + i) : pack<number, length>([](int) { return 1; });
            visit(
                i, [&](int j) { return convert<number>(x[j]); },
                [&](int j) { return convert<number>(grad[j]) * weight[j]; });
        }
    };
    sum_pair sums = {};
    each_cell([&](int64_t, auto x, auto grad) {
#pragma unroll
        for (int j = 0; j < length; j++)
            sums = {sums.plain + grad(j), fma(grad(j), row.normal(x(j)), sums.weighted)};
    });
    sums = own.fold(sums, adding());
    const number share = 1 / (number)a.size;
    const sum_pair means = {a.centers ? sums.plain * share : 0, sums.weighted * share};
    each_cell([&](int64_t i, auto x, auto grad) {
        store_each<length>((element *)a.output + own.start + i,
                           [&](int j) { return row.gradient(x(j), grad(j), means); });
    });
}

KERNEL(differentiate_rows, norm_grad_args) {
    const shared_line own(a.rows);
    const moments row = own.measure(a.rows);
    if (own.line < a.rows.lines && own.lane == 0)
        ((moments *)a.moments)[own.line] = row;
    if (own.in_vectors)
        differentiate_row<LENGTH>(a.rows, own, row);
    else
        differentiate_row<1>(a.rows, own, row);
}

/* A team sums read(row, column) over one part of a column. */
template <class Read> INLINE void sum_column(const norm_grad_args &a, int64_t rows, Read read) {
    uint32_t block = blockIdx.x;
    const int64_t part = take_digit(block, a.parts), first = part * a.part_rows;
    const team own(a.column_team, block);
    const int64_t end = own.line < a.rows.size ? lesser(first + a.part_rows, rows) : 0;
    const sum_pair sums =
        own.fold_range(first, end, sum_pair{}, [&](int64_t row) { return read(row, own.line); }, adding());
    if (own.line >= a.rows.size || own.lane > 0)
        return;
    if (a.parts > 1) {
        ((sum_pair *)a.partials)[part * a.rows.size + own.line] = sums;
    } else {
        ((number *)a.bias_grad)[own.line] = sums.plain;
        ((number *)a.weight_grad)[own.line] = sums.weighted;
    }
}

KERNEL(sum_columns, norm_grad_args) {
    sum_column(a, a.rows.lines, [&](int64_t row, int64_t col) {
        const int64_t at = row * a.rows.size + col;
        const number x = convert<number>(((const element *)a.rows.input)[at]);
        const number grad = convert<number>(((const element *)a.rows.grad)[at]);
        return sum_pair{grad, grad * ((const moments *)a.moments)[row].normal(x)};
    });
}

/* Its one part is all the partials. */
KERNEL(sum_partials, norm_grad_args) {
    sum_column(a, a.part_rows, [&](int64_t part, int64_t col) {
        return ((const sum_pair *)a.partials)[part * a.rows.size + col];
    });
}
