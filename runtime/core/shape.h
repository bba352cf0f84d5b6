/* The rules of shapes and positions. */
#ifndef NEAP_CORE_SHAPE_H
#define NEAP_CORE_SHAPE_H

#include "kernels/layout.h"
#include "runtime/core/error.h"

/* The most elements in a tensor, sizes of 0 aside. It leaves room to count bytes and work without overflow.
 */
constexpr int64_t MAX_ELEMENTS = (int64_t)1 << 52;

/* Refuses negative sizes and too many elements. */
neap_status shape_check(const int64_t *shape, int rank);

static inline bool same_shape(const neap_layout *a, const neap_layout *b) {
    bool same = a->rank == b->rank;
    for (int d = 0; same && d < a->rank; d++)
        same = a->shape[d] == b->shape[d];
    return same;
}

static inline bool same_elements(const neap_layout *a, const neap_layout *b) {
    bool same = a->data == b->data && a->dtype == b->dtype && same_shape(a, b);
    for (int d = 0; same && d < a->rank; d++)
        same = a->strides[d] == b->strides[d] || a->shape[d] == 1;
    return same;
}

static inline void shape_assign(neap_layout *to, const int64_t *shape, int rank) {
    to->rank = rank;
    for (int d = 0; d < rank; d++)
        to->shape[d] = shape[d];
}

/* Widens the shape of `into` so that the first `rank` sizes of `shape` broadcast to it. */
bool shape_broadcast(neap_layout *into, const int64_t *shape, int rank);
bool shape_broadcasts_to(const neap_layout *from, const neap_layout *to);

/* Moves strides along with sizes. */
neap_status shape_insert_dim(neap_layout *layout, int dim, int64_t size);

/* Turns a user's position among `count`, which may count from the end, into an offset from 0. `what` names
 * it in the message, and `within` is the tensor that it refers to. */
neap_status position_resolve(int64_t position, int64_t count, const char *what, const neap_layout *within,
                             int64_t *offset);

#endif
