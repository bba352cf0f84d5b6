/* The steps of sort and topk that come before and after their keys are sorted. */
#include "kernels/keys.h"
#include "kernels/nvrtc/kernel.cuh"

enum { AT_INPUT, AT_OUTPUT, AT_LINE, AT_KEY };

/* A float as a double has three more bits of exponent, which would cost a pass. */
INLINE uint64_t narrow_key(float x) {
    const uint32_t bits = float_bits(x + 0.0F);
    return (uint64_t)(x != x ? ~0U : bits ^ ((0 - (bits >> 31)) | 1U << 31)) << 32;
}

/* Only `bits` of a key can differ: the highest of a float's, and the lowest of an integer's. */
KERNEL(make_keys, sort_args) {
    if (thread_number() >= a.grid.cells)
        return;
    const offsets at = locate(a.grid, thread_number());
    const int unused = 64 - a.bits;
    const uint64_t bias = a.input.dtype <= NEAP_UINT8 ? 0 : 1ULL << 63;
    const uint64_t key =
        a.input.dtype == NEAP_FLOAT64   ? real_key(((const double *)a.input.data)[at.of[AT_INPUT]])
        : dtype_is_float(a.input.dtype) ? narrow_key(load<float>(a.input, at.of[AT_INPUT]))
                                        : (uint64_t)load<int64_t>(a.input, at.of[AT_INPUT]) << unused ^ bias;
    a.sorted.keys[at.of[AT_KEY]] = (a.descending ? ~key : key) >> unused;
}

KERNEL(write_sorted, sort_args) {
    if (thread_number() >= a.grid.cells)
        return;
    const offsets at = locate(a.grid, thread_number());
    const int64_t position = a.sorted.order[at.of[AT_KEY]];
    move_unit(a.unit, a.values, at.of[AT_OUTPUT], a.input.data, at.of[AT_LINE] + position * a.stride);
    a.positions[at.of[AT_OUTPUT]] = position + 1;
}
