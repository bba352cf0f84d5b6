/* Arithmetic on strided layouts. Dimensions count from 0 here, as everywhere behind neap.h. */
#ifndef NEAP_KERNELS_LAYOUT_H
#define NEAP_KERNELS_LAYOUT_H

#include "kernels/dtype.h"

enum { CACHE_LINE = 64 };

static inline int64_t min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t multiple) {
    return ceil_div(a, multiple) * multiple;
}

/* Even pieces, so that the last is not a scrap that costs more to set up than to do. */
static inline int64_t even_piece(int64_t size, int64_t largest) {
    return size <= largest ? size : ceil_div(size, ceil_div(size, largest));
}

/* The product of the sizes of dimensions first..end-1. */
static inline int64_t layout_span(const neap_layout *layout, int first, int end) {
    int64_t product = 1;
    for (int d = first; d < end; d++)
        product *= layout->shape[d];
    return product;
}

/* Derives `numel` and `contiguous` after a change of shape or strides. */
static inline void layout_refresh(neap_layout *layout) {
    int64_t numel = 1;
    bool contiguous = true;
    for (int d = layout->rank - 1; d >= 0; d--) {
        contiguous &= layout->shape[d] == 1 || layout->strides[d] == numel;
        numel *= layout->shape[d];
    }
    layout->numel = numel;
    layout->contiguous = contiguous || numel == 0;
}

static inline void layout_make_contiguous(neap_layout *layout) {
    int64_t numel = 1;
    for (int d = layout->rank - 1; d >= 0; d--) {
        layout->strides[d] = numel;
        numel *= layout->shape[d];
    }
    layout->numel = numel;
    layout->contiguous = true;
}

/* Of the elements, whatever lies between them. */
static inline int64_t layout_bytes(const neap_layout *layout) {
    return layout->numel * dtype_size(layout->dtype);
}

/* The address `offset` elements after the first. */
static inline char *layout_at(const neap_layout *layout, int64_t offset) {
    return (char *)layout->data + offset * dtype_size(layout->dtype);
}

/* The offset of the `index`th element in row-major order. */
static inline int64_t layout_offset(const neap_layout *layout, int64_t index) {
    if (layout->contiguous)
        return index;
    int64_t offset = 0;
    for (int d = layout->rank - 1; d >= 0; d--) {
        offset += index % layout->shape[d] * layout->strides[d];
        index /= layout->shape[d];
    }
    return offset;
}

/* Leaves `numel` and `contiguous` stale. */
static inline void layout_remove_dim(neap_layout *layout, int dim) {
    layout->rank--;
    for (int d = dim; d < layout->rank; d++) {
        layout->shape[d] = layout->shape[d + 1];
        layout->strides[d] = layout->strides[d + 1];
    }
}

/* Keeps `count` positions of `dim`, `step` apart. */
static inline neap_layout layout_sliced(const neap_layout *layout, int dim, int64_t first, int64_t count,
                                        int64_t step) {
    neap_layout part = *layout;
    if (count > 0 && layout->numel > 0)
        part.data = layout_at(layout, first * layout->strides[dim]);
    part.shape[dim] = count;
    if (count > 1)
        part.strides[dim] *= step;
    layout_refresh(&part);
    return part;
}

static inline neap_layout layout_transposed(const neap_layout *layout, int first, int second) {
    neap_layout swapped = *layout;
    swapped.shape[first] = layout->shape[second];
    swapped.shape[second] = layout->shape[first];
    swapped.strides[first] = layout->strides[second];
    swapped.strides[second] = layout->strides[first];
    layout_refresh(&swapped);
    return swapped;
}

/* The stride along dimension `dim` of a result of rank `rank`, to which `layout` broadcasts. */
static inline int64_t layout_broadcast_stride(const neap_layout *layout, int rank, int dim) {
    int own = dim - (rank - layout->rank);
    return own < 0 || layout->shape[own] == 1 ? 0 : layout->strides[own];
}

/* A dimension seen as the middle one of three. A scalar counts as one element along its "dimension". */
typedef struct dim_split {
    int64_t outer, size, inner;
} dim_split;

static inline dim_split layout_split(const neap_layout *layout, int dim) {
    if (layout->rank == 0)
        return (dim_split){1, 1, 1};
    return (dim_split){layout_span(layout, 0, dim), layout->shape[dim],
                       layout_span(layout, dim + 1, layout->rank)};
}

#endif
