/* Steps through a grid in row-major order, keeping an offset into each of several operands. */
#ifndef NEAP_KERNELS_CPU_WALK_H
#define NEAP_KERNELS_CPU_WALK_H

#include "kernels/grid.h"

typedef struct walker {
    int64_t index[NEAP_MAX_RANK];
    int64_t offsets[GRID_MAX_OPERANDS];
} walker;

static inline walker walk_from(const grid *g, int64_t cell) {
    walker w = {};
    for (int d = g->rank - 1; d >= 0 && cell > 0; d--) {
        w.index[d] = cell % g->axes[d].size;
        cell /= g->axes[d].size;
        for (int k = 0; k < g->operands; k++)
            w.offsets[k] += w.index[d] * g->axes[d].strides[k];
    }
    return w;
}

static inline void walk_on(const grid *g, walker *w) {
    for (int d = g->rank - 1; d >= 0; d--) {
        const grid_axis *axis = &g->axes[d];
        bool wraps = ++w->index[d] == axis->size;
        for (int k = 0; k < g->operands; k++)
            w->offsets[k] += wraps ? (1 - axis->size) * axis->strides[k] : axis->strides[k];
        if (!wraps)
            return;
        w->index[d] = 0;
    }
}

#endif
