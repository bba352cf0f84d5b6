/* The inner steps of matrix multiplication.
 *
 * A block of b is packed into strips and stays in the L2 cache. A block of rows of a, which is seldom copied,
 * meets each strip in a gathered product. Every element of c is summed in the same order wherever it lies, so
 * cutting c between threads never changes a bit. */
#include "kernels/cpu/simd/gathered.h"

enum {
    DEPTH = 256,
    BLOCK_ROWS = 96,
    BLOCK_COLS = (VECTOR_BYTES == 64 ? 2048 : 1024) / ELEM_BYTES,
    /* Columns further apart than this crowd into a few sets of the caches. A small tile has less time to wait
       for them. */
    FURTHEST_COLUMNS = (VECTOR_BYTES == 64 ? 2048 : 256) / ELEM_BYTES,
    SKEW = CACHE_LINE / ELEM_BYTES, /* keeps the lines of a copy of a from doing so */
    COPY_SIZE = (BLOCK_ROWS + SKEW) * (DEPTH + SKEW)
};

/* A narrow b is already a strip. */
static bool is_strip(const tile *b) {
    return b->dtype == ELEM_DTYPE && b->col_stride == 1 && b->row_stride <= STRIP_COLS &&
           b->cols % LANES == 0;
}

static int64_t strip_width(const tile *b, int64_t col) {
    return min_i64(STRIP_COLS, round_up(b->cols - col, LANES));
}

/* Padding is zeroed because leftover bits might be subnormal, which is slow. */
static void pack_block(tile b, void *workspace) {
    elem *strips = (elem *)workspace + COPY_SIZE;
    int64_t packed = is_strip(&b) ? b.cols : 0;
    if (!packed && b.dtype == ELEM_DTYPE && b.col_stride == 1) {
        packed = b.cols / STRIP_COLS * STRIP_COLS;
        /* Four rows at a time: long reads, and writes that fill whole cache lines. */
        for (int64_t first = 0; first < b.rows; first += 4)
            for (int64_t col = 0; col < packed; col += STRIP_COLS)
                for (int64_t k = first; k < min_i64(first + 4, b.rows); k++) {
                    const elem *from = (const elem *)b.data + k * b.row_stride + col;
                    FOR_UNROLLED (int v = 0; v < STRIP_VECTORS; v++) {
                        if (v * VECTOR_BYTES % CACHE_LINE == 0)
                            __builtin_prefetch(from + 4 * b.row_stride + v * LANES);
                        v_store(strips + col * b.rows + k * STRIP_COLS + v * LANES, v_load(from + v * LANES));
                    }
                }
    }
    for (int64_t col = packed; col < b.cols; col += STRIP_COLS) {
        const tile strip = tile_part(&b, 0, b.rows, col, STRIP_COLS);
        const int64_t width = strip_width(&b, col);
        if (strip.cols < width)
            memset(strips + col * b.rows, 0, b.rows * width * sizeof(elem));
        load_tile(&strip, strips + col * b.rows, width);
    }
}

static bool lies_by_columns(const tile *a) {
    return a->row_stride == 1 && a->col_stride != 1;
}

/* The copy keeps the order that a has in memory, so that making it never transposes. */
static tile readable(tile a, elem *room) {
    const bool by_columns = lies_by_columns(&a);
    if (a.dtype == ELEM_DTYPE && (a.col_stride == 1 || (by_columns && a.col_stride <= FURTHEST_COLUMNS)))
        return a;
    const tile lines = by_columns ? tile_transposed(a) : a;
    const tile copy = {
        (char *)room, ELEM_DTYPE, lines.rows, lines.cols, (by_columns ? BLOCK_ROWS : DEPTH) + SKEW, 1};
    load_tile(&lines, room, copy.row_stride);
    return by_columns ? tile_transposed(copy) : copy;
}

static void multiply_rows(const gemm_args *args, int64_t first, int64_t end, void *workspace) {
    const tile *whole = &args->a, *b = &args->b;
    int64_t row_offsets[BLOCK_ROWS], depth_offsets[DEPTH];
    gathered_product p = {.c_stride = args->c_stride, .resumes = args->resumes};
    for (int64_t row = first; row < end; row += BLOCK_ROWS) {
        const tile a =
            readable(tile_part(whole, row, min_i64(BLOCK_ROWS, end - row), 0, whole->cols), workspace);
        p.a = a.data;
        p.rows =
            row == first ? multiples(row_offsets, a.rows, a.row_stride) : (offset_table){row_offsets, a.rows};
        p.depth = row == first ? multiples(depth_offsets, a.cols, a.col_stride) : p.depth;
        for (int64_t col = 0; col < b->cols; col += STRIP_COLS) {
            p.b = is_strip(b) ? (const elem *)b->data + col
                              : (const elem *)workspace + COPY_SIZE + col * b->rows;
            p.b_stride = is_strip(b) ? b->row_stride : strip_width(b, col);
            p.c = (elem *)args->c + row * args->c_stride + col;
            p.cols = min_i64(STRIP_COLS, b->cols - col);
            p.bias = args->bias ? (const elem *)args->bias + col : nullptr;
            multiply_gathered(&p);
        }
    }
}

const gemm_loops SIMD_TABLE(gemm) = {
    .block_rows = BLOCK_ROWS,
    .lanes = LANES,
    .strip_cols = STRIP_COLS,
    .block_depth = DEPTH,
    .block_cols = BLOCK_COLS,
    .workspace_bytes = (COPY_SIZE + DEPTH * BLOCK_COLS) * sizeof(elem),
    .pack = pack_block,
    .multiply_rows = multiply_rows,
};
