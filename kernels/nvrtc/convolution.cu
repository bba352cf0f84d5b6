/* Convolution and both its gradients, as a matrix product whose right factor, the windows, is gathered from
 * the image and never stored. VARIANT is a `tiling`. */
#include "kernels/nvrtc/tile.cuh"

/* Offsets are unsigned: those of a pixel in the padding wrap, and a tap's brings them back. */
template <int tile_rows, int tile_cols, class Offset> struct tiling {
    static constexpr int ROWS = tile_rows, COLS = tile_cols;
    typedef Offset offset;
};

typedef VARIANT chosen;
typedef chosen::offset offset;
constexpr int ROWS = chosen::ROWS, COLS = chosen::COLS;
typedef tile<ROWS, COLS> sums_tile;

/* One step of a walk. */
struct alignas(VECTOR_SIZE) spot {
    offset image, paired, y, x;
};

/* The `y` of a step past the end. Neither this plus any other nor twice this is in the image. */
constexpr offset NOWHERE = (offset)1 << (8 * sizeof(offset) - 2);

INLINE offset length_of(const window_walk &walk) {
    return (offset)walk.planes * (offset)walk.y.count * (offset)walk.x.count;
}

INLINE spot spot_of(const convolution_args &a, const window_walk &walk, offset step, offset end) {
    if (step >= end)
        return {0, 0, NOWHERE, 0};
    const offset line = step / (offset)walk.x.count, plane = line / (offset)walk.y.count;
    const offset across = step - line * (offset)walk.x.count, down = line - plane * (offset)walk.y.count;
    const offset y = walk.y.first + down * walk.y.step, x = walk.x.first + across * walk.x.step;
    return {(offset)(plane * walk.image_stride + y * a.image.row_stride + x * a.image.col_stride),
            (offset)(plane * walk.paired_stride + walk.y.paired_first + down * walk.y.paired_stride +
                     walk.x.paired_first + across * walk.x.paired_stride),
            y, x};
}

/* Narrows walks over all the input's pixels and all the taps. */
INLINE void keep_phase(const window_axis &axis, int64_t phase, walk_axis &pixels, walk_axis &taps) {
    const window_phase own = window_phase_of(&axis, phase);
    pixels = {own.positions, own.start, 1, phase * pixels.paired_stride, axis.stride * pixels.paired_stride};
    taps = {own.taps, 0, -own.retreat, own.first_tap * taps.paired_stride, own.spacing * taps.paired_stride};
}

template <class T>
INLINE void write_tile(const convolution_args &a, const sums_tile &sums, T *result, offset first_row,
                       const spot *cols) {
    constexpr int STREAK = sums_tile::across::STREAK;
#pragma unroll
    for (int j = 0; j < sums_tile::across::COUNT; j += STREAK) {
        const spot *run = cols + sums.col(j);
        const bool is_straight =
            run[STREAK - 1].y != NOWHERE && run[STREAK - 1].paired - run[0].paired == STREAK - 1;
#pragma unroll
        for (int i = 0; i < sums_tile::down::COUNT; i++) {
            const offset row = first_row + sums.row(i);
            if (row >= (offset)a.rows)
                continue;
            T *line = result + row * (offset)a.result.row_stride;
            if (is_straight && is_aligned_for<vector<T, STREAK>>(line + run[0].paired)) {
                store_each<STREAK>(line + run[0].paired, [&](int r) { return sums.at[i][j + r]; });
                continue;
            }
#pragma unroll
            for (int r = 0; r < STREAK; r++)
                if (run[r].y != NOWHERE)
                    line[run[r].paired] = convert<T>(sums.at[i][j + r]);
        }
    }
}

CROWDED_KERNEL(convolve, convolution_args, sizeof(number) == 4 && sizeof(offset) == 4 ? 2 : 1) {
    __shared__ slice<ROWS> lefts[2];
    __shared__ slice<COLS> rights[2];
    __shared__ spot depths[BLOCK_THREADS], cols[COLS];
    __shared__ window_walk depth_walk, col_walk;

    /* Neighbouring blocks read the same part of the image. */
    uint32_t block = blockIdx.x;
    const offset first_row = (offset)take_digit(block, a.row_tiles) * ROWS;
    const uint32_t phase_across = take_digit(block, a.phases_across),
                   phase_down = take_digit(block, a.phases_down);
    const offset first_col = (offset)take_digit(block, a.col_tiles) * COLS;
    const int64_t part = take_digit(block, a.parts), group = block;
    if (threadIdx.x == 0) {
        depth_walk = a.depth;
        col_walk = a.cols;
        if (a.is_backward) {
            keep_phase(a.window.y, phase_down, col_walk.y, depth_walk.y);
            keep_phase(a.window.x, phase_across, col_walk.x, depth_walk.x);
        }
    }
    __syncthreads();
    if (threadIdx.x < COLS)
        cols[threadIdx.x] = spot_of(a, col_walk, first_col + threadIdx.x, length_of(col_walk));
    const offset first = lesser<offset>(part * a.part_depth, length_of(depth_walk));
    const offset end = lesser<offset>(first + a.part_depth, length_of(depth_walk));
    const element *image = (const element *)a.image.array.data + group * a.image.batch_stride;
    const element *left = (const element *)a.left.array.data + group * a.left.batch_stride;

    sums_tile sums;
    const number *bias = a.bias && part == 0 ? (const number *)a.bias + group * a.rows : nullptr;
    sums.each([&](int i, int j) {
        sums.at[i][j] = bias ? bias[lesser<offset>(first_row + sums.row(i), a.rows - 1)] : 0;
    });
    cargo<ROWS> next_left;
    cargo<COLS> next_right;
    const auto fetch = [&](offset s) {
        /* The divisions are shared out: each thread locates one of the next steps for all. */
        const int skipped = s * SLICE % BLOCK_THREADS;
        if (skipped == 0) {
            depths[threadIdx.x] = spot_of(a, depth_walk, first + s * SLICE + threadIdx.x, end);
            __syncthreads();
        }
        next_left.fetch<true>([&](int depth, int place) {
            const spot step = depths[skipped + depth];
            const offset row = lesser<offset>(first_row + place, a.rows - 1);
            return step.y != NOWHERE ? left[row * (offset)a.left.row_stride + step.paired] : element{};
        });
        const auto read_window = [&](int depth, int place) {
            const spot step = depths[skipped + depth], col = cols[place];
            const bool is_inside = step.y + col.y < (offset)a.height && step.x + col.x < (offset)a.width;
            return is_inside ? image[step.image + col.image] : element{};
        };
        if (a.sums_pixels)
            next_right.fetch<true>(read_window);
        else
            next_right.fetch<false>(read_window);
    };
    const auto stash = [&](offset s) {
        next_left.stash<true>(lefts[s % 2]);
        if (a.sums_pixels)
            next_right.stash<true>(rights[s % 2]);
        else
            next_right.stash<false>(rights[s % 2]);
    };
    pipeline(end - first, fetch, stash, [&](offset s) { sums.add_product(lefts[s % 2], rights[s % 2]); });

    const int64_t start = part * a.part_stride + group * a.result.batch_stride;
    if (is_same<element, number> || a.parts > 1)
        write_tile(a, sums, (number *)a.result.array.data + start, first_row, cols);
    else
        write_tile(a, sums, (element *)a.result.array.data + start, first_row, cols);
}
