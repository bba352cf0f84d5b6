/* Parameters, checks and shape rules that several families of ops share. */
#ifndef NEAP_OPS_RULES_H
#define NEAP_OPS_RULES_H

#include "runtime/ops/builder.h"

// clang-format off
#define TENSOR_PARAM(label) {.name = (label), .kind = NEAP_PARAM_TENSOR}
#define OPTIONAL_TENSOR_PARAM(label) {.name = (label), .kind = NEAP_PARAM_TENSOR, .optional = true}
#define OPERAND_PARAM(label) {.name = (label), .kind = NEAP_PARAM_OPERAND}
#define INDEX_PARAM(label) {.name = (label), .kind = NEAP_PARAM_INDEX}
#define TENSORS_PARAM(label) {.name = (label), .kind = NEAP_PARAM_TENSORS}
#define PARAM(label, KIND, field, ...) {.name = (label), .kind = NEAP_PARAM_##KIND, .offset = ATTR(field), __VA_ARGS__}
#define REQUIRED .optional = false
#define OPTIONAL .optional = true
#define OPTION .named = true, .optional = true
#define MAKE_OPTIONS PARAM("dtype", DTYPE, make.dtype, OPTION), PARAM("device", DEVICE, make.device, OPTION)
// clang-format on

extern const op_param tensor_params[], unary_params[], binary_params[];

/* The dtype that a call's inputs from `first` on promote to. */
neap_dtype promote_inputs(const op_call *call, int first);

/* Elementwise rules. All broadcast and promote; they differ in the result's dtype. */
neap_status infer_promoted(const op_call *call, op_plan *plan);
neap_status infer_numeric(const op_call *call, op_plan *plan); /* refuses bool */
neap_status infer_float(const op_call *call, op_plan *plan);   /* integers give float32 */
neap_status infer_predicate(const op_call *call, op_plan *plan);
/* The part that they share, for operands of `dtype`. */
neap_status infer_elementwise(const op_call *call, neap_dtype dtype, op_plan *plan);

/* The shape and dtype of the first input. */
neap_status infer_like_input(const op_call *call, op_plan *plan);
/* The shape, dtype and device in `attrs->make`, with `fallback` for a dtype that was left out. */
void plan_made(const op_call *call, neap_dtype fallback, op_plan *plan);

neap_status require_float(const neap_layout *layout, const char *what);
neap_status require_same_dtype(const neap_layout *a, const neap_layout *b);
neap_status require_rank(const neap_layout *layout, int least);

/* A bias, which may be NULL, has an element for each row of the weight. */
neap_status check_bias(const neap_layout *weight, const neap_tensor *bias);

/* The sums over every dimension but the second. */
neap_tensor *channel_sums(builder *b, neap_tensor *x);
/* The gradient of a softmax's input, from its result. */
neap_tensor *softmax_gradient(builder *b, neap_tensor *result, neap_tensor *grad, int dim);

/* For an op whose gradient is the output's own. */
neap_tensor *pass_gradient(builder *b, grad_call *call, int input);

/* A fused gradient kernel has no rule of its own, so under an enclosing tape a rule uses plain ops instead.
 */
static inline bool is_differentiated_again(const builder *b) {
    return b->context->tape != nullptr;
}

static inline neap_tensor *saved_input(const grad_call *call, int input) {
    return call->inputs[input].tensor;
}

static inline neap_tensor *saved_output(const grad_call *call) {
    return call->outputs[0].tensor;
}

#endif
