/* Loads a tile whose columns are contiguous. Only bits move, so any type of the same size will do. */
#ifndef NEAP_KERNELS_CPU_SIMD_TRANSPOSE_H
#define NEAP_KERNELS_CPU_SIMD_TRANSPOSE_H

#include "kernels/cpu/simd/vec.h"

/* Shuffles are cheap within 16 bytes, so a vector is loaded as several such pieces, which are turned at once.
 */
enum { PIECE = 16 / ELEM_BYTES, PIECES = VECTOR_BYTES / 16 };

/* Interleaves the low or the high halves of each piece. */
INLINE vec interleave(vec x, vec y, bool high) {
#if defined(X86_PREFIX)
    typedef long long bits __attribute__((vector_size(VECTOR_BYTES)));
#define UNPACK(name) (vec) PASTE(X86_PREFIX, _unpack, name, , )((bits)x, (bits)y)
    switch (ELEM_BYTES) {
    case 1: return high ? UNPACK(hi_epi8) : UNPACK(lo_epi8);
    case 2: return high ? UNPACK(hi_epi16) : UNPACK(lo_epi16);
    case 4: return high ? UNPACK(hi_epi32) : UNPACK(lo_epi32);
    default: return high ? UNPACK(hi_epi64) : UNPACK(lo_epi64);
    }
#else
    vec mixed = x;
    FOR_UNROLLED (int i = 0; i < LANES; i++)
        mixed[i] = (i % 2 ? y : x)[i - i % PIECE + high * PIECE / 2 + i % PIECE / 2];
    return mixed;
#endif
}

/* Of `pieces` that lie `stride` apart. */
INLINE vec load_pieces(const elem *from, int64_t stride, int pieces) {
#if defined(X86_PREFIX) && VECTOR_BYTES == 64
    __m512i x = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)from));
    FOR_UNROLLED (int p = 1; p < pieces; p++)
        x = _mm512_mask_broadcast_i32x4(x, 15 << 4 * p, _mm_loadu_si128((const void *)(from + p * stride)));
    return (vec)x;
#elif defined(X86_PREFIX) && VECTOR_BYTES == 32
    return (vec)_mm256_loadu2_m128i((const void *)(from + (pieces - 1) * stride), (const void *)from);
#else
    vec x = {};
    FOR_UNROLLED (int p = 0; p < pieces; p++)
        memcpy((elem *)&x + p * PIECE, from + p * stride, 16);
    return x;
#endif
}

/* Makes PIECE rows of so many pieces. */
INLINE void turn_block(int pieces, const elem *from, int64_t from_stride, elem *to, int64_t to_stride) {
    vec rows[PIECE], next[PIECE];
    FOR_UNROLLED (int i = 0; i < PIECE; i++)
        rows[i] = load_pieces(from + i * from_stride, PIECE * from_stride, pieces);
    FOR_UNROLLED (int round = 0; round < __builtin_ctz(PIECE); round++) {
        FOR_UNROLLED (int i = 0; i < PIECE; i++)
            next[i] = interleave(rows[i / 2], rows[i / 2 + PIECE / 2], i % 2);
        FOR_UNROLLED (int i = 0; i < PIECE; i++)
            rows[i] = next[i];
    }
    FOR_UNROLLED (int i = 0; i < PIECE; i++) {
        __builtin_prefetch(to + i * to_stride + 2 * CACHE_LINE / ELEM_BYTES, 1);
        memcpy(to + i * to_stride, &rows[i], (size_t)16 * pieces);
    }
}

/* The last block each way overlaps its neighbour instead of being partial. */
INLINE void turn_blocks(int pieces, tile from, elem *to, int64_t to_row_stride) {
    const int64_t width = (int64_t)pieces * PIECE;
    for (int64_t next_col = 0; next_col < from.cols; next_col += width) {
        const int64_t c = min_i64(next_col, from.cols - width);
        const elem *column = (const elem *)from.data + c * from.col_stride;
        for (int64_t next_row = 0; next_row < from.rows; next_row += PIECE) {
            const int64_t r = min_i64(next_row, from.rows - PIECE);
            turn_block(pieces, column + r, from.col_stride, to + r * to_row_stride + c, to_row_stride);
        }
    }
}

/* For a tile of at least 16 bytes each way. */
static void turn_tile(tile from, elem *to, int64_t to_row_stride) {
    if (PIECES > 1 && from.cols >= LANES)
        turn_blocks(PIECES, from, to, to_row_stride);
    else
        turn_blocks(1, from, to, to_row_stride);
}

#endif
