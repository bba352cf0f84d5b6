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

/* A convolution backwards. The positions of its input that are `phase` past a multiple of the stride are all
 * reached by the same taps, so their gradient is a convolution of the output's, with those taps alone. Tap
 * first_tap + t * spacing links the phase's position p with output start + p - t * retreat. */
typedef struct window_phase {
    int64_t positions, taps, first_tap, spacing, start, retreat;
} window_phase;

static inline window_phase window_phase_of(const window_axis *axis, int64_t phase) {
    int64_t common = axis->stride;
    for (int64_t rest = axis->dilation; rest > 0;) {
        const int64_t remainder = common % rest;
        common = rest;
        rest = remainder;
    }
    int64_t tap = 0, reach = phase + axis->padding;
    for (; tap < axis->taps && reach % axis->stride != 0; tap++)
        reach -= axis->dilation;
    const int64_t spacing = axis->stride / common;
    const window_phase found = {(axis->size - phase + axis->stride - 1) / axis->stride,
                                (axis->taps - tap + spacing - 1) / spacing,
                                tap,
                                spacing,
                                reach / axis->stride,
                                axis->dilation / common};
    return found;
}

#endif
