/* What every device kernel uses: its declaration, its place in a grid, and reports of bad data.
 *
 * The host puts definitions in front of a .cu file: VARIANT, and DTYPE_0 onwards. */
#pragma once

#include "kernels/nvrtc/types.cuh"

/* Without it, taking the argument's address would give each thread a copy. */
#if __CUDA_ARCH__ >= 700
#define IN_PLACE __grid_constant__
#else
#define IN_PLACE
#endif

#define KERNEL(name, type) \
    extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) name(const IN_PLACE type a)

/* The compiler keeps to the registers that let so many blocks share a multiprocessor. */
#define CROWDED_KERNEL(name, type, blocks) \
    extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, blocks) name(const IN_PLACE type a)

#define ALL_LANES 0xffffffffU

template <class T> INLINE T lesser(T x, T y) {
    return x < y ? x : y;
}

INLINE int64_t thread_number() {
    return (int64_t)blockIdx.x * BLOCK_THREADS + threadIdx.x;
}

/* Takes the lowest digit, in that base, off a block's number. */
INLINE uint32_t take_digit(uint32_t &block, int64_t base) {
    const uint32_t digit = block % (uint32_t)base;
    block /= (uint32_t)base;
    return digit;
}

/* The `k`th of the `items` that this thread has in a block. Neighbouring threads have neighbouring items. */
INLINE int64_t item_number(int64_t block, int k, int items = THREAD_ITEMS) {
    return (block * items + k) * BLOCK_THREADS + threadIdx.x;
}

/* Takes the position along axis `d` off `cell`. Axes go from the last to the first. */
template <class Cell> INLINE Cell take_position(const device_grid &grid, int d, Cell &cell) {
    const device_axis &axis = grid.axes[d];
    const Cell whole = cell;
    if (d == 0)
        return whole;
    cell = sizeof cell == 4 || grid.cells <= INT32_MAX
               ? (Cell)((__umulhi((uint32_t)cell, axis.multiplier) + (uint32_t)cell) >> axis.shift)
               : cell / (Cell)axis.size;
    return whole - cell * (Cell)axis.size;
}

struct offsets {
    int64_t of[DEVICE_OPERANDS];
};

INLINE offsets locate(const device_grid &grid, int64_t cell) {
    offsets found = {};
#pragma unroll 1
    for (int d = grid.rank - 1; d > 0; d--) {
        const int64_t position = take_position(grid, d, cell);
        for (int k = 0; k < DEVICE_OPERANDS; k++)
            found.of[k] += position * grid.axes[d].strides[k];
    }
    for (int k = 0; k < DEVICE_OPERANDS; k++)
        found.of[k] += cell * grid.axes[0].strides[k];
    return found;
}

/* The place of the last of some ascending numbers that is at most `limit`, or 0 if none is. */
template <class Count> INLINE Count last_up_to(const int64_t *numbers, Count count, int64_t limit) {
    Count place = 0;
    for (; count > 1; count -= count / 2)
        place += numbers[place + count / 2] <= limit ? count / 2 : 0;
    return place;
}

/* Of several tensors in one launch, the one that this block works on. */
INLINE int owner_of_block(const int64_t *first_blocks, int count) {
    return last_up_to(first_blocks, count, blockIdx.x);
}

static __noinline__ void report(fault_sink sink, int64_t position, uint64_t value, uint64_t limit) {
    const unsigned long long claimed = atomicCAS(&sink.record->launch, 0ULL, sink.launch);
    if (claimed != 0 && claimed != sink.launch)
        return;
    if (claimed == 0)
        sink.record->site = sink.site;
    const uint64_t priority = ~(uint64_t)position << FAULT_PIECE_BITS, piece = (1ULL << FAULT_PIECE_BITS) - 1;
    for (int i = 0; i < FAULT_PIECES; i++) {
        atomicMax(&sink.record->value[i], priority | (value >> i * FAULT_PIECE_BITS & piece));
        atomicMax(&sink.record->limit[i], priority | (limit >> i * FAULT_PIECE_BITS & piece));
    }
}

/* Counts `index` from 0, or reports it and returns -1. */
INLINE int64_t checked(int64_t index, int64_t limit, const fault_sink &faults, int64_t position) {
    if ((uint64_t)index - 1 < (uint64_t)limit)
        return index - 1;
    report(faults, position, index, limit);
    return -1;
}

/* The offset in the indexed tensor that a cell names, or -1. */
INLINE int64_t follow(const checked_index &index, const offsets &at) {
    const int64_t chosen =
        checked(load<int64_t>(index.array, at.of[AT_INDEX]), index.limit, index.faults, at.of[AT_POSITION]);
    return chosen < 0 ? -1 : at.of[AT_INDEXED] + chosen * index.stride;
}
