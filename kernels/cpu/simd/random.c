/* Batches of random words, and of floats made from them. */
#include "kernels/cpu/simd/vec_math.h"

static void words(neap_random_state stream, int64_t batch, uint32_t *restrict to) {
    for (uint32_t i = 0; i < PHILOX_BLOCKS; i++)
        philox_start(stream, batch, i, to + i, PHILOX_BLOCKS);
    for (uint32_t round = 0; round < PHILOX_ROUNDS; round++)
        for (int i = 0; i < PHILOX_BLOCKS; i++)
            philox_round(stream.seed, round, to + i, PHILOX_BLOCKS);
}

static void uniform(neap_random_state stream, int64_t batch, [[maybe_unused]] int bits, void *result) {
    elem *to = result;
#ifdef SIMD_f32
    uint32_t word[RANDOM_BATCH];
    words(stream, batch, word);
    for (int i = 0; i < RANDOM_BATCH; i++)
        to[i] = float_fraction(word[i], bits);
#else
    uint32_t high[RANDOM_BATCH], low[RANDOM_BATCH];
    words(stream, 2 * batch, high);
    words(stream, 2 * batch + 1, low);
    for (int i = 0; i < RANDOM_BATCH; i++)
        to[i] = double_fraction(high[i], low[i]);
#endif
}

/* The first half of the batch gives radii, and the second gives angles. */
static void normal(neap_random_state stream, int64_t batch, void *result) {
    elem *first = result, *second = first + RANDOM_BATCH / 2;
    uniform(stream, batch, ELEM_BYTES == 4 ? 24 : 53, result);
    for (int64_t i = 0; i < RANDOM_BATCH / 2; i += LANES) {
        vec x = v_load(first + i), y = v_load(second + i);
        make_normal(&x, &y);
        v_store(first + i, x);
        v_store(second + i, y);
    }
}

const random_loops SIMD_TABLE(random) = {words, uniform, normal};
