/* The inner steps of matrix multiplication.
 *
 * A block of b is packed into strips of TILE_COLS columns and stays in the L2 cache. A sliver of TILE_ROWS
 * rows of a is packed beside it and stays in L1 while it meets each strip; their product stays in registers.
 * Every element of c is summed in the same order wherever its tile lies, so cutting c between threads never
 * changes a bit. */
#include "kernels/cpu/simd/vec.h"

/* AVX-512 and NEON have 32 vector registers, the others 16. */
#if VECTOR_BYTES == 64 || defined(ARM_NEON)
#define TILE_ROWS 12
#else
#define TILE_ROWS 6
#endif
#define TILE_COLS (2 * LANES)

enum {
    CACHE_LINE = 64,
    CACHED_ELEMENTS = 16384, /* an a this small needs no fetching ahead */
    STRIP_ROWS_AHEAD = 16,
    /* Unused bytes after each thread's workspace. Prefetchers run past the end of the strips, and would
     * otherwise keep taking the next thread's sliver from its cache. */
    PREFETCH_MARGIN = 16384,
    DEPTH = 256,
    BLOCK_COLS = (VECTOR_BYTES == 64 ? 2048 : 1024) / ELEM_BYTES,
    /* A sliver keeps the order that a has in memory, so that packing never transposes. */
    SLIVER_ROW_STRIDE = DEPTH + 64 / ELEM_BYTES,
    SLIVER_COL_STRIDE = (TILE_ROWS + LANES - 1) / LANES * LANES,
    SLIVER_SIZE = SLIVER_COL_STRIDE * SLIVER_ROW_STRIDE
};

/* Fetches the next sliver's memory a little before each tile, so that packing it does not wait. */
typedef struct fetcher {
    const char *run; /* a contiguous row, or column, of the sliver */
    int64_t runs_left, run_bytes, run_stride, fetched, lines_a_tile;
} fetcher;

static fetcher start_fetching(tile a, bool by_columns, int64_t tiles) {
    const tile runs = by_columns ? tile_transposed(a) : a;
    const int64_t size = dtype_size(a.dtype), run_bytes = runs.cols * size + CACHE_LINE - 1;
    return (fetcher){.run = runs.data,
                     .runs_left = runs.col_stride == 1 ? runs.rows : 0,
                     .run_bytes = run_bytes,
                     .run_stride = runs.row_stride * size,
                     .lines_a_tile = ceil_div(runs.rows * ceil_div(run_bytes, CACHE_LINE), tiles)};
}

INLINE void fetch_some(fetcher *f) {
    for (int64_t line = 0; line < f->lines_a_tile && f->runs_left > 0; line++) {
        __builtin_prefetch(f->run + f->fetched, 0, 2);
        if ((f->fetched += CACHE_LINE) >= f->run_bytes) {
            f->fetched = 0;
            f->run += f->run_stride;
            f->runs_left--;
        }
    }
}

typedef struct tile_product {
    const elem *sliver, *strip;
    int64_t depth;
    elem *c;
    int64_t c_stride, rows, cols;
    bool resumes;     /* c holds the sum over earlier blocks of the depth */
    const elem *bias; /* otherwise the sum starts from this, or from 0 */
    fetcher next;
} tile_product;

INLINE void multiply_tile(const tile_product *p, int rows, int vectors, bool by_columns) {
    vec sums[TILE_ROWS][2];
    FOR_UNROLLED (int r = 0; r < rows; r++) {
        __builtin_prefetch(p->c + r * p->c_stride, 1);
        __builtin_prefetch(p->c + r * p->c_stride + vectors * LANES - 1, 1);
        FOR_UNROLLED (int v = 0; v < vectors; v++)
            sums[r][v] = v_splat(0);
    }
    const elem *a = p->sliver, *b = p->strip;
    _Pragma("GCC unroll 4") for (int64_t k = p->depth; k > 0; k--) {
        __builtin_prefetch(b + STRIP_ROWS_AHEAD * TILE_COLS);
        vec across[2];
        FOR_UNROLLED (int v = 0; v < vectors; v++)
            across[v] = v_load(b + v * LANES);
        FOR_UNROLLED (int r = 0; r < rows; r++) {
            vec down = v_splat(a[by_columns ? r : r * SLIVER_ROW_STRIDE]);
            FOR_UNROLLED (int v = 0; v < vectors; v++)
                sums[r][v] = v_fma(down, across[v], sums[r][v]);
        }
        a += by_columns ? SLIVER_COL_STRIDE : 1;
        b += TILE_COLS;
    }
    elem *c = p->c;
    const int64_t c_stride = p->c_stride;
    const elem *start = p->resumes ? c : p->bias;
    const int64_t start_stride = p->resumes ? c_stride : 0;
    if (p->rows == rows && p->cols >= vectors * LANES) {
        FOR_UNROLLED (int r = 0; r < rows; r++)
            FOR_UNROLLED (int v = 0; v < vectors; v++) {
                vec sum = start ? sums[r][v] + v_load(start + r * start_stride + v * LANES) : sums[r][v];
                v_store(c + r * c_stride + v * LANES, sum);
            }
        return;
    }
    /* Through memory, so that the loop over a partial tile does not force `sums` out of its registers. */
    vec spilled[TILE_ROWS][2];
    FOR_UNROLLED (int r = 0; r < rows; r++)
        FOR_UNROLLED (int v = 0; v < vectors; v++)
            spilled[r][v] = sums[r][v];
    for (int64_t r = 0; r < min_i64(p->rows, rows); r++)
        for (int v = 0; v < vectors; v++) {
            int64_t some = p->cols - v * LANES;
            vec sum = spilled[r][v];
            if (start)
                sum += v_load_some(start + r * start_stride + v * LANES, some);
            v_store_some(c + r * c_stride + v * LANES, sum, some);
        }
}

/* One sliver times every strip of the block. */
INLINE void multiply_sliver(tile_product p, int rows, bool by_columns) {
    for (; p.cols > LANES; p.cols -= TILE_COLS) {
        fetch_some(&p.next);
        multiply_tile(&p, rows, 2, by_columns);
        p.strip += p.depth * TILE_COLS;
        p.c += TILE_COLS;
        p.bias = p.bias ? p.bias + TILE_COLS : NULL;
    }
    if (p.cols > 0)
        multiply_tile(&p, rows, 1, by_columns);
}

#define DEFINE_SLIVER(thirds, by_columns) \
    static void sliver_##thirds##_##by_columns(const tile_product *p) { \
        multiply_sliver(*p, TILE_ROWS / 3 * (thirds), by_columns); \
    }
#define LIST_SLIVER(thirds, by_columns) [(thirds)-1][by_columns] = sliver_##thirds##_##by_columns,
#define EACH_SLIVER(X) X(1, 0) X(2, 0) X(3, 0) X(1, 1) X(2, 1) X(3, 1)

EACH_SLIVER(DEFINE_SLIVER)

/* By thirds of the full height, and the sliver's order. */
static void (*const sliver_loops[3][2])(const tile_product *) = {EACH_SLIVER(LIST_SLIVER)};

/* Padding is zeroed because leftover bits might be subnormal, which is slow. */
static void pack_block(tile b, void *workspace) {
    elem *strips = (elem *)workspace + SLIVER_SIZE;
    int64_t packed = 0;
    if (b.dtype == ELEM_DTYPE && b.col_stride == 1) {
        packed = b.cols / TILE_COLS * TILE_COLS;
        /* Four rows at a time: long reads, and writes that fill whole cache lines. */
        for (int64_t first = 0; first < b.rows; first += 4)
            for (int64_t col = 0; col < packed; col += TILE_COLS)
                for (int64_t k = first; k < min_i64(first + 4, b.rows); k++) {
                    const elem *from = (const elem *)b.data + k * b.row_stride + col;
                    FOR_UNROLLED (int v = 0; v < 2; v++) {
                        if (v * VECTOR_BYTES % CACHE_LINE == 0)
                            __builtin_prefetch(from + 4 * b.row_stride + v * LANES);
                        v_store(strips + col * b.rows + k * TILE_COLS + v * LANES, v_load(from + v * LANES));
                    }
                }
    }
    for (int64_t col = packed; col < b.cols; col += TILE_COLS) {
        tile strip = tile_part(&b, 0, b.rows, col, TILE_COLS);
        if (strip.cols < TILE_COLS)
            memset(strips + col * b.rows, 0, b.rows * TILE_COLS * sizeof(elem));
        load_tile(&strip, strips + col * b.rows, TILE_COLS);
    }
}

/* `rows_left` counts the rows of a from the sliver's first on. */
static void pack_sliver(tile a, int64_t rows_left, bool by_columns, elem *sliver) {
    if (by_columns && a.dtype == ELEM_DTYPE) {
        for (int64_t k = 0; k < a.cols; k++)
            FOR_UNROLLED (int64_t r = 0; r < TILE_ROWS; r += LANES)
                v_store(sliver + k * SLIVER_COL_STRIDE + r,
                        r < rows_left
                            ? v_load_some((const elem *)a.data + k * a.col_stride + r, rows_left - r)
                            : v_splat(0));
        return;
    }
    if (by_columns) {
        tile columns = tile_transposed(a);
        memset(sliver, 0, a.cols * SLIVER_COL_STRIDE * sizeof(elem));
        load_tile(&columns, sliver, SLIVER_COL_STRIDE);
        return;
    }
    load_tile(&a, sliver, SLIVER_ROW_STRIDE);
    for (int64_t r = a.rows; r % (TILE_ROWS / 3) != 0; r++)
        memset(sliver + r * SLIVER_ROW_STRIDE, 0, a.cols * sizeof(elem));
}

static void multiply_rows(const gemm_args *args, int64_t first, int64_t end, void *workspace) {
    elem *sliver = workspace;
    const tile *a = &args->a;
    const bool by_columns = a->row_stride == 1 && a->col_stride != 1;
    tile_product p = {.sliver = sliver,
                      .strip = sliver + SLIVER_SIZE,
                      .depth = a->cols,
                      .c_stride = args->c_stride,
                      .cols = args->b.cols,
                      .resumes = args->resumes,
                      .bias = args->bias};
    for (int64_t row = first; row < end; row += TILE_ROWS) {
        const tile part = tile_part(a, row, TILE_ROWS, 0, a->cols);
        pack_sliver(part, a->rows - row, by_columns, sliver);
        p.rows = part.rows;
        p.c = (elem *)args->c + row * args->c_stride;
        if (row + TILE_ROWS < a->rows && a->rows * a->cols > CACHED_ELEMENTS)
            p.next = start_fetching(tile_part(a, row + TILE_ROWS, TILE_ROWS, 0, a->cols), by_columns,
                                    ceil_div(p.cols, TILE_COLS));
        sliver_loops[(p.rows - 1) / (TILE_ROWS / 3)][by_columns](&p);
    }
}

const gemm_loops SIMD_TABLE(gemm) = {
    .tile_rows = TILE_ROWS,
    .tile_cols = TILE_COLS,
    .block_depth = DEPTH,
    .block_cols = BLOCK_COLS,
    .workspace_bytes = (SLIVER_SIZE + DEPTH * BLOCK_COLS) * sizeof(elem) + PREFETCH_MARGIN,
    .pack = pack_block,
    .multiply_rows = multiply_rows,
};
