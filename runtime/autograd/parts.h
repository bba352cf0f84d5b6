/* Adds the gradient of a part of a tensor to that of the whole, in place. */
#ifndef NEAP_AUTOGRAD_PARTS_H
#define NEAP_AUTOGRAD_PARTS_H

#include "runtime/autograd/tape.h"

/* `node` selected the part, and nothing else can reach `sum`. A failure changes nothing. */
neap_status add_to_part(neap_context *context, const tape_node *node, neap_tensor *sum, neap_tensor *grad);

#endif
