/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and floats made from its words.
 *
 * The key is the seed. The counter's high half is the stream's number and its low half numbers the blocks of
 * the stream, so no element depends on the thread or the vector width that made it. A batch is 64 blocks:
 * their first words, then their second words, and so on. */
#include "kernels/cpu/simd/vec_math.h"

enum { BLOCKS = RANDOM_BATCH / 4, ROUNDS = 10 };

static void words(neap_random_state stream, int64_t batch, uint32_t *restrict to) {
    uint32_t *w0 = to, *w1 = w0 + BLOCKS, *w2 = w1 + BLOCKS, *w3 = w2 + BLOCKS;
    const uint64_t first = (uint64_t)batch * BLOCKS;
    for (uint32_t i = 0; i < BLOCKS; i++) {
        w0[i] = (uint32_t)first + i;
        w1[i] = (uint32_t)(first >> 32);
        w2[i] = (uint32_t)stream.counter;
        w3[i] = (uint32_t)(stream.counter >> 32);
    }
    uint32_t key0 = (uint32_t)stream.seed, key1 = (uint32_t)(stream.seed >> 32);
    for (int round = 0; round < ROUNDS; round++, key0 += 0x9E3779B9U, key1 += 0xBB67AE85U)
        for (int i = 0; i < BLOCKS; i++) {
            uint64_t left = (uint64_t)0xD2511F53U * w0[i], right = (uint64_t)0xCD9E8D57U * w2[i];
            w0[i] = (uint32_t)(right >> 32) ^ w1[i] ^ key0;
            w1[i] = (uint32_t)right;
            w2[i] = (uint32_t)(left >> 32) ^ w3[i] ^ key1;
            w3[i] = (uint32_t)left;
        }
}

static void uniform(neap_random_state stream, int64_t batch, int bits, void *result) {
    elem *to = result;
    const elem unit = 1 / (elem)(1LL << bits);
#ifdef SIMD_f32
    uint32_t word[RANDOM_BATCH];
    words(stream, batch, word);
    for (int i = 0; i < RANDOM_BATCH; i++)
        to[i] = (elem)(int32_t)(word[i] >> (32 - bits)) * unit;
#else
    uint32_t high[RANDOM_BATCH], low[RANDOM_BATCH];
    words(stream, 2 * batch, high);
    words(stream, 2 * batch + 1, low);
    for (int i = 0; i < RANDOM_BATCH; i++)
        to[i] = (elem)(int64_t)(((uint64_t)high[i] << 32 | low[i]) >> (64 - bits)) * unit;
#endif
}

/* Box and Muller's method: the first half of the batch gives radii and the second gives angles. */
static void normal(neap_random_state stream, int64_t batch, void *result) {
    elem *first = result, *second = first + RANDOM_BATCH / 2;
    uniform(stream, batch, ELEM_BYTES == 4 ? 24 : 53, result);
    for (int64_t i = 0; i < RANDOM_BATCH / 2; i += LANES) {
        vec radius = v_sqrt(v_splat(-2) * v_log(ONE - v_load(first + i)));
        vec angle = v_splat(2 * M_PI) * v_load(second + i);
        v_store(first + i, radius * v_cos(angle));
        v_store(second + i, radius * v_sin(angle));
    }
}

const random_loops SIMD_TABLE(random) = {words, uniform, normal};
