/* Batches of random words, and of floats made from them. */
#include "kernels/cpu/simd/vec_math.h"

/* A word in the low half of each lane. Compilers do not find this form, which needs no shuffles. */
typedef uint64_t wide_words __attribute__((vector_size(VECTOR_BYTES)));
enum { WIDE_LANES = VECTOR_BYTES / sizeof(uint64_t) };

INLINE wide_words wide_product(wide_words x, uint32_t y) {
#if defined(X86_PREFIX)
    typedef long long native __attribute__((vector_size(VECTOR_BYTES)));
    return (wide_words)PASTE(X86_PREFIX, _mul_epu32, , , )((native)x, (native)(y + (wide_words){}));
#elif defined(ARM_NEON)
    return (wide_words)vmull_n_u32(vmovn_u64((uint64x2_t)x), y);
#else
    return (x & UINT32_MAX) * y;
#endif
}

static void words(neap_random_state stream, int64_t batch, uint32_t *restrict to) {
    uint32_t start[4];
    philox_start(stream, batch, start);
    wide_words blocks = {};
    FOR_UNROLLED (int i = 0; i < WIDE_LANES; i++)
        blocks[i] = 2 * i;
    for (int block = 0; block < PHILOX_BLOCKS; block += 2 * WIDE_LANES, blocks += 2 * WIDE_LANES) {
        wide_words even[4], odd[4];
        FOR_UNROLLED (int j = 0; j < 4; j++)
            even[j] = odd[j] = start[j] + (wide_words){};
        even[0] += blocks;
        odd[0] += blocks + 1;
        FOR_UNROLLED (uint32_t round = 0; round < PHILOX_ROUNDS; round++) {
            PHILOX_ROUND(stream.seed, round, even, wide_product);
            PHILOX_ROUND(stream.seed, round, odd, wide_product);
        }
        FOR_UNROLLED (int64_t j = 0; j < 4; j++) {
            const wide_words paired = (even[j] & UINT32_MAX) | odd[j] << 32;
            memcpy(to + j * PHILOX_BLOCKS + block, &paired, sizeof paired);
        }
    }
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
