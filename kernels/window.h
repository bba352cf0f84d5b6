/* The windows of convolution and pooling, for all devices. */
#ifndef NEAP_KERNELS_WINDOW_H
#define NEAP_KERNELS_WINDOW_H

#include "neap.h"

/* Tap t of output o reads position o * stride - padding + t * dilation, if that is in 0..size-1. */
typedef struct window_axis {
    int64_t size, outputs, taps, stride, padding, dilation;
} window_axis;

typedef struct window_attrs {
    window_axis y, x;
    int64_t groups;
} window_attrs;

/* The positions from the first tap of one output to the last tap of the last of that many. */
static inline int64_t window_span(const window_axis *axis, int64_t outputs) {
    return (outputs - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

/* Taps first..end-1 of an output are inside the input; tap 0 would be at `start`. */
typedef struct tap_range {
    int64_t start, first, end;
} tap_range;

static inline tap_range window_taps(const window_axis *axis, int64_t output) {
    const int64_t start = output * axis->stride - axis->padding, step = axis->dilation;
    const tap_range range = {
        start, start < 0 ? (step - 1 - start) / step : 0,
        start + window_span(axis, 1) > axis->size ? (axis->size - start + step - 1) / step : axis->taps};
    return range;
}

#endif
