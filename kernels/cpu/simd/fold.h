/* Folding a row to one value, for the reductions and for the loops that normalize rows. */
#ifndef NEAP_KERNELS_CPU_SIMD_FOLD_H
#define NEAP_KERNELS_CPU_SIMD_FOLD_H

#include "kernels/cpu/simd/vec_math.h"

INLINE vec fold_identity(fold_kind kind) {
    switch (kind) {
    case FOLD_SUM: return v_splat(0);
    case FOLD_PROD: return v_splat(1);
    case FOLD_MIN: return v_splat(ELEM_HIGHEST);
    default: return v_splat(ELEM_LOWEST);
    }
}

INLINE vec fold_pair(fold_kind kind, vec so_far, vec x) {
    switch (kind) {
    case FOLD_SUM: return so_far + x;
    case FOLD_PROD: return so_far * x;
    /* All ones is a NaN, and setting it is cheaper than choosing one. */
    case FOLD_MIN: return (vec)((mask)v_lesser(x, so_far) | v_isnan(x));
    default: return (vec)((mask)v_greater(x, so_far) | v_isnan(x));
    }
}

/* Folds the last few elements into `all`, and then its lanes together. The result is in every lane. */
INLINE vec fold_rest(fold_kind kind, vec all, const elem *x, int64_t count) {
    FOR_VECTORS(count, all = fold_pair(kind, all, v_load_padded(x + at, some, fold_identity(kind))));
    FOR_UNROLLED (int distance = LANES / 2; distance > 0; distance /= 2)
        all = fold_pair(kind, all, v_exchange(all, distance));
    return all;
}

/* Four chains hide the latency of the operation. */
INLINE vec fold_row(fold_kind kind, const elem *x, int64_t count) {
    const vec identity = fold_identity(kind);
    vec all = identity;
    int64_t done = 0;
    if (count >= 4 * LANES) {
        vec chains[4] = {identity, identity, identity, identity};
        for (; done + 4 * LANES <= count; done += 4 * LANES)
            FOR_UNROLLED (int k = 0; k < 4; k++)
                chains[k] = fold_pair(kind, chains[k], v_load(x + done + k * LANES));
        all = fold_pair(kind, fold_pair(kind, chains[0], chains[1]), fold_pair(kind, chains[2], chains[3]));
    }
    return fold_rest(kind, all, x + done, count - done);
}

#endif
