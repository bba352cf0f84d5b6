/* A block's tile of a matrix product. The threads form a square and keep the sums in registers. The factors
 * pass through shared memory, in slices of their common dimension, the depth. */
#pragma once

#include "kernels/nvrtc/floats.cuh"

constexpr int SIDE_BITS = BLOCK_BITS / 2, SIDE = 1 << SIDE_BITS, SLICE = 64 / sizeof(number);

/* The padding spreads a column over the banks. */
template <int width> struct alignas(VECTOR_SIZE) slice {
    number at[SLICE][width + VECTOR_LENGTH<number>];
};

/* A thread's elements of a slice, on their way from memory. Neighbouring threads take neighbouring depths if
 * `along_depth`, or else neighbouring places, whichever makes their loads coalesce. */
template <int width> struct cargo {
    static constexpr int ITEMS = SLICE * width / BLOCK_THREADS;
    element held[ITEMS];

    template <bool along_depth, class Visit> INLINE void each(Visit visit) {
        constexpr int STREAK = along_depth ? SLICE : width;
        const int inner = threadIdx.x % STREAK, outer = threadIdx.x / STREAK;
#pragma unroll
        for (int item = 0; item < ITEMS; item++) {
            const int line = outer + item * (BLOCK_THREADS / STREAK);
            visit(item, along_depth ? inner : line, along_depth ? line : inner);
        }
    }

    /* Takes read(depth, place). */
    template <bool along_depth, class Read> __forceinline__ void fetch(Read read) {
        each<along_depth>([&](int item, int depth, int place) { held[item] = read(depth, place); });
    }

    template <bool along_depth> __forceinline__ void stash(slice<width> &to) const {
        each<along_depth>(
            [&](int item, int depth, int place) { to.at[depth][place] = convert<number>(held[item]); });
    }
};

/* Slice s is fetched into registers while slice s - 1 is multiplied, so the arithmetic hides the loads. With
 * two buffers, by the parity of s, one barrier for each is enough. It ends with a barrier. */
template <class Count, class Fetch, class Stash, class Multiply>
INLINE void pipeline(Count depth, Fetch fetch, Stash stash, Multiply multiply) {
    const Count slices = (depth + SLICE - 1) / SLICE;
#pragma unroll 1
    for (Count s = 0; s <= slices; s++) {
        if (s < slices)
            fetch(s);
        if (s > 0)
            multiply(s - 1);
        if (s < slices)
            stash(s);
        __syncthreads();
    }
}

/* A thread's places along one side of a tile. They come in runs that it reads as one vector. */
template <int width> struct tile_side {
    static constexpr int COUNT = width / SIDE,
                         STREAK = COUNT < VECTOR_LENGTH<number> ? COUNT : VECTOR_LENGTH<number>;
    typedef vector<number, STREAK> run;

    INLINE int place(int thread, int i) {
        return (i / STREAK * SIDE + thread) * STREAK + i % STREAK;
    }
};

template <int rows, int cols> struct tile {
    typedef tile_side<rows> down;
    typedef tile_side<cols> across;
    number at[down::COUNT][across::COUNT];

    INLINE int row(int i) {
        return down::place(threadIdx.x / SIDE, i);
    }

    INLINE int col(int j) {
        return across::place(threadIdx.x % SIDE, j);
    }

    template <class Visit> INLINE void each(Visit visit) {
#pragma unroll
        for (int i = 0; i < down::COUNT; i++)
#pragma unroll
            for (int j = 0; j < across::COUNT; j++)
                visit(i, j);
    }

    __forceinline__ void add_product(const slice<rows> &left, const slice<cols> &right) {
#pragma unroll
        for (int k = 0; k < SLICE; k++) {
            typename down::run x[down::COUNT / down::STREAK];
            typename across::run y[across::COUNT / across::STREAK];
#pragma unroll
            for (int i = 0; i < down::COUNT; i += down::STREAK)
                x[i / down::STREAK] = *(const typename down::run *)&left.at[k][row(i)];
#pragma unroll
            for (int j = 0; j < across::COUNT; j += across::STREAK)
                y[j / across::STREAK] = *(const typename across::run *)&right.at[k][col(j)];
            each([&](int i, int j) {
                at[i][j] = fma(x[i / down::STREAK].at[i % down::STREAK],
                               y[j / across::STREAK].at[j % across::STREAK], at[i][j]);
            });
        }
    }
};
