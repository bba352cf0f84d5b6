/* Views of part of a tensor, and the op that puts such a part back among zeros. */
#include "runtime/ops/rules.h"

#define DIM_PARAM PARAM("dim", DIM, along.dim, REQUIRED)

/* Gives the offset of the first element and how many there are. */
static neap_status resolve_slice(const neap_layout *input, const along_attrs *slice, int64_t *first,
                                 int64_t *count) {
    TRY(require_rank(input, 1));
    if (slice->step < 1)
        return invalid("the step must be positive, got %" PRId64, slice->step);
    const int64_t size = input->shape[slice->dim];
    int64_t last = -1;
    *first = size;
    if (slice->first != size + 1)
        TRY(position_resolve(slice->first, size, "first position", input, first));
    if (*first != 0 || slice->last != (size == 0 && slice->last == -1 ? -1 : 0))
        TRY(position_resolve(slice->last, size, "last position", input, &last));
    if (last < *first - 1)
        return invalid("positions %" PRId64 " to %" PRId64 " run backwards in shape %s", slice->first,
                       slice->last, shape_text(input).text);
    *count = last < *first ? 0 : (last - *first) / slice->step + 1;
    return NEAP_OK;
}

static neap_status slice_infer(const op_call *call, op_plan *plan) {
    const along_attrs *slice = &call->attrs->along;
    int64_t first, count;
    TRY(resolve_slice(input_layout(call, 0), slice, &first, &count));
    plan->outputs[0] = layout_sliced(input_layout(call, 0), slice->dim, first, count, slice->step);
    return NEAP_OK;
}

/* Puts a part where the call took it from. */
static neap_tensor *unsliced(builder *b, const grad_call *call, neap_tensor *part, int64_t step) {
    const int dim = call->attrs->along.dim;
    const int64_t size = call->inputs[0].layout.shape[dim], position = call->attrs->along.first;
    op_attrs attrs = {
        .along = {dim, .first = position > 0 ? position - 1 : position + size, .step = step, .count = size}};
    return unary_with(b, &unslice_op, part, attrs);
}

static neap_tensor *slice_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return unsliced(b, call, call->grad, call->attrs->along.step);
}

const neap_op slice_op = {.name = "slice",
                          .params = PARAMS(TENSOR_PARAM("t"), DIM_PARAM,
                                           PARAM("first", INTEGER, along.first, DEFAULT_INTEGER(1)),
                                           PARAM("last", INTEGER, along.last, DEFAULT_INTEGER(-1)),
                                           PARAM("step", INTEGER, along.step, DEFAULT_INTEGER(1))),
                          .infer = slice_infer,
                          .backward = slice_backward,
                          .effect = NEAP_VIEW,
                          .selects_part = true};

static neap_status select_infer(const op_call *call, op_plan *plan) {
    const neap_layout *input = input_layout(call, 0);
    const int dim = call->attrs->along.dim;
    int64_t offset;
    TRY(require_rank(input, 1));
    TRY(position_resolve(call->attrs->along.first, input->shape[dim], "index", input, &offset));
    plan->outputs[0] = layout_sliced(input, dim, offset, 1, 1);
    layout_remove_dim(&plan->outputs[0], dim);
    return NEAP_OK;
}

static neap_tensor *select_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return unsliced(b, call, unsqueezed(b, call->grad, call->attrs->along.dim), 1);
}

const neap_op select_op = {
    .name = "select",
    .params = PARAMS(TENSOR_PARAM("t"), DIM_PARAM, PARAM("index", INTEGER, along.first, REQUIRED)),
    .infer = select_infer,
    .backward = select_backward,
    .effect = NEAP_VIEW,
    .selects_part = true};

static neap_status unslice_infer(const op_call *call, op_plan *plan) {
    const neap_layout *part = input_layout(call, 0);
    const along_attrs *place = &call->attrs->along;
    TRY(require_rank(part, 1));
    const int64_t length = part->shape[place->dim];
    if (place->step < 1 || place->first < 0 ||
        (length > 0 && place->first + (__int128)(length - 1) * place->step >= place->count))
        return invalid("shape %s does not fit in %" PRId64 " positions at offset %" PRId64
                       " and step %" PRId64,
                       shape_text(part).text, place->count, place->first, place->step);
    plan->outputs[0] = *part;
    plan->outputs[0].shape[place->dim] = place->count;
    return NEAP_OK;
}

static neap_tensor *unslice_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    op_attrs slice = *call->attrs;
    const int64_t length = call->inputs[0].layout.shape[slice.along.dim];
    if (length == 0)
        return nullptr;
    slice.along.last = ++slice.along.first + (length - 1) * slice.along.step;
    return unary_with(b, &slice_op, call->grad, slice);
}

const neap_op unslice_op = {.name = "unslice",
                            .params = PARAMS(TENSOR_PARAM("t"), DIM_PARAM,
                                             PARAM("offset", INTEGER, along.first, REQUIRED),
                                             PARAM("step", INTEGER, along.step, REQUIRED),
                                             PARAM("size", INTEGER, along.count, REQUIRED)),
                            .infer = unslice_infer,
                            .kernel = KERNEL_UNSLICE,
                            .backward = unslice_backward,
                            .group = GROUP_INTERNAL};
