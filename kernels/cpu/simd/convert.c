/* Moves tiles of any dtype and strides to and from contiguous elements of the arithmetic type. */
#include "kernels/cpu/simd/transpose.h"

#if defined(X86_PREFIX) && VECTOR_BYTES > 16 && ELEM_BYTES >= 4
#define HAS_F16C 1
typedef elem eight __attribute__((vector_size(8 * ELEM_BYTES), aligned(ELEM_BYTES)));
#endif

INLINE elem read_element(neap_dtype dtype, const char *from, int64_t i) {
    switch (dtype) {
    case NEAP_BOOL:
    case NEAP_UINT8: return (elem)((const uint8_t *)from)[i];
    case NEAP_INT8: return (elem)((const int8_t *)from)[i];
    case NEAP_INT16: return (elem)((const int16_t *)from)[i];
    case NEAP_INT32: return (elem)((const int32_t *)from)[i];
    case NEAP_INT64: return (elem)((const int64_t *)from)[i];
    case NEAP_FLOAT16: return (elem)float16_to_float(((const uint16_t *)from)[i]);
    case NEAP_BFLOAT16: return (elem)bfloat16_to_float(((const uint16_t *)from)[i]);
    case NEAP_FLOAT32: return (elem)((const float *)from)[i];
    default: return (elem)((const double *)from)[i];
    }
}

#if ELEM_IS_FLOAT
/* Floats saturate, with NaN as 0. `highest` may round up as a float, so it is never converted back. */
#define TO_INTEGER(type, x, lowest, highest) \
    ((x) >= (elem)(highest) ? (type)(highest) \
                            : (type)((x) > (elem)(lowest) ? (x) \
                                     : (x) == (x)         ? (elem)(lowest) \
                                                          : 0))
#else
#define TO_INTEGER(type, x, lowest, highest) ((type)(x))
#endif

INLINE void write_element(neap_dtype dtype, char *to, int64_t i, elem x) {
    switch (dtype) {
    case NEAP_BOOL: ((uint8_t *)to)[i] = x != 0; break;
    case NEAP_UINT8: ((uint8_t *)to)[i] = TO_INTEGER(uint8_t, x, 0, UINT8_MAX); break;
    case NEAP_INT8: ((int8_t *)to)[i] = TO_INTEGER(int8_t, x, INT8_MIN, INT8_MAX); break;
    case NEAP_INT16: ((int16_t *)to)[i] = TO_INTEGER(int16_t, x, INT16_MIN, INT16_MAX); break;
    case NEAP_INT32: ((int32_t *)to)[i] = TO_INTEGER(int32_t, x, INT32_MIN, INT32_MAX); break;
    case NEAP_INT64: ((int64_t *)to)[i] = TO_INTEGER(int64_t, x, INT64_MIN, INT64_MAX); break;
    case NEAP_FLOAT16: ((uint16_t *)to)[i] = float_to_float16((float)x); break;
    case NEAP_BFLOAT16: ((uint16_t *)to)[i] = float_to_bfloat16((float)x); break;
    case NEAP_FLOAT32: ((float *)to)[i] = (float)x; break;
    default: ((double *)to)[i] = (double)x; break;
    }
}

INLINE void load_run(neap_dtype dtype, const char *restrict from, elem *restrict to, int64_t count) {
    int64_t i = 0;
#ifdef HAS_F16C
    for (; dtype == NEAP_FLOAT16 && i + 8 <= count; i += 8)
        *(eight *)(to + i) =
            __builtin_convertvector(_mm256_cvtph_ps(_mm_loadu_si128((const void *)(from + 2 * i))), eight);
#endif
    if (dtype == ELEM_DTYPE)
        FOR_VECTORS(count, v_store_some(to + at, v_load_some((const elem *)from + at, some), some));
    else
        for (; i < count; i++)
            to[i] = read_element(dtype, from, i);
}

INLINE void store_run(neap_dtype dtype, char *restrict to, const elem *restrict from, int64_t count) {
    int64_t i = 0;
#ifdef HAS_F16C
    for (; dtype == NEAP_FLOAT16 && i + 8 <= count; i += 8)
        _mm_storeu_si128((void *)(to + 2 * i),
                         _mm256_cvtps_ph(__builtin_convertvector(*(const eight *)(from + i), __m256),
                                         _MM_FROUND_TO_NEAREST_INT));
#endif
#if defined(SIMD_f32) && defined(X86) && VECTOR_BYTES == 32
    /* The compiler makes twice the instructions of it. */
    for (; dtype == NEAP_BFLOAT16 && i + 2 * LANES <= count; i += 2 * LANES) {
        const __m256i mixed =
            _mm256_packus_epi32((__m256i)(v_round_to_bfloat16(v_load(from + i)) >> 16),
                                (__m256i)(v_round_to_bfloat16(v_load(from + i + LANES)) >> 16));
        _mm256_storeu_si256((void *)(to + 2 * i), _mm256_permute4x64_epi64(mixed, _MM_SHUFFLE(3, 1, 2, 0)));
    }
#endif
    if (dtype == ELEM_DTYPE)
        load_run(dtype, (const char *)from, (elem *)to, count);
    else
        for (; i < count; i++)
            write_element(dtype, to, i, from[i]);
}

static void repeat(const void *element, void *to, int64_t count) {
    elem_bits bits;
    memcpy(&bits, element, sizeof bits);
    /* The C library clears long runs without reading their cache lines first. */
    if (bits == 0 && count >= 1024)
        memset(to, 0, count * sizeof(elem));
    else
        FOR_VECTORS(count, v_store_some((elem *)to + at, (vec)(bits + (mask){}), some));
}

INLINE void load_as(neap_dtype dtype, tile from, elem *to, int64_t to_row_stride) {
    for (int64_t r = 0; r < from.rows; r++, to += to_row_stride) {
        const char *row = from.data + r * from.row_stride * dtype_size(dtype);
        if (from.col_stride == 1) {
            load_run(dtype, row, to, from.cols);
        } else if (from.col_stride == -1) {
            for (int64_t c = 0; c < from.cols; c++)
                to[c] = read_element(dtype, row, -c);
        } else if (from.col_stride == 0) {
            elem x = read_element(dtype, row, 0);
            repeat(&x, to, from.cols);
        } else {
            for (int64_t c = 0; c < from.cols; c++)
                to[c] = read_element(dtype, row, c * from.col_stride);
        }
    }
}

INLINE void store_as(neap_dtype dtype, tile to, const elem *from) {
    for (int64_t r = 0; r < to.rows; r++, from += to.cols) {
        char *row = to.data + r * to.row_stride * dtype_size(dtype);
        if (to.col_stride == 1)
            store_run(dtype, row, from, to.cols);
        else
            for (int64_t c = 0; c < to.cols; c++)
                write_element(dtype, row, c * to.col_stride, from[c]);
    }
}

/* A tile with no gaps is one long row. */
static tile merge_rows(tile t) {
    if (t.row_stride == t.cols * t.col_stride) {
        t.cols *= t.rows;
        t.rows = 1;
    }
    return t;
}

// clang-format off
#define EACH_DTYPE(X) \
    X(NEAP_BOOL) X(NEAP_UINT8) X(NEAP_INT8) X(NEAP_INT16) X(NEAP_INT32) X(NEAP_INT64) \
    X(NEAP_FLOAT16) X(NEAP_BFLOAT16) X(NEAP_FLOAT32) X(NEAP_FLOAT64)
#define LOAD_CASE(dtype) case dtype: load_as(dtype, from, to, to_row_stride); break;
#define STORE_CASE(dtype) case dtype: store_as(dtype, to, from); break;
// clang-format on

static void load_rows(tile from, elem *to, int64_t to_row_stride) {
    switch (from.dtype) {
        EACH_DTYPE(LOAD_CASE)
    default: break;
    }
}

#define CONVERT_OF(type) PASTE(convert_, type, _, SIMD_ISA, )
extern const convert_loops CONVERT_OF(u8), CONVERT_OF(i16), CONVERT_OF(i32), CONVERT_OF(i64);

/* The loops for elements of its size turn a block, which is then converted. */
static void turn_and_convert(tile from, elem *to, int64_t to_row_stride) {
    static const convert_loops *const turners[] = {&CONVERT_OF(u8), &CONVERT_OF(i16), &CONVERT_OF(i32),
                                                   &CONVERT_OF(i64)};
    enum { BLOCK_ROW_BYTES = 512, BLOCK_ROWS = 32 };
    alignas(WIDEST_VECTOR) char block[BLOCK_ROWS * BLOCK_ROW_BYTES];
    const int64_t size = dtype_size(from.dtype), cols = BLOCK_ROW_BYTES / size;
    for (int64_t r = 0; r < from.rows; r += BLOCK_ROWS)
        for (int64_t c = 0; c < from.cols; c += cols) {
            tile part = tile_part(&from, r, BLOCK_ROWS, c, cols);
            part.dtype = dtype_as_bits(from.dtype);
            turners[__builtin_ctzll(size)]->load(&part, block, cols);
            load_rows((tile){block, from.dtype, part.rows, part.cols, cols, 1}, to + r * to_row_stride + c,
                      to_row_stride);
        }
}

/* Never asked to load floats into integers unless they are whole and in range. */
static void load(const tile *source, void *to, int64_t to_row_stride) {
    const tile from = to_row_stride == source->cols ? merge_rows(*source) : *source;
    const bool is_turned = from.row_stride == 1 && (from.col_stride > 1 || from.col_stride < -1) &&
                           min_i64(from.rows, from.cols) * dtype_size(from.dtype) >= 16;
    if (is_turned && from.dtype == ELEM_DTYPE)
        turn_tile(from, to, to_row_stride);
    else if (is_turned && from.cols >= LANES)
        turn_and_convert(from, to, to_row_stride);
    else
        load_rows(from, to, to_row_stride);
}

static void store(const tile *target, const void *from) {
    tile to = merge_rows(*target);
    switch (to.dtype) {
        EACH_DTYPE(STORE_CASE)
    default: break;
    }
}

const convert_loops SIMD_TABLE(convert) = {load, store, repeat};
