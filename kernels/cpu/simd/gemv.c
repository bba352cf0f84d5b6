/* A matrix times a vector, on one thread.
 *
 * The matrix is read once, so packing it would double the work. It is taken in pieces of a few lines, which
 * go through a buffer only if they need converting. */
#include "kernels/cpu/simd/vec.h"

enum { LINES = 4, LINE_LENGTH = 4096 / ELEM_BYTES };

static panel read_lines(const tile *matrix, int64_t row, int64_t col, elem *buffer) {
    tile part = tile_part(matrix, row, LINES, col, LINE_LENGTH);
    if (part.dtype == ELEM_DTYPE && part.col_stride == 1)
        return (panel){part.data, part.rows, part.cols, part.row_stride};
    load_tile(&part, buffer, LINE_LENGTH);
    return (panel){buffer, part.rows, part.cols, LINE_LENGTH};
}

INLINE void add_dots(panel lines, int64_t count, const elem *vector, vec *sums) {
    const elem *x = lines.data;
    vec even[LINES] = {{0}}, odd[LINES] = {{0}};
    int64_t done = 0;
    for (; done + 2 * LANES <= lines.cols; done += 2 * LANES)
        FOR_UNROLLED (int r = 0; r < count; r++) {
            const elem *line = x + r * lines.row_stride + done;
            even[r] = v_fma(v_load(line), v_load(vector + done), even[r]);
            odd[r] = v_fma(v_load(line + LANES), v_load(vector + done + LANES), odd[r]);
        }
    FOR_UNROLLED (int r = 0; r < count; r++) {
        const elem *line = x + r * lines.row_stride + done;
        FOR_VECTORS(lines.cols - done, even[r] = v_fma(v_load_some(line + at, some),
                                                       v_load_some(vector + done + at, some), even[r]));
        sums[r] += even[r] + odd[r];
    }
}

static void dot_rows(const tile *matrix, const elem *vector, elem *to) {
    elem buffer[LINES * LINE_LENGTH];
    for (int64_t row = 0; row < matrix->rows; row += LINES) {
        vec sums[LINES] = {{0}};
        for (int64_t col = 0; col < matrix->cols; col += LINE_LENGTH) {
            panel lines = read_lines(matrix, row, col, buffer);
            if (lines.rows == LINES)
                add_dots(lines, LINES, vector + col, sums);
            else
                for (int64_t r = 0; r < lines.rows;
                     r++, lines.data = (const elem *)lines.data + lines.row_stride)
                    add_dots(lines, 1, vector + col, sums + r);
        }
        for (int64_t r = 0; r < min_i64(LINES, matrix->rows - row); r++)
            to[row + r] = v_total(sums[r])[0];
    }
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
            panel lines = read_lines(matrix, row, col, buffer);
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
