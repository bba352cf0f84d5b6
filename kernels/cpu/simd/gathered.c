/* A matrix product whose left operand is read where it lies, through tables of offsets.
 *
 * Its elements are only ever broadcast, so their order in memory does not matter. That makes a convolution a
 * product with no copy of its windows, and lets attention use its keys and values in place. */
#include "kernels/cpu/simd/vec.h"

#if VECTOR_BYTES == 64 || defined(ARM_NEON)
#define WIDEST 4
#define ROWS_BESIDE(vectors) ((vectors) == 4 ? 6 : 8)
#define EACH_WIDTH(X) X(1) X(2) X(3) X(4)
#else
#define WIDEST 2
#define ROWS_BESIDE(vectors) 6
#define EACH_WIDTH(X) X(1) X(2)
#endif

enum { MOST_ROWS = 8, CACHED_BYTES = 24 << 10 /* of b, which every tile of rows reads */ };

INLINE void multiply_tile(const gathered_product *p, int64_t first, int rows, int vectors) {
    const elem *lines[MOST_ROWS], *b = p->b;
    vec sums[MOST_ROWS][WIDEST];
    FOR_UNROLLED (int r = 0; r < rows; r++) {
        lines[r] = (const elem *)p->a + p->rows.offsets[min_i64(first + r, p->rows.count - 1)];
        /* Otherwise the compiler rebuilds each address from `a`, at every step. */
        __asm__("" : "+r"(lines[r]));
        FOR_UNROLLED (int v = 0; v < vectors; v++)
            sums[r][v] = v_splat(0);
    }
    const int64_t b_stride = p->b_stride, *end = p->depth.offsets + p->depth.count;
    _Pragma("GCC unroll 2") for (const int64_t *offset = p->depth.offsets; offset < end;
                                 offset++, b += b_stride) {
        vec across[WIDEST];
        FOR_UNROLLED (int v = 0; v < vectors; v++)
            across[v] = v_load(b + v * LANES);
        FOR_UNROLLED (int r = 0; r < rows; r++) {
            const vec down = v_splat(lines[r][*offset]);
            FOR_UNROLLED (int v = 0; v < vectors; v++)
                sums[r][v] = v_fma(down, across[v], sums[r][v]);
        }
    }
    const int64_t c_stride = p->c_stride, start_stride = p->resumes ? c_stride : 0,
                  left = p->rows.count - first;
    elem *c = (elem *)p->c + first * c_stride;
    const elem *start = p->resumes ? c : p->bias;
    FOR_UNROLLED (int r = 0; r < rows; r++)
        FOR_UNROLLED (int v = 0; v < vectors; v++)
            if (r < left)
                v_store(c + r * c_stride + v * LANES,
                        start ? sums[r][v] + v_load(start + r * start_stride + v * LANES) : sums[r][v]);
}

INLINE void multiply_strip(const gathered_product *p, int vectors) {
    const int rows = ROWS_BESIDE(vectors), fewer = rows == 8 ? 4 : rows - 2;
    int64_t first = 0;
    for (; p->rows.count - first > fewer; first += rows)
        multiply_tile(p, first, rows, vectors);
    if (first < p->rows.count)
        multiply_tile(p, first, fewer, vectors);
}

#define DEFINE_STRIP(vectors) \
    static void strip_##vectors(const gathered_product *p) { \
        multiply_strip(p, vectors); \
    }
#define LIST_STRIP(vectors) strip_##vectors,

EACH_WIDTH(DEFINE_STRIP)

static void multiply(const gathered_product *whole) {
    static void (*const strips[])(const gathered_product *) = {EACH_WIDTH(LIST_STRIP)};
    gathered_product part = *whole;
    for (int64_t col = 0; col < whole->cols; col += WIDEST * LANES) {
        const int64_t vectors = min_i64(ceil_div(whole->cols - col, LANES), WIDEST),
                      depth = whole->depth.count;
        const int64_t longest = CACHED_BYTES / VECTOR_BYTES / vectors;
        const int64_t piece = depth <= longest ? depth : ceil_div(depth, ceil_div(depth, longest));
        part.c = (elem *)whole->c + col;
        part.bias = whole->bias ? (const elem *)whole->bias + col : NULL;
        for (int64_t k = 0; k < depth; k += piece) {
            part.depth = (offset_table){whole->depth.offsets + k, min_i64(piece, depth - k)};
            part.b = (const elem *)whole->b + k * whole->b_stride + col;
            part.resumes = whole->resumes || k > 0;
            strips[vectors - 1](&part);
        }
    }
}

const gathered_loops SIMD_TABLE(gathered) = {WIDEST * LANES, multiply};
