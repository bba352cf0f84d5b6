/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and numbers made from its words, for all devices.
 *
 * The key is the seed. The counter's high half is the stream's number and its low half numbers the blocks of
 * the stream, so no element depends on the thread or the device that made it. A batch is 64 blocks: their
 * first words, then their second words, and so on. */
#ifndef NEAP_KERNELS_PHILOX_H
#define NEAP_KERNELS_PHILOX_H

#include "neap.h"

enum { RANDOM_BATCH = 256, PHILOX_BLOCKS = RANDOM_BATCH / 4, PHILOX_ROUNDS = 10 };

/* The four words of a batch's first block. Another block adds its number to the first word. */
static inline void philox_start(neap_random_state stream, int64_t batch, uint32_t *words) {
    const uint64_t first = (uint64_t)batch * PHILOX_BLOCKS;
    words[0] = (uint32_t)first;
    words[1] = (uint32_t)(first >> 32);
    words[2] = (uint32_t)stream.counter;
    words[3] = (uint32_t)(stream.counter >> 32);
}

/* A word may be the low half of something wider, such as a vector's lane. `product` takes two words and gives
 * 64 bits. */
#define PHILOX_ROUND(seed, round, words, product) \
    do { \
        auto left = product((words)[0], 0xD2511F53U); \
        auto right = product((words)[2], 0xCD9E8D57U); \
        (words)[0] = right >> 32 ^ (words)[1] ^ ((uint32_t)(seed) + (round) * 0x9E3779B9U); \
        (words)[1] = right; \
        (words)[2] = left >> 32 ^ (words)[3] ^ ((uint32_t)((seed) >> 32) + (round) * 0xBB67AE85U); \
        (words)[3] = left; \
    } while (0)

/* A multiple of 2^-bits in [0, 1). */
static inline float float_fraction(uint32_t word, int bits) {
    return (float)(int32_t)(word >> (32 - bits)) * (1 / (float)(1 << bits));
}

/* Batch b of these takes its words from batches 2b and 2b + 1. */
static inline double double_fraction(uint32_t high, uint32_t low) {
    /* In two pieces, since AVX2 converts only 32-bit integers. Their sum is exact. */
    return (int32_t)(high >> 5) * 0x1p-27 + (int32_t)((high & 31) << 21 | low >> 11) * 0x1p-53;
}

/* The words that an integer from 0 to `largest` takes: 32 bits more than it has leave a bias under 2^-32. */
static inline int integer_words(uint64_t largest) {
    return largest >> 32 ? 3 : 2;
}

static inline uint64_t integer_up_to(uint64_t largest, const uint32_t *words, int64_t stride) {
    if (integer_words(largest) == 2) {
        const uint64_t bound = (uint32_t)largest;
        return (bound * words[0] + words[0] + ((bound * words[stride] + words[stride]) >> 32)) >> 32;
    }
    const unsigned __int128 span = (unsigned __int128)largest + 1;
    const unsigned __int128 scaled = span * ((uint64_t)words[0] << 32 | words[stride]);
    return (uint64_t)((scaled + (span * words[2 * stride] >> 32)) >> 64);
}

#endif
