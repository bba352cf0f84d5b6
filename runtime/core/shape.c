/* The rules of shapes and positions. */
#include "runtime/core/shape.h"

#include <stdckdint.h>

neap_status shape_check(const int64_t *shape, int rank) {
    int64_t product = 1;
    for (int d = 0; d < rank; d++) {
        if (shape[d] < 0)
            return invalid("shape %s has a negative size", sizes_text(shape, rank).text);
        if (ckd_mul(&product, product, shape[d] ? shape[d] : 1) || product > MAX_ELEMENTS)
            return invalid("shape %s is too large: a tensor has at most 2^52 elements",
                           sizes_text(shape, rank).text);
    }
    return NEAP_OK;
}

bool shape_broadcast(neap_layout *into, const int64_t *shape, int rank) {
    const int missing = rank - into->rank;
    if (missing > 0) {
        for (int d = rank - 1; d >= 0; d--)
            into->shape[d] = d < missing ? 1 : into->shape[d - missing];
        into->rank = rank;
    }
    int64_t *sizes = into->shape + (into->rank - rank);
    for (int d = 0; d < rank; d++) {
        if (sizes[d] == 1)
            sizes[d] = shape[d];
        else if (shape[d] != 1 && shape[d] != sizes[d])
            return false;
    }
    return true;
}

bool shape_broadcasts_to(const neap_layout *from, const neap_layout *to) {
    neap_layout both = *to;
    return shape_broadcast(&both, from->shape, from->rank) && same_shape(&both, to);
}

neap_status shape_insert_dim(neap_layout *layout, int dim, int64_t size) {
    if (layout->rank == NEAP_MAX_RANK)
        return invalid("shape %s cannot take another dimension: a tensor has at most %d",
                       shape_text(layout).text, NEAP_MAX_RANK);
    for (int d = layout->rank++; d > dim; d--) {
        layout->shape[d] = layout->shape[d - 1];
        layout->strides[d] = layout->strides[d - 1];
    }
    layout->shape[dim] = size;
    layout->strides[dim] = 0;
    return NEAP_OK;
}

neap_status position_resolve(int64_t position, int64_t count, const char *what, const neap_layout *within,
                             int64_t *offset) {
    if (position == 0 || position > count || position < -count)
        return invalid("%s %" PRId64 " is outside 1..%" PRId64 " for shape %s%s", what, position, count,
                       shape_text(within).text, position == 0 ? " (positions start at 1)" : "");
    *offset = position > 0 ? position - 1 : position + count;
    return NEAP_OK;
}
