/* Roll: a circular shift along any dimensions. */
#include "runtime/ops/rules.h"

/* A roll is a permutation, so its gradient is the opposite roll. */
static neap_tensor *shift_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    const neap_layout *layout = &call->inputs[0].layout;
    op_attrs back = *call->attrs;
    for (int d = 0; d < layout->rank; d++)
        back.offsets[d] = back.offsets[d] ? layout->shape[d] - back.offsets[d] : 0;
    return unary_with(b, call->op, call->grad, back);
}

static const neap_op shift_op = {
    .name = "roll", .infer = infer_like_input, .kernel = KERNEL_ROLL, .backward = shift_backward};

/* Each shift is reduced before it is added, so that no sum overflows. */
static neap_tensor *rolled(builder *b, neap_tensor *x, const integer_list *shifts, const int64_t *dims) {
    op_attrs attrs = no_attrs;
    for (int64_t i = 0, dim; x && i < shifts->count; i++) {
        if (!builder_check(b, position_resolve(dims[i], x->layout.rank, "dimension", &x->layout, &dim)))
            return nullptr;
        const int64_t size = max_i64(x->layout.shape[dim], 1);
        attrs.offsets[dim] = (attrs.offsets[dim] + shifts->values[i] % size + size) % size;
    }
    return unary_with(b, &shift_op, x, attrs);
}

static neap_tensor *roll_compose(builder *b, const op_call *call) {
    const roll_attrs *roll = &call->attrs->roll;
    neap_tensor *x = call->inputs[0];
    if (x->layout.rank == 0)
        return builder_fail(b, "a scalar has no dimension to shift");
    if (!roll->dims.given && roll->shifts.count != 1)
        return builder_fail(b, "without 'dims' it takes one shift, got %" PRId64, roll->shifts.count);
    if (roll->dims.given && roll->shifts.count != roll->dims.count)
        return builder_fail(
            b, "needs a dimension for each shift, but 'shifts' has %" PRId64 " and 'dims' has %" PRId64,
            roll->shifts.count, roll->dims.count);
    if (roll->dims.given)
        return rolled(b, x, &roll->shifts, roll->dims.values);
    neap_tensor *flat = flattened(b, x, 0, x->layout.rank - 1);
    return reshaped(b, rolled(b, flat, &roll->shifts, &(int64_t){1}), &x->layout);
}

const neap_op roll_op = {.name = "roll",
                         .params = PARAMS(TENSOR_PARAM("t"), PARAM("shifts", INTEGERS, roll.shifts, REQUIRED),
                                          PARAM("dims", INTEGERS, roll.dims, OPTIONAL)),
                         .compose = roll_compose};
