/* The threads of a block that share one line. */
#pragma once

#include "kernels/nvrtc/kernel.cuh"

template <class T> INLINE T exchanged(T x, int lane_mask) {
    uint32_t words[sizeof x / 4];
    memcpy(words, &x, sizeof x);
#pragma unroll
    for (int i = 0; i < (int)sizeof x / 4; i++)
        words[i] = __shfl_xor_sync(ALL_LANES, words[i], lane_mask);
    memcpy(&x, words, sizeof x);
    return x;
}

template <int first, int count, class Read, class Combine>
INLINE auto fold_pairwise(Read read, Combine combine) {
    if constexpr (count == 1)
        return read(first);
    else
        return combine(fold_pairwise<first, count / 2>(read, combine),
                       fold_pairwise<first + count / 2, count / 2>(read, combine));
}

struct team {
    int lanes, lane, spacing; /* `spacing` is between the thread numbers of neighbouring lanes */
    int64_t line;

    team(team_shape shape, int64_t block) : lanes(1 << shape.lane_bits) {
        const int line_bits = BLOCK_BITS - shape.lane_bits;
        spacing = shape.across ? 1 << line_bits : 1;
        lane = shape.across ? threadIdx.x >> line_bits : threadIdx.x & (lanes - 1);
        line = (block << line_bits) +
               (shape.across ? threadIdx.x & (spacing - 1) : threadIdx.x >> shape.lane_bits);
    }

    /* Gives each lane the combination of all, in a fixed order. Every thread of the block must call it. */
    template <class T, class Combine> __forceinline__ T fold(T x, Combine combine) const {
        const int span = spacing * lanes;
        for (int mask = spacing; mask < span && mask < WARP; mask *= 2)
            x = combine(x, exchanged(x, mask));
        const int step = spacing > WARP ? spacing : (int)WARP;
        if (span <= step)
            return x;
        __shared__ T shared[BLOCK_THREADS];
        shared[threadIdx.x] = x;
        __syncthreads();
        const int first = threadIdx.x & ~(span - step);
        x = shared[first];
        for (int other = first + step; other < first + span; other += step)
            x = combine(x, shared[other]);
        __syncthreads();
        return x;
    }

    /* The same over read(first) to read(end - 1). Each lane keeps up to `batch` loads in flight. Near the end
     * it reads its first again, since the compiler would put off a load behind a branch. */
    template <int batch = 2 * THREAD_ITEMS, class T, class Read, class Combine>
    __forceinline__ T fold_range(int64_t first, int64_t end, T identity, Read read, Combine combine) const {
        T x = identity;
        int64_t i = first + lane;
#pragma unroll 1
        for (; batch > THREAD_ITEMS && i + (batch - 1) * lanes < end; i += batch * lanes)
            x = combine(x, fold_pairwise<0, batch>([&](int k) { return read(i + k * lanes); }, combine));
#pragma unroll 1
        for (; i < end; i += THREAD_ITEMS * lanes) {
            const auto read_or_skip = [&](int k) {
                const bool exists = i + k * lanes < end;
                const T own = read(exists ? i + k * lanes : i);
                return exists ? own : identity;
            };
            x = combine(x, fold_pairwise<0, THREAD_ITEMS>(read_or_skip, combine));
        }
        return fold(x, combine);
    }

    /* The same over start(data[i], i), a vector at a time. A line that is not aligned is slower, but is
     * folded in the same order: a plan and eager code put a tensor at different addresses. */
    template <class T, class Element, class Start, class Combine>
    __forceinline__ T fold_vectors(const Element *data, int64_t first, int64_t end, T identity, Start start,
                                   Combine combine) const {
        constexpr int length = VECTOR_LENGTH<Element>;
        typedef packed<Element, length> cell;
        const int step = lanes * length;
        const int64_t whole_end = end & -length;
        const auto fold_cell = [&](const cell &held, int64_t i) {
            T own = start(held[0], i);
#pragma unroll
            for (int j = 1; j < length; j++)
                own = combine(own, start(held[j], i + j));
            return own;
        };
        T x = identity;
        int64_t i = first + lane * length;
        const bool aligned = is_aligned_for<cell>(data);
#pragma unroll 1
        for (; aligned && i + (THREAD_ITEMS - 1) * step < whole_end; i += THREAD_ITEMS * step) {
            cell held[THREAD_ITEMS];
#pragma unroll
            for (int k = 0; k < THREAD_ITEMS; k++)
                held[k] = *(const cell *)(data + i + k * step);
#pragma unroll
            for (int k = 0; k < THREAD_ITEMS; k++)
                x = combine(x, fold_cell(held[k], i + k * step));
        }
#pragma unroll 1
        for (; i < whole_end; i += step) {
            const auto element = [&](int j) { return data[i + j]; };
            x = combine(x,
                        fold_cell(aligned ? *(const cell *)(data + i) : pack<Element, length>(element), i));
        }
#pragma unroll 1
        for (i = whole_end + lane; i < end; i += lanes)
            x = combine(x, start(data[i], i));
        return fold(x, combine);
    }
};

struct adding {
    template <class T> __forceinline__ T operator()(T x, T y) const {
        return x + y;
    }
};

/* A NaN wins. */
template <bool largest> struct keeping_extreme {
    template <class T> __forceinline__ T operator()(T x, T y) const {
        return x != x || (largest ? x > y : x < y) ? x : y;
    }
};
