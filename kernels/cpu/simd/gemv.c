/* A matrix times a vector, on one thread.
 *
 * The matrix is read once, so packing it would double the work. It is taken in pieces of a few lines, which
 * go through a buffer only if they need converting. */
#include "kernels/cpu/simd/vec.h"

enum { LINES = 4, LINE_LENGTH = 4096 / ELEM_BYTES };

/* The result has `dtype`, which is the arithmetic type unless the matrix can be read as it lies. */
INLINE panel read_lines(neap_dtype dtype, const tile *matrix, int64_t row, int64_t col, elem *buffer) {
    tile part = tile_part(matrix, row, LINES, col, LINE_LENGTH);
    if (part.dtype == dtype && part.col_stride == 1)
        return (panel){part.data, part.rows, part.cols, part.row_stride};
    load_tile(&part, buffer, LINE_LENGTH);
    return (panel){buffer, part.rows, part.cols, LINE_LENGTH};
}

#if defined(SIMD_f32) && defined(X86) && VECTOR_BYTES > 16
#define WIDENS_HALVES 1
#endif

/* Like v_load_some, from element `at` of a line that has the arithmetic type, or halves if they are widened.
 */
INLINE vec load_as(neap_dtype dtype, const char *line, int64_t at, int64_t count) {
#ifdef WIDENS_HALVES
    if (dtype != ELEM_DTYPE) {
        uint16_t halves __attribute__((vector_size(VECTOR_BYTES / 2))) = {};
        memcpy(&halves, line + at * sizeof(uint16_t), min_i64(count, LANES) * sizeof(uint16_t));
#if VECTOR_BYTES == 64
        return dtype == NEAP_FLOAT16 ? (vec)_mm512_cvtph_ps((__m256i)halves)
                                     : (vec)((mask)_mm512_cvtepu16_epi32((__m256i)halves) << 16);
#else
        return dtype == NEAP_FLOAT16 ? (vec)_mm256_cvtph_ps((__m128i)halves)
                                     : (vec)((mask)_mm256_cvtepu16_epi32((__m128i)halves) << 16);
#endif
    }
#endif
    return v_load_some((const elem *)(line + at * dtype_size(dtype)), count);
}

INLINE void add_dots(neap_dtype dtype, panel lines, int64_t count, const elem *vector, vec *sums) {
    const int64_t size = dtype_size(dtype);
    vec even[LINES] = {}, odd[LINES] = {};
    int64_t done = 0;
    for (; done + 2 * LANES <= lines.cols; done += 2 * LANES)
        FOR_UNROLLED (int r = 0; r < count; r++) {
            const char *line = (const char *)lines.data + r * lines.row_stride * size;
            even[r] = v_fma(load_as(dtype, line, done, LANES), v_load(vector + done), even[r]);
            odd[r] = v_fma(load_as(dtype, line, done + LANES, LANES), v_load(vector + done + LANES), odd[r]);
        }
    FOR_UNROLLED (int r = 0; r < count; r++) {
        const char *line = (const char *)lines.data + r * lines.row_stride * size;
        FOR_VECTORS(lines.cols - done, even[r] = v_fma(load_as(dtype, line, done + at, some),
                                                       v_load_some(vector + done + at, some), even[r]));
        sums[r] += even[r] + odd[r];
    }
}

/* Multiplies `count` rows that lie `spacing` rows apart. */
INLINE void dot_lines(neap_dtype dtype, const tile *matrix, int64_t row, int64_t count, int64_t spacing,
                      const elem *vector, elem *to) {
    elem buffer[LINES * LINE_LENGTH];
    tile rows = tile_part(matrix, row, count, 0, matrix->cols);
    rows.row_stride *= spacing;
    vec sums[LINES] = {};
    for (int64_t col = 0; col < rows.cols; col += LINE_LENGTH)
        add_dots(dtype, read_lines(dtype, &rows, 0, col, buffer), count, vector + col, sums);
    FOR_UNROLLED (int r = 0; r < count; r++)
        to[row + r * spacing] = v_total(sums[r])[0];
}

/* Each line of a piece is from its own part of the matrix, so memory is read in a few long streams, which the
 * processor fetches ahead. Neighbouring rows would make short ones. */
INLINE void dot_rows_as(neap_dtype dtype, const tile *matrix, const elem *vector, elem *to) {
    const int64_t spacing = matrix->rows / LINES;
    for (int64_t row = 0; row < spacing; row++)
        dot_lines(dtype, matrix, row, LINES, spacing, vector, to);
    for (int64_t row = LINES * spacing; row < matrix->rows; row++)
        dot_lines(dtype, matrix, row, 1, 1, vector, to);
}

static void dot_rows(const tile *matrix, const elem *vector, elem *to) {
#ifdef WIDENS_HALVES
    if (matrix->col_stride == 1 && matrix->dtype == NEAP_FLOAT16)
        dot_rows_as(NEAP_FLOAT16, matrix, vector, to);
    else if (matrix->col_stride == 1 && matrix->dtype == NEAP_BFLOAT16)
        dot_rows_as(NEAP_BFLOAT16, matrix, vector, to);
    else
#endif
        dot_rows_as(ELEM_DTYPE, matrix, vector, to);
}

INLINE void add_scaled(panel lines, int64_t count, const elem *restrict weights, elem *restrict to) {
    const elem *x = lines.data;
    FOR_VECTORS(lines.cols, {
        vec sum = v_splat(0);
        for (int64_t r = 0; r < count; r++)
            sum = v_fma(v_splat(weights[r]), v_load_some(x + r * lines.row_stride + at, some), sum);
        v_store_some(to + at, v_load_some(to + at, some) + sum, some);
    });
}

static void weigh_rows(const tile *matrix, const elem *weights, elem *to) {
    elem buffer[LINES * LINE_LENGTH];
    memset(to, 0, matrix->cols * sizeof *to);
    for (int64_t row = 0; row < matrix->rows; row += LINES)
        for (int64_t col = 0; col < matrix->cols; col += LINE_LENGTH) {
            panel lines = read_lines(ELEM_DTYPE, matrix, row, col, buffer);
            if (lines.rows == LINES)
                add_scaled(lines, LINES, weights + row, to + col);
            else
                add_scaled(lines, lines.rows, weights + row, to + col);
        }
}

static void multiply_vector(const tile *matrix, const void *vector, void *to) {
    tile columns = tile_transposed(*matrix);
    if (matrix->cols < LANES || (matrix->row_stride == 1 && matrix->col_stride != 1))
        weigh_rows(&columns, vector, to);
    else
        dot_rows(matrix, vector, to);
}

const gemv_loops SIMD_TABLE(gemv) = {multiply_vector};
