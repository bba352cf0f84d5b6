/* Parameters, checks and shape rules that several families of ops share. */
#include "runtime/ops/rules.h"

const op_param tensor_params[] = {TENSOR_PARAM("t"), {}};
const op_param unary_params[] = {OPERAND_PARAM("t"), {}};
const op_param binary_params[] = {OPERAND_PARAM("a"), OPERAND_PARAM("b"), {}};

static neap_dtype promote_known(neap_dtype a, neap_dtype b) {
    return a == NO_DTYPE || a == b ? b : dtype_promote(a, b);
}

/* A weaker operand has a say only if it is of a higher category, as a float is beside integers. */
static neap_dtype promote_weaker(neap_dtype strong, neap_dtype weaker) {
    if (strong == NO_DTYPE || weaker == NO_DTYPE)
        return strong == NO_DTYPE ? weaker : strong;
    return dtype_category(weaker) > dtype_category(strong) ? weaker : strong;
}

neap_dtype promote_inputs(const op_call *call, int first) {
    neap_dtype tensors = NO_DTYPE, scalars = NO_DTYPE, numbers = NO_DTYPE;
    bool has_real = false;
    for (int i = first; i < call->input_count; i++) {
        const neap_tensor *input = call->inputs[i];
        if (!input)
            continue;
        const neap_dtype dtype = input->layout.dtype;
        if (input->layout.rank > 0) {
            tensors = promote_known(tensors, dtype);
        } else if (!input->weak) {
            scalars = promote_known(scalars, dtype);
        } else if (dtype == NEAP_FLOAT64) {
            has_real = true;
            numbers =
                promote_known(numbers, number_is_whole(tensor_first(input)) ? NEAP_INT64 : NEAP_FLOAT32);
        } else {
            numbers = promote_known(numbers, dtype);
        }
    }
    const neap_dtype dtype = promote_weaker(tensors, scalars);
    /* With no tensor to follow, numbers are float32, as they are in neap.tensor. */
    return dtype == NO_DTYPE && has_real ? NEAP_FLOAT32 : promote_weaker(dtype, numbers);
}

static neap_status refuse_broadcast(const op_call *call) {
    neap_fail(NEAP_INVALID, "shapes %s", shape_text(input_layout(call, 0)).text);
    for (int i = 1; i < call->input_count; i++)
        neap_fail(NEAP_INVALID, "%s%s %s", neap_last_error_detail(), i + 1 < call->input_count ? "," : " and",
                  shape_text(input_layout(call, i)).text);
    return invalid("%s do not broadcast", neap_last_error_detail());
}

neap_status infer_elementwise(const op_call *call, neap_dtype dtype, op_plan *plan) {
    neap_layout *out = &plan->outputs[0];
    out->dtype = plan->operand_dtype = dtype;
    shape_assign(out, input_layout(call, 0)->shape, input_layout(call, 0)->rank);
    for (int i = 0; i < call->input_count; i++) {
        const neap_tensor *input = call->inputs[i];
        if (input->weak && !dtype_is_float(dtype))
            TRY(number_check_fits(tensor_first(input), dtype));
        if (i > 0 && !shape_broadcast(out, input->layout.shape, input->layout.rank))
            return refuse_broadcast(call);
    }
    return NEAP_OK;
}

/* Two tensors of one dtype and shape have nothing to promote or broadcast. */
static bool infer_alike(const op_call *call, op_plan *plan) {
    const neap_tensor *first = call->inputs[0], *last = call->inputs[call->input_count - 1];
    if (call->input_count > 2 || first->weak || last->weak || first->layout.dtype != last->layout.dtype ||
        !same_shape(&first->layout, &last->layout))
        return false;
    plan->outputs[0].dtype = plan->operand_dtype = first->layout.dtype;
    shape_assign(&plan->outputs[0], first->layout.shape, first->layout.rank);
    return true;
}

neap_status infer_promoted(const op_call *call, op_plan *plan) {
    if (infer_alike(call, plan))
        return NEAP_OK;
    return infer_elementwise(call, promote_inputs(call, 0), plan);
}

neap_status infer_numeric(const op_call *call, op_plan *plan) {
    TRY(infer_promoted(call, plan));
    return plan->operand_dtype == NEAP_BOOL
               ? invalid("is not defined for bool (cast it, or use a logical op)")
               : NEAP_OK;
}

neap_status infer_float(const op_call *call, op_plan *plan) {
    const neap_dtype dtype = promote_inputs(call, 0);
    return infer_elementwise(call, dtype_is_float(dtype) ? dtype : NEAP_FLOAT32, plan);
}

neap_status infer_predicate(const op_call *call, op_plan *plan) {
    TRY(infer_promoted(call, plan));
    plan->outputs[0].dtype = NEAP_BOOL;
    return NEAP_OK;
}

neap_status infer_like_input(const op_call *call, op_plan *plan) {
    plan->outputs[0] = *input_layout(call, 0);
    return NEAP_OK;
}

void plan_made(const op_call *call, neap_dtype fallback, op_plan *plan) {
    const make_attrs *make = &call->attrs->make;
    shape_assign(&plan->outputs[0], make->shape.values, make->shape.count);
    plan->outputs[0].dtype = make->dtype == NO_DTYPE ? fallback : make->dtype;
    plan->device = make->device == NO_DEVICE ? NEAP_CPU : make->device;
}

neap_status require_float(const neap_layout *layout, const char *what) {
    if (dtype_is_float(layout->dtype))
        return NEAP_OK;
    return invalid("%s must have a float dtype, got %s", what, neap_dtype_name(layout->dtype));
}

neap_status require_same_dtype(const neap_layout *a, const neap_layout *b) {
    if (a->dtype == b->dtype)
        return NEAP_OK;
    return invalid("dtypes %s and %s differ (cast one of them)", neap_dtype_name(a->dtype),
                   neap_dtype_name(b->dtype));
}

neap_status require_rank(const neap_layout *layout, int least) {
    if (layout->rank >= least)
        return NEAP_OK;
    return invalid("needs at least %d dimension%s, got shape %s", least, least > 1 ? "s" : "",
                   shape_text(layout).text);
}

neap_tensor *pass_gradient([[maybe_unused]] builder *b, grad_call *call, [[maybe_unused]] int input) {
    return call->grad;
}

neap_status check_bias(const neap_layout *weight, const neap_tensor *bias) {
    if (!bias)
        return NEAP_OK;
    TRY(require_same_dtype(weight, &bias->layout));
    if (bias->layout.rank == 1 && bias->layout.shape[0] == weight->shape[0])
        return NEAP_OK;
    return invalid("a weight of shape %s needs a bias of shape {%" PRId64 "}, got %s",
                   shape_text(weight).text, weight->shape[0], shape_text(&bias->layout).text);
}

neap_tensor *channel_sums(builder *b, neap_tensor *x) {
    return reduced(b, &sum_op, x, ALL_DIMS & ~2U, false);
}
