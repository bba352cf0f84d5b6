/* The arithmetic of a matrix product. Operands of every type are packed as doubles, so one loop serves all.
 */
#include "spec/emulator/cublas/gemm.h"

#include "spec/emulator/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TILE_ROWS = 8, TILE_COLUMNS = 4 };

#ifdef __x86_64__
#define FOR_EACH_PROCESSOR __attribute__((target_clones("avx512f", "fma", "default")))
#else
#define FOR_EACH_PROCESSOR
#endif

static float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Clears the low bits of the significand, rounding to the nearest and ties to even. */
static uint32_t without_low_bits(float value, int count) {
    const uint32_t bits = bits_of_float(value), unit = 1u << count;
    return (isnan(value) ? 0x7FFFFFFF : bits + unit / 2 - 1 + (bits >> count & 1)) & -unit;
}

static float from_half(uint16_t half) {
    const uint32_t shifted = (half & 0x7FFFu) << 13;
    const bool is_finite = (half & 0x7C00) != 0x7C00;
    const float size =
        is_finite ? float_from_bits(shifted) * 0x1p112f : float_from_bits(shifted | 0x7F800000);
    return half & 0x8000 ? -size : size;
}

static uint16_t to_half(float value) {
    const float size = fabsf(value);
    const uint16_t sign = signbit(value) ? 0x8000 : 0;
    if (isnan(value))
        return 0x7FFF;
    if (size >= 65520)
        return sign | 0x7C00;
    if (size < 0x1p-14f)
        return sign | (uint16_t)rintf(size * 0x1p24f);
    return sign | (uint16_t)((without_low_bits(size, 13) >> 13) - (112 << 10));
}

static inline double read_element(const matrix *m, int64_t index) {
    switch (m->type) {
    case CUDA_R_64F: return ((const double *)m->data)[index];
    case CUDA_R_32F: return ((const float *)m->data)[index];
    case CUDA_R_16F: return from_half(((const uint16_t *)m->data)[index]);
    default: return float_from_bits((uint32_t)((const uint16_t *)m->data)[index] << 16);
    }
}

static inline void write_element(const matrix *m, int64_t index, double value) {
    switch (m->type) {
    case CUDA_R_64F: ((double *)m->data)[index] = value; break;
    case CUDA_R_32F: ((float *)m->data)[index] = (float)value; break;
    case CUDA_R_16F: ((uint16_t *)m->data)[index] = to_half((float)value); break;
    default: ((uint16_t *)m->data)[index] = without_low_bits((float)value, 16) >> 16; break;
    }
}

/* Copies `width` rows, column after column. Those past the last row are zeros. */
static void pack(double *panel, matrix m, int64_t first_row, int width, bool rounds_to_tf32) {
    for (int64_t column = 0; column < m.columns; column++)
        for (int64_t row = first_row; row < first_row + width; row++) {
            const double value =
                row < m.rows ? read_element(&m, row * m.row_stride + column * m.column_stride) : 0;
            *panel++ = rounds_to_tf32 ? float_from_bits(without_low_bits((float)value, 13)) : value;
        }
}

FOR_EACH_PROCESSOR static void multiply_panels(double *tile, const double *a, const double *b,
                                               int64_t depth) {
    typedef double lanes
        __attribute__((vector_size(TILE_ROWS / 2 * sizeof(double)), aligned(sizeof(double))));
    lanes sums[TILE_COLUMNS][2] = {};
    for (int64_t i = 0; i < depth; i++, a += TILE_ROWS, b += TILE_COLUMNS)
#pragma GCC unroll 4
        for (int column = 0; column < TILE_COLUMNS; column++) {
            sums[column][0] += ((const lanes *)a)[0] * b[column];
            sums[column][1] += ((const lanes *)a)[1] * b[column];
        }
    memcpy(tile, sums, sizeof sums);
}

static void store_tile(const gemm_call *call, const double *tile, int64_t first_row, int64_t first_column) {
    const matrix *c = &call->c;
    for (int64_t j = 0; j < TILE_COLUMNS && first_column + j < c->columns; j++)
        for (int64_t i = 0; i < TILE_ROWS && first_row + i < c->rows; i++) {
            const int64_t index = first_row + i + (first_column + j) * c->column_stride;
            const double product = call->alpha * tile[j * TILE_ROWS + i];
            write_element(c, index,
                          call->beta == 0 ? product : product + call->beta * read_element(c, index));
        }
}

static void multiply(const gemm_call *call, double *a_panel, double *b_panels) {
    const int64_t depth = call->a.columns;
    const matrix *b = &call->b;
    const matrix b_transposed = {b->data, b->type, b->columns, depth, b->column_stride, b->row_stride, 0};
    for (int64_t column = 0; column < b->columns; column += TILE_COLUMNS)
        pack(b_panels + column * depth, b_transposed, column, TILE_COLUMNS, call->rounds_to_tf32);
    for (int64_t row = 0; row < call->c.rows; row += TILE_ROWS) {
        pack(a_panel, call->a, row, TILE_ROWS, call->rounds_to_tf32);
        for (int64_t column = 0; column < b->columns; column += TILE_COLUMNS) {
            double tile[TILE_ROWS * TILE_COLUMNS];
            multiply_panels(tile, a_panel, b_panels + column * depth, depth);
            store_tile(call, tile, row, column);
        }
    }
}

static bool reach(const char *who, const matrix *m) {
    const int64_t last = (m->rows - 1) * m->row_stride + (m->columns - 1) * m->column_stride;
    return !m->rows || !m->columns || emulator_reach(who, m->data, (last + 1) * element_bytes(m->type));
}

static void next_in_batch(matrix *m) {
    m->data += m->batch_stride * element_bytes(m->type);
}

CUresult gemm_run(void *payload) {
    gemm_call *call = payload;
    const size_t depth = call->a.columns;
    double *panels = must(malloc((TILE_ROWS + call->b.columns + TILE_COLUMNS) * depth * sizeof *panels + 1));
    int done = 0;
    for (; done < call->batches; done++) {
        if (!reach("cuBLAS, for A,", &call->a) || !reach("cuBLAS, for B,", &call->b) ||
            !reach("cuBLAS, for C,", &call->c))
            break;
        multiply(call, panels, panels + TILE_ROWS * depth);
        next_in_batch(&call->a);
        next_in_batch(&call->b);
        next_in_batch(&call->c);
    }
    free(panels);
    return done == call->batches ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
}
