/* One block of a random stream. Its word j is for element j * PHILOX_BLOCKS + block of the batch. */
#pragma once

#include "kernels/nvrtc/kernel.cuh"
#include "kernels/philox.h"

INLINE void draw_words(neap_random_state stream, int64_t batch, int block, uint32_t *words) {
    const auto product = [](uint64_t x, uint32_t y) { return x * y; };
    philox_start(stream, batch, words);
    words[0] += block;
#pragma unroll
    for (int round = 0; round < PHILOX_ROUNDS; round++)
        PHILOX_ROUND(stream.seed, round, words, product);
}

template <class T>
INLINE void draw_fractions(neap_random_state stream, int64_t batch, int block, int bits, T *fractions) {
    uint32_t high[4], low[4];
    draw_words(stream, is_same<T, float> ? batch : 2 * batch, block, high);
    if (is_same<T, double>)
        draw_words(stream, 2 * batch + 1, block, low);
    for (int j = 0; j < 4; j++)
        fractions[j] =
            is_same<T, float> ? (T)float_fraction(high[j], bits) : (T)double_fraction(high[j], low[j]);
}
