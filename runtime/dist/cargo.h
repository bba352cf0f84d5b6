/* The tensors of one collective call: checked, described, and put in the order in which they travel. */
#ifndef NEAP_DIST_CARGO_H
#define NEAP_DIST_CARGO_H

#include "runtime/core/tensor.h"
#include "runtime/dist/agreement.h"

typedef enum errand { ERRAND_SUM, ERRAND_MEAN, ERRAND_BROADCAST } errand;

typedef struct piece {
    neap_tensor *tensor;
    neap_tensor *copy; /* travels in place of a tensor that may overlap another; else NULL */
    int index;         /* among the caller's */
    int original;      /* the index of the first with the very same elements, which alone travels */
} piece;

typedef struct cargo {
    errand errand;
    int root;
    const neap_named_tensor *tensors;
    int count;
    piece *pieces; /* one for each tensor */
} cargo;

/* Whether the tensors may be written, once what was recorded has run. */
neap_status cargo_check(neap_context *context, const cargo *load);
/* Makes the pieces, in the caller's order. Release them even if this fails. */
neap_status cargo_pack(neap_context *context, neap_team *team, cargo *load);
proposal cargo_proposal(const cargo *load);
void cargo_release(cargo *load);

#endif
