/* Bands: the rows of an image that one task of a convolution or a pool brings into the cache. */
#ifndef NEAP_KERNELS_CPU_BAND_H
#define NEAP_KERNELS_CPU_BAND_H

#include "kernels/cpu/cpu.h"

/* Rows and columns of some planes of one image of {n, channels, height, width}. */
typedef struct image_box {
    int64_t image, plane, planes, top, rows, left, cols;
} image_box;

/* Some rows of the output. Its window is over just the input that they read. */
typedef struct band {
    window_attrs window;
    image_box input, output;
} band;

/* Narrows an axis to `count` outputs, and returns where their input starts. */
static inline int64_t narrow_axis(window_axis *axis, int64_t first, int64_t count) {
    const int64_t start = first * axis->stride - axis->padding, top = min_i64(max_i64(start, 0), axis->size);
    axis->size = max_i64(min_i64(start + window_span(axis, count), axis->size) - top, 0);
    axis->padding = top - start;
    axis->outputs = count;
    return top;
}

/* The caller names the planes. */
static inline band band_of(const window_attrs *whole, int64_t image, int64_t row, int64_t rows) {
    band own = {.window = *whole};
    rows = min_i64(rows, whole->y.outputs - row);
    const int64_t top = narrow_axis(&own.window.y, row, rows);
    own.input = (image_box){image, 0, 0, top, own.window.y.size, 0, whole->x.size};
    own.output = (image_box){image, 0, 0, row, rows, 0, whole->x.outputs};
    return own;
}

/* Even bands of at most about that many pixels. */
static inline int64_t band_rows(const window_attrs *window, int64_t pixels) {
    return even_piece(window->y.outputs, max_i64(pixels / window->x.outputs, 1));
}

static inline neap_layout box_layout(void *data, neap_dtype dtype, const image_box *box, int64_t plane_stride,
                                     int64_t row_stride, int64_t col_stride) {
    neap_layout layout = {data,
                          dtype,
                          NEAP_CPU,
                          3,
                          false,
                          0,
                          {box->planes, box->rows, box->cols},
                          {plane_stride, row_stride, col_stride}};
    layout_refresh(&layout);
    return layout;
}

static inline neap_layout box_within(const neap_layout *images, const image_box *box) {
    const int64_t *strides = images->strides;
    const int64_t offset =
        box->image * strides[0] + box->plane * strides[1] + box->top * strides[2] + box->left * strides[3];
    return box_layout(layout_at(images, offset), images->dtype, box, strides[1], strides[2], strides[3]);
}

/* A box of whole rows of contiguous images, as a matrix with a row for each plane. Its data is NULL
 * otherwise. */
static inline tile box_as_matrix(const neap_layout *box) {
    const bool is_matrix = box->strides[2] == 1 && box->strides[1] == box->shape[2] && box->numel > 0;
    return (tile){is_matrix ? box->data : nullptr, box->dtype,      box->shape[0],
                  box->shape[1] * box->shape[2],   box->strides[0], 1};
}

/* These move a box to and from memory that has `width` elements for each pixel, one from each plane. The rest
 * are zeroed, because leftover bits might be subnormal, which is slow. */
static inline void load_pixels(const neap_layout *images, const image_box *box, void *to, int64_t width) {
    const neap_dtype dtype = dtype_widened(images->dtype);
    const neap_layout from = box_within(images, box),
                      pixels = box_layout(to, dtype, box, 1, box->cols * width, width);
    if (box->planes < width)
        memset(to, 0, box->rows * box->cols * width * dtype_size(dtype));
    const tile turned = tile_transposed(box_as_matrix(&from));
    if (turned.data)
        cpu_loops(dtype)->convert->load(&turned, to, width);
    else
        cpu_copy(&cpu_alone, &pixels, &from);
}

static inline void store_pixels(const neap_layout *images, const image_box *box, void *from, int64_t width) {
    const neap_layout to = box_within(images, box), pixels = box_layout(from, dtype_widened(images->dtype),
                                                                        box, 1, box->cols * width, width);
    const tile matrix = box_as_matrix(&to);
    if (matrix.data && to.dtype == pixels.dtype)
        cpu_loops(to.dtype)->convert->load(&(tile){from, to.dtype, matrix.rows, matrix.cols, 1, width},
                                           matrix.data, matrix.row_stride);
    else
        cpu_copy(&cpu_alone, &to, &pixels);
}

/* Runs an attached call, if there is one, on a box that spans whole rows. */
static inline void finish_box(const kernel_call *epilogue, const neap_layout *images, const image_box *box) {
    if (epilogue)
        cpu_fused_box(epilogue,
                      (matrix_box){box->image * images->shape[1] + box->plane, box->planes,
                                   box->top * box->cols, box->rows * box->cols},
                      nullptr);
}

#endif
