/* Stable sorts of each segment of an array of keys: a bitonic network for short ones, and passes of a radix
 * sort. */
#include "kernels/nvrtc/team.cuh"

/* A block takes as many whole segments as fill its tile. Ties go by position, and padding comes last. */
KERNEL(sort_short, key_sort_args) {
    __shared__ uint64_t keys[SORT_TILE];
    __shared__ int order[SORT_TILE];
    const int padded = a.padded_length, tile = padded > LEAST_SORT_TILE ? padded : (int)LEAST_SORT_TILE;
    const auto offset_of = [&](int i) {
        const int64_t segment = (int64_t)blockIdx.x * (tile / padded) + i / padded;
        return segment < a.segments && i % padded < a.length ? segment * a.length + i % padded : -1;
    };
    for (int i = threadIdx.x; i < tile; i += BLOCK_THREADS) {
        keys[i] = offset_of(i) < 0 ? ~0ULL : a.from.keys[offset_of(i)];
        order[i] = i % padded;
    }
    __syncthreads();
    for (int run = 2; run <= padded; run *= 2)
        for (int gap = run / 2; gap > 0; gap /= 2) {
            for (int pair = threadIdx.x; pair < tile / 2; pair += BLOCK_THREADS) {
                const int low = 2 * pair - (pair & (gap - 1)), high = low + gap;
                const uint64_t key = keys[low];
                const int position = order[low];
                const bool descends = key != keys[high] ? key > keys[high] : position > order[high];
                if (descends == ((low & run & (padded - 1)) != 0))
                    continue;
                keys[low] = keys[high];
                order[low] = order[high];
                keys[high] = key;
                order[high] = position;
            }
            __syncthreads();
        }
    for (int i = threadIdx.x; i < tile; i += BLOCK_THREADS)
        if (offset_of(i) >= 0) {
            a.to.keys[offset_of(i)] = keys[i];
            a.to.order[offset_of(i)] = order[i];
        }
}

enum { WARPS = BLOCK_THREADS / WARP, TILE_ROUNDS = SORT_TILE / BLOCK_THREADS };

template <class Visit> INLINE void each_round(Visit visit) {
#pragma unroll
    for (int round = 0; round < TILE_ROUNDS; round++)
        visit(round);
}

/* Each warp takes a run of the block's tile, a round at a time. Thread d looks after digit d. */
struct tile_share {
    int64_t segment_start, tile_start, count_place;
    int length;

    explicit tile_share(const key_sort_args &a) {
        uint32_t segment = blockIdx.x;
        const int64_t tile = take_digit(segment, a.tiles);
        segment_start = segment * a.length;
        tile_start = tile * SORT_TILE;
        length = (int)lesser<int64_t>(a.length - tile_start, SORT_TILE);
        count_place = ((int64_t)segment * DIGITS + threadIdx.x) * a.tiles + tile;
    }

    INLINE int place(int round) {
        return (threadIdx.x / WARP * TILE_ROUNDS + round) * WARP + threadIdx.x % WARP;
    }

    __forceinline__ bool has_key(int round) const {
        return place(round) < length;
    }

    template <class T> __forceinline__ void read(const T *from, T *to) const {
        each_round([&](int round) {
            to[round] = from[segment_start + tile_start + lesser(place(round), length - 1)];
        });
    }
};

INLINE int digit_of(const key_sort_args &a, uint64_t key) {
    return (int)(key >> a.shift) & (DIGITS - 1);
}

KERNEL(count_digits, key_sort_args) {
    __shared__ int counts[DIGITS];
    const tile_share own(a);
    uint64_t keys[TILE_ROUNDS];
    own.read(a.from.keys, keys);
    counts[threadIdx.x] = 0;
    __syncthreads();
    each_round([&](int round) {
        if (own.has_key(round))
            atomicAdd(&counts[digit_of(a, keys[round])], 1);
    });
    __syncthreads();
    a.counts[own.count_place] = counts[threadIdx.x];
}

/* The lanes that have a key with this digit. */
INLINE uint32_t lanes_with(int digit, bool has_key) {
    uint32_t lanes = __ballot_sync(ALL_LANES, has_key);
#pragma unroll
    for (int bit = 0; bit < DIGIT_BITS; bit++) {
        const uint32_t ones = __ballot_sync(ALL_LANES, digit >> bit & 1);
        lanes &= digit >> bit & 1 ? ones : ~ones;
    }
    return lanes;
}

/* The sum of `count` over the threads before this one. */
INLINE int sum_before(int count) {
    __shared__ int of_warps[WARPS];
    int sum = count;
    for (int distance = 1; distance < WARP; distance *= 2) {
        const int earlier = __shfl_up_sync(ALL_LANES, sum, distance);
        sum += threadIdx.x % WARP >= distance ? earlier : 0;
    }
    if (threadIdx.x % WARP == WARP - 1)
        of_warps[threadIdx.x / WARP] = sum;
    __syncthreads();
    for (int w = 0; w < threadIdx.x / WARP; w++)
        sum += of_warps[w];
    return sum - count;
}

/* The counts are running sums by now, so the one before a digit's own is where its keys go. The tile is first
 * sorted in shared memory, so that neighbouring threads write to neighbouring places. */
KERNEL(place_digits, key_sort_args) {
    __shared__ int seen[WARPS][DIGITS];
    __shared__ int64_t shifts[DIGITS], staged[SORT_TILE];
    const tile_share own(a);
    const int warp = threadIdx.x / WARP;
    const uint32_t lanes_before = (1U << threadIdx.x % WARP) - 1;
    uint64_t keys[TILE_ROUNDS];
    int ranks[TILE_ROUNDS];
    own.read(a.from.keys, keys);
    for (int w = 0; w < WARPS; w++)
        seen[w][threadIdx.x] = 0;
    __syncthreads();
    each_round([&](int round) {
        const int digit = digit_of(a, keys[round]);
        const uint32_t peers = lanes_with(digit, own.has_key(round));
        ranks[round] = seen[warp][digit] + __popc(peers & lanes_before);
        __syncwarp();
        if (own.has_key(round) && (peers & lanes_before) == 0)
            seen[warp][digit] += __popc(peers);
        __syncwarp();
    });
    __syncthreads();
    int total = 0;
    for (int w = 0; w < WARPS; w++)
        total += seen[w][threadIdx.x];
    int start = sum_before(total);
    shifts[threadIdx.x] = (own.count_place > 0 ? a.counts[own.count_place - 1] : 0) - start;
    for (int w = 0; w < WARPS; w++) {
        const int count = seen[w][threadIdx.x];
        seen[w][threadIdx.x] = start;
        start += count;
    }
    __syncthreads();

    int64_t order[TILE_ROUNDS];
    int digits[TILE_ROUNDS];
    each_round([&](int round) { order[round] = own.tile_start + own.place(round); });
    if (a.from.order)
        own.read(a.from.order, order);
    each_round([&](int round) {
        ranks[round] += seen[warp][digit_of(a, keys[round])];
        if (own.has_key(round))
            staged[ranks[round]] = (int64_t)keys[round];
    });
    const auto write_staged = [&](int64_t *to, bool are_keys) {
        __syncthreads();
        each_round([&](int round) {
            const int i = round * BLOCK_THREADS + threadIdx.x;
            if (i >= own.length)
                return;
            digits[round] = are_keys ? digit_of(a, staged[i]) : digits[round];
            to[shifts[digits[round]] + i] = staged[i];
        });
    };
    write_staged((int64_t *)a.to.keys, true);
    __syncthreads();
    each_round([&](int round) {
        if (own.has_key(round))
            staged[ranks[round]] = order[round];
    });
    write_staged(a.to.order, false);
}

struct ranked_key {
    uint64_t key;
    int64_t position;

    __forceinline__ bool operator<(ranked_key other) const {
        return key != other.key ? key < other.key : position < other.position;
    }
};

/* For a few of the least. Each lane offers the least that it has left, and only the winner looks again. */
KERNEL(pick_least, key_pick_args) {
    const team own(a.team, blockIdx.x);
    const int64_t length = own.line < a.segments ? a.length : 0, start = own.line * length;
    const auto least_after = [&](ranked_key taken) {
        ranked_key least = {~0ULL, INT64_MAX};
#pragma unroll 4
        for (int64_t i = own.lane; i < length; i += own.lanes) {
            const ranked_key seen = {a.sorted.keys[start + i], i};
            least = taken < seen && seen < least ? seen : least;
        }
        return least;
    };
    ranked_key offer = least_after({0, -1});
    for (int rank = 0; rank < a.count; rank++) {
        const ranked_key winner = own.fold(offer, [](ranked_key x, ranked_key y) { return lesser(x, y); });
        if (length == 0 || winner.position != offer.position)
            continue;
        a.sorted.order[start + rank] = winner.position;
        offer = rank + 1 < a.count ? least_after(winner) : offer;
    }
}
