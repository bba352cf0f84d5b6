/* Ops that draw random numbers. */
#include "runtime/ops/rules.h"

static neap_status draw_infer(const op_call *call, op_plan *plan) {
    plan_made(call, NEAP_FLOAT32, plan);
    return require_float(&plan->outputs[0], "the result");
}

static const op_param draw_params[] = {PARAM("shape", SIZES, make.shape, REQUIRED), MAKE_OPTIONS, {}};

const neap_op rand_op = {
    .name = "rand", .params = draw_params, .infer = draw_infer, .kernel = KERNEL_RAND, .effect = NEAP_RANDOM};
const neap_op randn_op = {.name = "randn",
                          .params = draw_params,
                          .infer = draw_infer,
                          .kernel = KERNEL_RANDN,
                          .effect = NEAP_RANDOM};

static neap_status randint_infer(const op_call *call, op_plan *plan) {
    const neap_value low = call->attrs->make.first, high = call->attrs->make.last;
    plan_made(call, NEAP_INT64, plan);
    if (!number_is_int64(low) || !number_is_int64(high) || number_as_integer(low) > number_as_integer(high))
        return invalid("needs whole numbers with low <= high, got %s and %s", value_text(low).text,
                       value_text(high).text);
    TRY(number_check_countable(low, plan->outputs[0].dtype));
    return number_check_countable(high, plan->outputs[0].dtype);
}

const neap_op randint_op = {.name = "randint",
                            .params = PARAMS(PARAM("low", SCALAR, make.first, REQUIRED),
                                             PARAM("high", SCALAR, make.last, REQUIRED),
                                             PARAM("shape", SIZES, make.shape, REQUIRED), MAKE_OPTIONS),
                            .infer = randint_infer,
                            .kernel = KERNEL_RANDINT,
                            .effect = NEAP_RANDOM};

/* The order of random keys. Unlike a shuffle by swaps, any device can do it in parallel and get the same. */
static neap_tensor *randperm_compose(builder *b, const op_call *call) {
    const make_attrs *make = &call->attrs->make;
    const neap_dtype dtype = make->dtype == NO_DTYPE ? NEAP_INT64 : make->dtype;
    builder_check(b, number_check_countable(neap_integer(make->count), dtype));
    op_attrs draw = {.make = {{1, {make->count}},
                              NEAP_INT64,
                              make->device,
                              .first = neap_integer(INT64_MIN),
                              .last = neap_integer(INT64_MAX)}};
    return cast(b, unary(b, &sort_op, emit(b, &randint_op, nullptr, 0, &draw)), dtype);
}

const neap_op randperm_op = {.name = "randperm",
                             .params = PARAMS(PARAM("n", INTEGER, make.count, REQUIRED), MAKE_OPTIONS),
                             .compose = randperm_compose,
                             .effect = NEAP_RANDOM};

static neap_status multinomial_infer(const op_call *call, op_plan *plan) {
    const neap_layout *probs = input_layout(call, 0);
    const int64_t draws = call->attrs->along.count;
    TRY(require_float(probs, "'probs'"));
    if (probs->rank != 1 && probs->rank != 2)
        return invalid("'probs' must be a vector or a matrix, got shape %s", shape_text(probs).text);
    const int64_t count = probs->shape[probs->rank - 1];
    if (draws < 1 || count == 0 || (draws > count && !call->attrs->along.flag))
        return invalid("cannot draw %" PRId64 " of %" PRId64 " categories%s", draws, count,
                       call->attrs->along.flag ? "" : " without replacement");
    plan->outputs[0] = *probs;
    plan->outputs[0].dtype = NEAP_INT64;
    plan->outputs[0].shape[probs->rank - 1] = draws;
    return NEAP_OK;
}

const neap_op multinomial_op = {.name = "multinomial",
                                .params = PARAMS(TENSOR_PARAM("probs"),
                                                 PARAM("n", INTEGER, along.count, DEFAULT_INTEGER(1)),
                                                 PARAM("replacement", FLAG, along.flag, OPTIONAL)),
                                .infer = multinomial_infer,
                                .kernel = KERNEL_MULTINOMIAL,
                                .effect = NEAP_RANDOM};
