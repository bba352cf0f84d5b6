/* A matrix product whose left operand is read where it lies, through tables of offsets.
 *
 * Its elements are only ever broadcast, so their order in memory does not matter. That spares matmul a copy,
 * makes a convolution a product with no copy of its windows, and lets attention use its keys and values in
 * place. */
#include "kernels/cpu/simd/gathered.h"

#if STRIP_VECTORS == 4
#define EACH_WIDTH(X) X(1) X(2) X(3) X(4)
#else
#define EACH_WIDTH(X) X(1) X(2)
#endif

/* Not inlined, so that the loop over a partial tile does not force the sums out of their registers. */
static __attribute__((noinline)) void store_part(const gathered_product *p, int64_t first, int64_t rows,
                                                 vec (*sums)[STRIP_VECTORS]) {
    elem *c = (elem *)p->c + first * p->c_stride;
    for (int64_t r = 0; r < min_i64(rows, p->rows.count - first); r++, c += p->c_stride) {
        const elem *start = p->resumes ? c : p->bias;
        FOR_VECTORS(p->cols, v_store_some(c + at,
                                          start ? sums[r][at / LANES] + v_load_some(start + at, some)
                                                : sums[r][at / LANES],
                                          some));
    }
}

INLINE void multiply_tile(const gathered_product *p, int64_t first, int rows, int vectors) {
    const elem *lines[MOST_ROWS], *b = p->b;
    vec sums[MOST_ROWS][STRIP_VECTORS];
    FOR_UNROLLED (int r = 0; r < rows; r++) {
        lines[r] = (const elem *)p->a + p->rows.offsets[min_i64(first + r, p->rows.count - 1)];
        /* Otherwise the compiler rebuilds each address from `a`, at every step. */
        __asm__("" : "+r"(lines[r]));
        FOR_UNROLLED (int v = 0; v < vectors; v++) {
            sums[r][v] = v_splat(0);
            if (v * VECTOR_BYTES % CACHE_LINE == 0)
                __builtin_prefetch((elem *)p->c + (first + r) * p->c_stride + v * LANES, 1);
        }
    }
    const int64_t b_stride = p->b_stride, *end = p->depth.offsets + p->depth.count;
    _Pragma("GCC unroll 4") for (const int64_t *offset = p->depth.offsets; offset < end;
                                 offset++, b += b_stride) {
        vec across[STRIP_VECTORS];
        FOR_UNROLLED (int v = 0; v < vectors; v++)
            across[v] = v_load(b + v * LANES);
        FOR_UNROLLED (int r = 0; r < rows; r++) {
            const vec down = v_splat(lines[r][*offset]);
            FOR_UNROLLED (int v = 0; v < vectors; v++)
                sums[r][v] = v_fma(down, across[v], sums[r][v]);
        }
    }
    const int64_t c_stride = p->c_stride, start_stride = p->resumes ? c_stride : 0;
    elem *c = (elem *)p->c + first * c_stride;
    const elem *start = p->resumes ? c : p->bias;
    if (first + rows <= p->rows.count && p->cols == vectors * LANES) {
        FOR_UNROLLED (int r = 0; r < rows; r++)
            FOR_UNROLLED (int v = 0; v < vectors; v++)
                v_store(c + r * c_stride + v * LANES,
                        start ? sums[r][v] + v_load(start + r * start_stride + v * LANES) : sums[r][v]);
        return;
    }
    vec spilled[MOST_ROWS][STRIP_VECTORS];
    FOR_UNROLLED (int r = 0; r < rows; r++)
        FOR_UNROLLED (int v = 0; v < vectors; v++)
            spilled[r][v] = sums[r][v];
    store_part(p, first, rows, spilled);
}

INLINE void multiply_strip(const gathered_product *p, int vectors) {
    enum { FEWER = 4 };
    const int rows = MOST_ROWS - 2 * (vectors == 4);
    int64_t first = 0;
    for (; p->rows.count - first > FEWER && (rows == 8 || p->rows.count - first != 2 * FEWER); first += rows)
        multiply_tile(p, first, rows, vectors);
    for (; first < p->rows.count; first += FEWER)
        multiply_tile(p, first, FEWER, vectors);
}

#define DEFINE_STRIP(vectors) \
    static void strip_##vectors(const gathered_product *p) { \
        multiply_strip(p, vectors); \
    }
#define LIST_STRIP(vectors) strip_##vectors,

EACH_WIDTH(DEFINE_STRIP)

static void multiply(const gathered_product *whole) {
    static void (*const strips[])(const gathered_product *) = {EACH_WIDTH(LIST_STRIP)};
    const int64_t depth = whole->depth.count, piece = even_piece(depth, STRIP_DEPTH);
    gathered_product part = *whole;
    for (int64_t col = 0; col < whole->cols; col += STRIP_COLS) {
        part.cols = min_i64(whole->cols - col, STRIP_COLS);
        part.c = (elem *)whole->c + col;
        part.bias = whole->bias ? (const elem *)whole->bias + col : nullptr;
        for (int64_t k = 0; k < depth; k += piece) {
            part.depth = (offset_table){whole->depth.offsets + k, min_i64(piece, depth - k)};
            part.b = (const elem *)whole->b + k * whole->b_stride + col;
            part.resumes = whole->resumes || k > 0;
            strips[(part.cols - 1) / LANES](&part);
        }
    }
}

const gathered_loops SIMD_TABLE(gathered) = {STRIP_COLS, multiply};
