/* Convolution and its gradients for groups of one channel, or of too few to fill a tile of a product. */
#include "kernels/nvrtc/planes.cuh"

struct filtered_cell : plane_cell {
    number sums[THREAD_ITEMS];

    explicit filtered_cell(const plane_args &a) : plane_cell(a) {
        each_plane([&](int k) { sums[k] = a.bias ? ((const number *)a.bias)[starts[k].of[PLANE_BIAS]] : 0; });
    }

    __forceinline__ void add(const plane_args &a, int64_t channel, int64_t row, int64_t col, int64_t tap_y,
                             int64_t tap_x) {
        const int64_t seen = channel * a.input.batch_stride + offset_in(a.input, row, col);
        const int64_t tap = channel * a.second.batch_stride + offset_in(a.second, tap_y, tap_x);
        each_plane([&](int k) {
            sums[k] = fma(convert<number>(input(a, k, seen)), convert<number>(second(a, k, tap)), sums[k]);
        });
    }

    __forceinline__ void finish(const plane_args &a) const {
        write(a, (element *)a.output, [&](int k) { return convert<element>(sums[k]); });
    }
};

KERNEL(filter_planes, plane_args) {
    if (thread_number() >= a.cells.cells)
        return;
    filtered_cell own(a);
    const tap_range rows = window_taps(&a.window.y, own.y), cols = window_taps(&a.window.x, own.x);
    for (int64_t channel = 0; channel < a.channels; channel++)
        for (int64_t i = rows.first; i < rows.end; i++)
#pragma unroll 1
            for (int64_t j = cols.first; j < cols.end; j++)
                own.add(a, channel, rows.start + i * a.window.y.dilation,
                        cols.start + j * a.window.x.dilation, i, j);
    own.finish(a);
}

KERNEL(filter_planes_back, plane_args) {
    if (thread_number() >= a.cells.cells)
        return;
    filtered_cell own(a);
    const covering_windows rows(a.window.y, own.y), cols(a.window.x, own.x);
    for (int64_t channel = 0; channel < a.channels; channel++)
        rows.each([&](int64_t row, int64_t i) {
            cols.each([&](int64_t col, int64_t j) { own.add(a, channel, row, col, i, j); });
        });
    own.finish(a);
}

struct tap_square {
    number at[TAP_TILE][TAP_TILE];

    template <class Visit> INLINE void each(Visit visit) {
#pragma unroll
        for (int i = 0; i < TAP_TILE; i++)
#pragma unroll
            for (int j = 0; j < TAP_TILE; j++)
                visit(i, j);
    }
};

INLINE tap_square operator+(tap_square x, const tap_square &y) {
    x.each([&](int i, int j) { x.at[i][j] += y.at[i][j]; });
    return x;
}

KERNEL(sum_taps, tap_sum_args) {
    uint32_t block = blockIdx.x;
    const int64_t part = take_digit(block, a.parts), first = part * a.part_pixels;
    const team own(a.team, block);
    const bool exists = own.line < a.squares.cells;
    const int64_t end = exists ? lesser(first + a.part_pixels, a.pixels.cells) : 0;
    const offsets square = locate(a.squares, exists ? own.line : 0);
    const window_axis &down = a.window.y, &across = a.window.x;
    const int64_t top = square.of[TAP_Y], left = square.of[TAP_X];
    tap_square sums = {};
    for (int64_t cell = first + own.lane; cell < end; cell += own.lanes) {
        const offsets pixel = locate(a.pixels, cell);
        const element *plane =
            (const element *)a.input.array.data + square.of[TAP_INPUT] + pixel.of[TAP_INPUT];
        const number grad =
            convert<number>(((const element *)a.grad)[square.of[TAP_GRAD] + pixel.of[TAP_GRAD]]);
        sums.each([&](int i, int j) {
            const int64_t y = pixel.of[TAP_Y] - down.padding + (top + i) * down.dilation;
            const int64_t x = pixel.of[TAP_X] - across.padding + (left + j) * across.dilation;
            const bool is_inside = (uint64_t)y < (uint64_t)down.size && (uint64_t)x < (uint64_t)across.size;
            sums.at[i][j] =
                fma(grad, convert<number>(is_inside ? plane[offset_in(a.input, y, x)] : element{}),
                    sums.at[i][j]);
        });
    }
    sums = own.fold(sums, adding());
    if (!exists || own.lane > 0)
        return;
    const int64_t start = part * a.part_stride + own.line / a.filter_squares * down.taps * across.taps;
    sums.each([&](int i, int j) {
        const int64_t at = start + (top + i) * across.taps + left + j;
        if (top + i >= down.taps || left + j >= across.taps)
            return;
        if (a.parts > 1)
            ((number *)a.output)[at] = sums.at[i][j];
        else
            ((element *)a.output)[at] = convert<element>(sums.at[i][j]);
    });
}
