/* A convolution backwards. The positions of its input that are `phase` past a multiple of the stride are all
 * reached by the same taps, so their gradient is a convolution of the output's, with those taps alone. */
#ifndef NEAP_KERNELS_NVRTC_PHASE_H
#define NEAP_KERNELS_NVRTC_PHASE_H

#include "kernels/window.h"

/* Tap first_tap + t * spacing links the phase's position p with output start + p - t * retreat. */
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
