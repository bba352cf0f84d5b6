/* Ops that make constants and sequences. */
#include <math.h>

#include "runtime/ops/rules.h"

#define SHAPE_PARAM PARAM("shape", SIZES, make.shape, REQUIRED)

static neap_status full_infer(const op_call *call, op_plan *plan) {
    const neap_value value = call->attrs->make.first;
    plan_made(call,
              value.kind == NEAP_BOOLEAN   ? NEAP_BOOL
              : value.kind == NEAP_INTEGER ? NEAP_INT64
                                           : NEAP_FLOAT32,
              plan);
    return number_check_fits(value, plan->outputs[0].dtype);
}

const neap_op full_op = {.name = "full",
                         .params =
                             PARAMS(SHAPE_PARAM, PARAM("value", SCALAR, make.first, REQUIRED), MAKE_OPTIONS),
                         .infer = full_infer,
                         .kernel = KERNEL_FULL};

/* With an input, that supplies the shape and whatever the options leave out. */
static neap_tensor *constant_compose(builder *b, const op_call *call) {
    op_attrs attrs = *call->attrs;
    attrs.make.first = neap_real(call->op == &ones_op || call->op == &ones_like_op);
    if (call->input_count > 0) {
        const neap_layout *like = input_layout(call, 0);
        attrs.make.shape = sizes_of(like);
        attrs.make.dtype = attrs.make.dtype == NO_DTYPE ? like->dtype : attrs.make.dtype;
        attrs.make.device = attrs.make.device == NO_DEVICE ? like->device : attrs.make.device;
    }
    return emit(b, &full_op, nullptr, 0, &attrs);
}

static const op_param shape_params[] = {SHAPE_PARAM, MAKE_OPTIONS, {}};
static const op_param like_params[] = {TENSOR_PARAM("t"), MAKE_OPTIONS, {}};

const neap_op zeros_op = {.name = "zeros", .params = shape_params, .compose = constant_compose};
const neap_op ones_op = {.name = "ones", .params = shape_params, .compose = constant_compose};
const neap_op zeros_like_op = {.name = "zeros_like", .params = like_params, .compose = constant_compose};
const neap_op ones_like_op = {.name = "ones_like", .params = like_params, .compose = constant_compose};

/* In a flat matrix the diagonal is every (n + 1)th element. */
static neap_tensor *eye_compose(builder *b, const op_call *call) {
    op_attrs attrs = *call->attrs;
    const int64_t n = attrs.make.count;
    const neap_layout square = {.rank = 2, .shape = {n, n}};
    if (!builder_check(b, shape_check(square.shape, 2)))
        return nullptr;
    attrs.make.shape = (size_list){1, {n}};
    neap_tensor *diagonal = emit(b, &ones_op, nullptr, 0, &attrs);
    return reshaped(
        b, unary_with(b, &unslice_op, diagonal, (op_attrs){.along = {.step = n + 1, .count = n * n}}),
        &square);
}

const neap_op eye_op = {.name = "eye",
                        .params = PARAMS(PARAM("n", INTEGER, make.count, REQUIRED), MAKE_OPTIONS),
                        .compose = eye_compose};

static neap_status check_ends(const make_attrs *make, neap_dtype dtype) {
    if (dtype == NEAP_BOOL)
        return invalid("cannot make a sequence of bool");
    const neap_value numbers[] = {make->first, make->last, make->step};
    for (int i = 0; i < 3; i++)
        if (numbers[i].kind == NEAP_BOOLEAN ||
            (numbers[i].kind == NEAP_REAL && !isfinite(numbers[i].as.real)))
            return invalid("needs finite numbers, got %s", value_text(numbers[i]).text);
    return NEAP_OK;
}

/* In exact arithmetic, since doubles cannot tell large int64 values apart. */
static neap_status count_integers(const make_attrs *make, neap_dtype dtype, double *count) {
    TRY(number_check_fits(make->first, dtype));
    if (!number_is_int64(make->step) || number_as_integer(make->step) == 0)
        return invalid("a step of %s does not suit %s", value_text(make->step).text, neap_dtype_name(dtype));
    const __int128 first = number_as_integer(make->first), step = number_as_integer(make->step);
    neap_value last = make->last;
    if (last.kind == NEAP_REAL)
        last.as.real = step > 0 ? floor(last.as.real) : ceil(last.as.real);
    TRY(number_check_fits(last, NEAP_INT64));
    const __int128 distance = number_as_integer(last) - first, steps = distance / step;
    const bool is_empty = distance != 0 && (distance < 0) != (step < 0);
    *count = is_empty ? 0 : (double)(steps + 1);
    return is_empty ? NEAP_OK : number_check_fits(neap_integer((int64_t)(first + steps * step)), dtype);
}

static neap_status range_infer(const op_call *call, op_plan *plan) {
    const make_attrs *make = &call->attrs->make;
    plan_made(call,
              make->first.kind == NEAP_INTEGER || make->last.kind == NEAP_INTEGER ? NEAP_INT64 : NEAP_FLOAT32,
              plan);
    const neap_dtype dtype = plan->outputs[0].dtype;
    TRY(check_ends(make, dtype));
    const double step = number_as_real(make->step);
    if (step == 0)
        return invalid("the step is 0");
    double count = floor((number_as_real(make->last) - number_as_real(make->first)) / step) + 1;
    if (!dtype_is_float(dtype))
        TRY(count_integers(make, dtype, &count));
    if (count > (double)MAX_ELEMENTS)
        return invalid("%g elements are too many: a tensor has at most 2^52", count);
    shape_assign(&plan->outputs[0], &(int64_t){count > 0 ? (int64_t)count : 0}, 1);
    return NEAP_OK;
}

#define END_PARAMS PARAM("first", SCALAR, make.first, REQUIRED), PARAM("last", SCALAR, make.last, REQUIRED)

const neap_op range_op = {
    .name = "range",
    .params = PARAMS(END_PARAMS, PARAM("step", SCALAR, make.step, DEFAULT_INTEGER(1)), MAKE_OPTIONS),
    .infer = range_infer,
    .kernel = KERNEL_RANGE};

static neap_status linspace_infer(const op_call *call, op_plan *plan) {
    const make_attrs *make = &call->attrs->make;
    plan_made(call, NEAP_FLOAT32, plan);
    shape_assign(&plan->outputs[0], &make->count, 1);
    const neap_dtype dtype = plan->outputs[0].dtype;
    TRY(check_ends(make, dtype));
    TRY(number_check_fits(make->first, dtype));
    return number_check_fits(make->last, dtype);
}

const neap_op linspace_op = {.name = "linspace",
                             .params =
                                 PARAMS(END_PARAMS, PARAM("n", INTEGER, make.count, REQUIRED), MAKE_OPTIONS),
                             .infer = linspace_infer,
                             .kernel = KERNEL_LINSPACE};
