/* Normalization layers. */
#include "runtime/ops/rules.h"

static neap_status layer_norm_infer(const op_call *call, op_plan *plan) {
    const neap_layout *x = input_layout(call, 0);
    TRY(require_float(x, "the input"));
    TRY(require_rank(x, 1));
    if (!(call->attrs->eps >= 0))
        return invalid("eps cannot be negative, got %g", call->attrs->eps);
    for (int i = 1; i <= 2; i++) {
        if (!call->inputs[i])
            continue;
        const neap_layout *affine = input_layout(call, i);
        const char *what = i == 1 ? "the weight" : "the bias";
        TRY(require_float(affine, what));
        if (affine->rank != 1 || affine->shape[0] != x->shape[x->rank - 1])
            return invalid("for an input of shape %s, %s must have shape {%" PRId64 "}, got %s",
                           shape_text(x).text, what, x->shape[x->rank - 1], shape_text(affine).text);
    }
    return infer_like_input(call, plan);
}

static neap_tensor *row_means(builder *b, const grad_call *call, neap_tensor *x) {
    return reduced(b, &mean_op, x, 1U << (call->inputs[0].layout.rank - 1), true);
}

/* The input's gradient is that of the normalized row, less its parts along the two directions that
 * normalizing removes, and divided by the row's spread. */
static neap_tensor *layer_norm_backward(builder *b, grad_call *call, int input) {
    if (input == 2)
        return call->grad;
    neap_tensor *x = widened(b, saved_input(call, 0));
    if (!call->shared)
        call->shared = emit(b, &layer_norm_op, (neap_tensor *[]){x, NULL, NULL}, 3, call->attrs);
    neap_tensor *normal = call->shared, *grad = widened(b, call->grad), *weight = saved_input(call, 1);
    if (input == 1)
        return times(b, grad, normal);
    if (weight)
        grad = times(b, grad, weight);
    neap_tensor *deviation = minus(b, x, row_means(b, call, x));
    neap_tensor *variance = row_means(b, call, times(b, deviation, deviation));
    neap_tensor *along_normal = times(b, normal, row_means(b, call, times(b, grad, normal)));
    neap_tensor *rest = minus(b, minus(b, grad, row_means(b, call, grad)), along_normal);
    return times(b, rest, unary(b, &rsqrt_op, plus(b, variance, number(b, call->attrs->eps))));
}

const neap_op layer_norm_op = {.name = "layer_norm",
                               .params = PARAMS(TENSOR_PARAM("x"),
                                                {.name = "weight", .kind = NEAP_PARAM_TENSOR, OPTIONAL},
                                                {.name = "bias", .kind = NEAP_PARAM_TENSOR, OPTIONAL},
                                                PARAM("eps", REAL, eps, DEFAULT_REAL(1e-5))),
                               .infer = layer_norm_infer,
                               .kernel = KERNEL_LAYER_NORM,
                               .backward = layer_norm_backward,
                               .saves = {SAVE_FIRST | SAVE_SECOND, SAVE_FIRST},
                               .group = GROUP_NN};
