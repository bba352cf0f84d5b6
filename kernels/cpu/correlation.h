/* One pass of windows over images, which is a convolution or a part of its input's gradient. */
#ifndef NEAP_KERNELS_CPU_CORRELATION_H
#define NEAP_KERNELS_CPU_CORRELATION_H

#include "kernels/cpu/band.h"

typedef struct correlation {
    window_attrs window;
    neap_layout images, results; /* {n, channels, height, width} */
    neap_layout weights; /* {groups, results, channels, height, width}; results and channels are a group's */
    const neap_layout *bias;
    const kernel_call *epilogue;
} correlation;

/* These return the bytes of `room` that they need, and with no room do nothing else. The second is for groups
 * of one channel and one result. */
int64_t correlate_channels(const kernel_call *call, const correlation *pass, char *room);
int64_t correlate_planes(const kernel_call *call, const correlation *pass, char *room);

/* The same two ways, for KERNEL_CONV_WEIGHT_GRAD. */
neap_status differentiate_channel_weights(kernel_call *call);
neap_status differentiate_plane_weights(kernel_call *call);

#endif
