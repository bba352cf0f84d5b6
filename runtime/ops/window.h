/* What convolution and pooling share: their arguments, and images with or without a batch dimension. */
#ifndef NEAP_OPS_WINDOW_H
#define NEAP_OPS_WINDOW_H

#include "runtime/ops/rules.h"

/* The windows over `image`, from the call's options. `taps` is their height and width, or NULL for a pool. */
neap_status window_of(const op_call *call, const neap_layout *image, const int64_t *taps, window_attrs *out);

/* Sets the last two sizes of the first output to those of the windows' input, or of their output. */
void plan_image(const op_call *call, bool is_input, op_plan *plan);

/* x is {n, channels, h, w}, and `bias` may be NULL. */
neap_tensor *convolved(builder *b, neap_tensor *x, neap_tensor *weight, neap_tensor *bias,
                       window_attrs window);

#endif
