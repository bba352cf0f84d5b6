/* Views that rearrange a whole tensor. */
#include "runtime/ops/rules.h"

static const op_param shape_params[] = {TENSOR_PARAM("t"), PARAM("shape", SIZES, sizes, REQUIRED), {}};

static neap_tensor *reshape_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return reshaped(b, call->grad, &call->inputs[0].layout);
}

static neap_status transpose_infer(const op_call *call, op_plan *plan) {
    const neap_layout *input = input_layout(call, 0);
    plan->outputs[0] =
        input->rank ? layout_transposed(input, call->attrs->along.dim, call->attrs->along.other_dim) : *input;
    return NEAP_OK;
}

static neap_tensor *transpose_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return unary_with(b, &transpose_op, call->grad, *call->attrs);
}

const neap_op transpose_op = {.name = "transpose",
                              .params = PARAMS(TENSOR_PARAM("t"), PARAM("dim1", DIM, along.dim, REQUIRED),
                                               PARAM("dim2", DIM, along.other_dim, REQUIRED)),
                              .infer = transpose_infer,
                              .backward = transpose_backward,
                              .effect = NEAP_VIEW};

static neap_status permute_infer(const op_call *call, op_plan *plan) {
    const neap_layout *input = input_layout(call, 0);
    const size_list *order = &call->attrs->sizes;
    plan->outputs[0] = *input;
    unsigned seen = 0;
    for (int d = 0; d < order->count; d++) {
        int64_t from;
        TRY(position_resolve(order->values[d], input->rank, "dimension", input, &from));
        seen |= 1U << from;
        plan->outputs[0].shape[d] = input->shape[from];
        plan->outputs[0].strides[d] = input->strides[from];
    }
    if (order->count != input->rank || seen != (1U << input->rank) - 1)
        return invalid("%s must name each dimension of shape %s once",
                       sizes_text(order->values, order->count).text, shape_text(input).text);
    return NEAP_OK;
}

static neap_tensor *permute_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    const size_list *order = &call->attrs->sizes;
    size_list inverse = {.count = order->count};
    for (int d = 0; d < order->count; d++)
        inverse.values[order->values[d] > 0 ? order->values[d] - 1 : order->values[d] + order->count] = d + 1;
    return unary_with(b, &permute_op, call->grad, (op_attrs){.sizes = inverse});
}

const neap_op permute_op = {.name = "permute",
                            .params = PARAMS(TENSOR_PARAM("t"), PARAM("dims", SIZES, sizes, REQUIRED)),
                            .infer = permute_infer,
                            .backward = permute_backward,
                            .effect = NEAP_VIEW};

static neap_status squeeze_infer(const op_call *call, op_plan *plan) {
    neap_layout *out = &plan->outputs[0];
    *out = *input_layout(call, 0);
    for (int d = out->rank - 1; d >= 0; d--)
        if (out->shape[d] == 1 && (call->attrs->reduce.dims >> d & 1))
            layout_remove_dim(out, d);
    return NEAP_OK;
}

const neap_op squeeze_op = {.name = "squeeze",
                            .params = PARAMS(TENSOR_PARAM("t"), PARAM("dims", DIMS, reduce.dims, OPTIONAL)),
                            .infer = squeeze_infer,
                            .backward = reshape_backward,
                            .effect = NEAP_VIEW};

static neap_status unsqueeze_infer(const op_call *call, op_plan *plan) {
    plan->outputs[0] = *input_layout(call, 0);
    return shape_insert_dim(&plan->outputs[0], call->attrs->along.dim, 1);
}

const neap_op unsqueeze_op = {.name = "unsqueeze",
                              .params = PARAMS(TENSOR_PARAM("t"), PARAM("dim", NEW_DIM, along.dim, REQUIRED)),
                              .infer = unsqueeze_infer,
                              .backward = reshape_backward,
                              .effect = NEAP_VIEW};

/* A size of -1 keeps the input's. */
static neap_status expand_infer(const op_call *call, op_plan *plan) {
    const neap_layout *input = input_layout(call, 0);
    const size_list *sizes = &call->attrs->sizes;
    neap_layout *out = &plan->outputs[0];
    *out = *input;
    shape_assign(out, sizes->values, sizes->count);
    for (int d = 0; d < out->rank; d++) {
        const int own = d - (out->rank - input->rank);
        if (out->shape[d] == -1 && own >= 0)
            out->shape[d] = input->shape[own];
        out->strides[d] = layout_broadcast_stride(input, out->rank, d);
    }
    if (!shape_broadcasts_to(input, out))
        return invalid("shape %s does not broadcast to %s", shape_text(input).text, shape_text(out).text);
    return NEAP_OK;
}

const neap_op expand_op = {.name = "expand",
                           .params = shape_params,
                           .infer = expand_infer,
                           .backward = pass_gradient,
                           .effect = NEAP_VIEW};

static neap_status resolve_shape(const neap_layout *input, const size_list *sizes, neap_layout *out) {
    *out = *input;
    shape_assign(out, sizes->values, sizes->count);
    int unknown = 0;
    while (unknown < out->rank && out->shape[unknown] != -1)
        unknown++;
    if (unknown < out->rank)
        out->shape[unknown] = 1;
    bool fits = !shape_check(out->shape, out->rank);
    if (fits && unknown < out->rank) {
        const int64_t known = layout_span(out, 0, out->rank);
        fits = known > 0;
        out->shape[unknown] = fits ? input->numel / known : 0;
    }
    if (!fits || layout_span(out, 0, out->rank) != input->numel)
        return invalid("shape %s, of %" PRId64
                       " elements, cannot become %s (one size may be -1, if the others decide it)",
                       shape_text(input).text, input->numel, sizes_text(sizes->values, sizes->count).text);
    layout_make_contiguous(out);
    return NEAP_OK;
}

/* Finds strides for the new shape, if there are any. From the innermost out, each new dimension must lie
 * within a run of old ones that have no gaps between them. */
static bool find_strides(const neap_layout *input, neap_layout *out) {
    if (input->contiguous)
        return true;
    int64_t run = 1, stride = 1;
    for (int d = out->rank - 1, old = input->rank - 1; d >= 0; d--) {
        for (; run % out->shape[d] != 0; old--) {
            if (run == 1)
                stride = input->strides[old];
            else if (input->shape[old] != 1 && input->strides[old] != run * stride)
                return false;
            run *= input->shape[old];
        }
        out->strides[d] = stride;
        stride *= out->shape[d];
        run /= out->shape[d];
    }
    return true;
}

static neap_status view_infer(const op_call *call, op_plan *plan) {
    TRY(resolve_shape(input_layout(call, 0), &call->attrs->sizes, &plan->outputs[0]));
    if (!find_strides(input_layout(call, 0), &plan->outputs[0]))
        return invalid("the strides do not allow shape %s without a copy",
                       shape_text(&plan->outputs[0]).text);
    return NEAP_OK;
}

const neap_op view_op = {.name = "view",
                         .params = shape_params,
                         .infer = view_infer,
                         .backward = reshape_backward,
                         .effect = NEAP_VIEW,
                         .group = GROUP_INTERNAL};

static neap_tensor *reshape_compose(builder *b, const op_call *call) {
    neap_tensor *input = call->inputs[0];
    neap_layout out;
    if (!input->layout.contiguous &&
        builder_check(b, resolve_shape(&input->layout, &call->attrs->sizes, &out)) &&
        !find_strides(&input->layout, &out))
        input = unary(b, &clone_op, input);
    return unary_with(b, &view_op, input, *call->attrs);
}

const neap_op reshape_op = {
    .name = "reshape", .params = shape_params, .compose = reshape_compose, .effect = NEAP_VIEW};

static neap_tensor *flatten_compose(builder *b, const op_call *call) {
    const neap_layout *input = input_layout(call, 0);
    const int first = call->attrs->along.dim, last = call->attrs->along.other_dim;
    if (first > last && input->rank > 0)
        return builder_fail(b, "dimension %d comes after %d in shape %s", first + 1, last + 1,
                            shape_text(input).text);
    size_list sizes = sizes_of(input);
    sizes.count = first + 1;
    sizes.values[first] = input->rank > 0 ? layout_span(input, first, last + 1) : 1;
    for (int d = last + 1; d < input->rank; d++)
        sizes.values[sizes.count++] = input->shape[d];
    return unary_with(b, &reshape_op, call->inputs[0], (op_attrs){.sizes = sizes});
}

const neap_op flatten_op = {.name = "flatten",
                            .params =
                                PARAMS(TENSOR_PARAM("t"), PARAM("first", DIM, along.dim, DEFAULT_INTEGER(1)),
                                       PARAM("last", DIM, along.other_dim, DEFAULT_INTEGER(-1))),
                            .compose = flatten_compose,
                            .effect = NEAP_VIEW};
