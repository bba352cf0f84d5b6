/* The statistics that the norms share. */
#pragma once

#include "kernels/nvrtc/floats.cuh"

/* The sum of some terms, and the sum of each times its element's deviation from the mean. */
struct sum_pair {
    number plain, weighted;
};

INLINE sum_pair operator+(sum_pair x, sum_pair y) {
    return {x.plain + y.plain, x.weighted + y.weighted};
}

/* The deviations from a first estimate of the mean give the variance without cancellation, and their own mean
 * corrects that estimate. */
struct moments {
    number mean, correction, scale;

    INLINE number variance_of(sum_pair deviations, number share) {
        const number drift = deviations.plain * share, variance = deviations.weighted * share - drift * drift;
        return variance < 0 ? 0 : variance;
    }

    INLINE number scale_for(number variance, double eps) {
        return 1 / sqrt(variance + (number)eps);
    }

    INLINE moments from(number mean, sum_pair deviations, number share, double eps) {
        return {mean, deviations.plain * share, scale_for(variance_of(deviations, share), eps)};
    }

    __forceinline__ number normal(number x) const {
        return (x - mean - correction) * scale;
    }

    /* The gradient of x, from that of its normal. `means` are those of the latter, and of it times the
     * normal. */
    __forceinline__ number gradient(number x, number grad, sum_pair means) const {
        return fma(-normal(x), means.weighted, grad - means.plain) * scale;
    }
};

static_assert(sizeof(moments) == NORM_MOMENTS * sizeof(number), "the host lends that much");
