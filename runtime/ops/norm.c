/* Layer norm and RMS norm, which does not center its rows. */
#include "runtime/ops/norm.h"

neap_status check_norm(const op_call *call, const op_param *params, int dim) {
    const neap_layout *x = input_layout(call, 0);
    TRY(require_float(x, "the input"));
    if (!(call->attrs->norm.eps >= 0))
        return invalid("eps cannot be negative, got %g", call->attrs->norm.eps);
    for (int i = 1; i < call->input_count; i++) {
        const neap_layout *own = call->inputs[i] ? input_layout(call, i) : nullptr;
        if (own && !dtype_is_float(own->dtype))
            return invalid("the %s must have a float dtype, got %s", params[i].name,
                           neap_dtype_name(own->dtype));
        if (own && (own->rank != 1 || own->shape[0] != x->shape[dim]))
            return invalid("for an input of shape %s, the %s must have shape {%" PRId64 "}, got %s",
                           shape_text(x).text, params[i].name, x->shape[dim], shape_text(own).text);
    }
    return NEAP_OK;
}

normalization normalized(builder *b, neap_tensor *x, unsigned dims, bool centers, double eps) {
    normalization terms = {.dims = dims};
    x = widened(b, x);
    if (centers) {
        terms.mean = reduced(b, &mean_op, x, dims, true);
        x = minus(b, x, terms.mean);
    }
    terms.variance = reduced(b, &mean_op, times(b, x, x), dims, true);
    terms.scale = unary(b, &rsqrt_op, plus(b, terms.variance, number(b, eps)));
    terms.normal = times(b, x, terms.scale);
    return terms;
}

/* It loses its parts along the directions that normalizing removes. */
neap_tensor *normalization_gradient(builder *b, const normalization *terms, neap_tensor *grad) {
    neap_tensor *along = reduced(b, &mean_op, times(b, grad, terms->normal), terms->dims, true);
    if (terms->mean)
        grad = minus(b, grad, reduced(b, &mean_op, grad, terms->dims, true));
    return times(b, minus(b, grad, times(b, terms->normal, along)), terms->scale);
}

void plan_norm_gradients(const op_call *call, int dim, op_plan *plan) {
    const neap_layout *x = input_layout(call, 0);
    plan->outputs[0] = *x;
    plan->outputs[1] = plan->outputs[2] =
        (neap_layout){.dtype = dtype_widened(x->dtype), .rank = 1, .shape = {x->shape[dim]}};
}

static neap_status row_norm_infer(const op_call *call, op_plan *plan) {
    TRY(require_rank(input_layout(call, 0), 1));
    TRY(check_norm(call, call->op->params, input_layout(call, 0)->rank - 1));
    return infer_like_input(call, plan);
}

/* (x, weight, grad) */
static neap_status row_norm_grad_infer(const op_call *call, op_plan *plan) {
    plan_norm_gradients(call, input_layout(call, 0)->rank - 1, plan);
    return NEAP_OK;
}

static const neap_op layer_norm_grad_op = {.name = "layer_norm_grad",
                                           .infer = row_norm_grad_infer,
                                           .kernel = KERNEL_LAYER_NORM_GRAD,
                                           .extra_results = 2};
static const neap_op rms_norm_grad_op = {.name = "rms_norm_grad",
                                         .infer = row_norm_grad_infer,
                                         .kernel = KERNEL_RMS_NORM_GRAD,
                                         .extra_results = 2};

static neap_tensor *row_norm_backward(builder *b, grad_call *call, int input) {
    const bool centers = call->op == &layer_norm_op;
    neap_tensor *x = saved_input(call, 0), *weight = saved_input(call, 1);
    if (call->grads[input] || input == 2)
        return call->grads[input] ? call->grads[input] : call->grad;
    if (x->layout.numel == 0)
        return nullptr;
    if (is_differentiated_again(b)) {
        const normalization terms =
            normalized(b, x, 1U << (x->layout.rank - 1), centers, call->attrs->norm.eps);
        neap_tensor *grad = widened(b, call->grad);
        call->grads[0] = normalization_gradient(b, &terms, weight ? times(b, grad, weight) : grad);
        call->grads[1] = times(b, grad, terms.normal);
    } else {
        emit_several(b, centers ? &layer_norm_grad_op : &rms_norm_grad_op,
                     (neap_tensor *[]){x, weight, call->grad}, 3, call->attrs, call->grads);
    }
    return call->grads[input];
}

#define EPS_PARAM PARAM("eps", REAL, norm.eps, DEFAULT_REAL(1e-5))

const neap_op layer_norm_op = {.name = "layer_norm",
                               .params = PARAMS(TENSOR_PARAM("x"), OPTIONAL_TENSOR_PARAM("weight"),
                                                OPTIONAL_TENSOR_PARAM("bias"), EPS_PARAM),
                               .infer = row_norm_infer,
                               .kernel = KERNEL_LAYER_NORM,
                               .backward = row_norm_backward,
                               .saves = {SAVE_FIRST | SAVE_SECOND, SAVE_FIRST},
                               .group = GROUP_NN};
const neap_op rms_norm_op = {.name = "rms_norm",
                             .params = PARAMS(TENSOR_PARAM("x"), OPTIONAL_TENSOR_PARAM("weight"), EPS_PARAM),
                             .infer = row_norm_infer,
                             .kernel = KERNEL_RMS_NORM,
                             .backward = row_norm_backward,
                             .saves = {SAVE_FIRST | SAVE_SECOND, SAVE_FIRST},
                             .group = GROUP_NN};
