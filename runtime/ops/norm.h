/* What the normalization layers share. */
#ifndef NEAP_OPS_NORM_H
#define NEAP_OPS_NORM_H

#include "runtime/ops/rules.h"

/* Checks the input, eps, and that each other input, under its parameter's name, is a vector as long as `dim`.
 */
neap_status check_norm(const op_call *call, const op_param *params, int dim);

/* The statistics over some dimensions, in plain ops. */
typedef struct normalization {
    unsigned dims;
    neap_tensor *mean; /* NULL unless it centers */
    neap_tensor *variance, *scale, *normal;
} normalization;

normalization normalized(builder *b, neap_tensor *x, unsigned dims, bool centers, double eps);
/* The input's gradient, from that of `normal`. */
neap_tensor *normalization_gradient(builder *b, const normalization *terms, neap_tensor *grad);

/* A gradient kernel's results: those of the input, the weight and the bias, which lie along `dim`. */
void plan_norm_gradients(const op_call *call, int dim, op_plan *plan);

#endif
