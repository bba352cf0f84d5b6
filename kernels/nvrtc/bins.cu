/* The kernels of kernels/bins.h. */
#include "kernels/bins.h"
#include "kernels/nvrtc/kernel.cuh"

KERNEL(bin_values, bin_args) {
    const int64_t row = thread_number() % a.rows, column = thread_number() / a.rows;
    if (column >= a.columns)
        return;
    const float value = load<float>(a.x.array, row * a.x.row_stride + column * a.x.col_stride);
    uint32_t bin = 0;
    for (uint32_t step = MOST_BINS / 2; step > 0; step /= 2)
        bin = narrow_bin(a.edges + column * MOST_BINS, bin, step, value);
    a.bins[thread_number()] = (uint8_t)bin;
}

KERNEL(bundle, bundle_args) {
    const int64_t row = thread_number() / a.bundles, bundle = thread_number() % a.bundles;
    if (row >= a.rows)
        return;
    uint8_t sum = 0;
    for (int64_t c = a.starts[bundle]; c < a.starts[bundle + 1]; c++)
        sum += bundle_digit(((const bundle_place *)a.places)[c], a.bins[c * a.rows + row]);
    a.output[row * a.row_stride + bundle] = sum;
}

KERNEL(make_terms, terms_args) {
    const int64_t row = thread_number();
    if (row >= a.rows)
        return;
    a.terms[2 * row] = coarsened(a.gradients[row], a.attrs.offsets[0]);
    a.terms[2 * row + 1] = coarsened(a.hessians[row], a.attrs.offsets[1]);
    if (a.nodes)
        a.nodes[row] = first_node(&a.attrs, row);
}

KERNEL(route, route_args) {
    const int64_t row = thread_number();
    if (row >= a.rows)
        return;
    const int32_t next =
        next_node((const split_rule *)a.rules + (a.nodes ? a.nodes[row] : 0), a.bins + row, a.rows);
    if (a.values)
        ((float *)a.output)[row] = a.scores[row] + a.values[next];
    else
        ((int32_t *)a.output)[row] = next;
}

/* Adds the block's rows and columns to `sums`, which starts at its first column and has `room` for each node.
 * The sums are exact, so the order of the atomic additions does not show. */
INLINE void add_tile(const histogram_args &a, int64_t first_row, int64_t first_column, uint32_t columns,
                     double *sums, int64_t room) {
    const uint32_t cells = (uint32_t)lesser(a.tile_rows, a.rows - first_row) * columns;
    for (uint32_t cell = threadIdx.x; cell < cells; cell += BLOCK_THREADS) {
        const int64_t row = first_row + cell / columns, column = cell % columns;
        const uint32_t node = a.nodes ? (uint32_t)a.nodes[row] - (uint32_t)a.first_node : 0;
        if (node >= a.node_count)
            continue;
        const int64_t bin = a.bins[row * a.row_stride + first_column + column];
        double *pair = sums + 2 * ((node * room + column) * a.width + bin);
        atomicAdd(pair, (double)a.terms[2 * row]);
        atomicAdd(pair + 1, (double)a.terms[2 * row + 1]);
    }
}

struct histogram_tile {
    int64_t first_row, first_column;
    uint32_t columns;
};

INLINE histogram_tile tile_of_block(const histogram_args &a) {
    uint32_t block = blockIdx.x;
    const int64_t column =
        take_digit(block, (a.columns + a.tile_columns - 1) / a.tile_columns) * a.tile_columns;
    return {block * a.tile_rows, column, (uint32_t)lesser(a.tile_columns, a.columns - column)};
}

/* For many nodes, among which threads seldom meet. */
KERNEL(sum_directly, histogram_args) {
    const histogram_tile own = tile_of_block(a);
    add_tile(a, own.first_row, own.first_column, own.columns, a.sums + 2 * own.first_column * a.width,
             a.columns);
}

KERNEL(sum_in_shared_memory, histogram_args) {
    __shared__ double sums[2 * SHARED_HISTOGRAM_CELLS];
    const histogram_tile own = tile_of_block(a);
    const uint32_t per_node = 2 * own.columns * (uint32_t)a.width, count = per_node * (uint32_t)a.node_count;
    for (uint32_t i = threadIdx.x; i < count; i += BLOCK_THREADS)
        sums[i] = 0;
    __syncthreads();
    add_tile(a, own.first_row, own.first_column, own.columns, sums, own.columns);
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < count; i += BLOCK_THREADS)
        if (sums[i] != 0)
            atomicAdd(a.sums + 2 * (i / per_node * a.columns + own.first_column) * a.width + i % per_node,
                      sums[i]);
}
