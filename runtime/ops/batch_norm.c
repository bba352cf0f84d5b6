/* Batch norm, over every dimension but the second. */
#include "runtime/autograd/tape.h"
#include "runtime/ops/norm.h"

enum { X, RUNNING_MEAN, RUNNING_VARIANCE, WEIGHT, BIAS };

/* The kernels work along planes. For smaller ones than this, plain ops work across the channels; so does the
 * CPU's kernel, for a matrix of that many columns. */
enum { SMALLEST_PLANE = 16 };

static unsigned other_dims(const neap_layout *x) {
    return ((1U << x->rank) - 1) & ~2U;
}

/* A vector as {channels, 1, ..., 1}, in the arithmetic type of x. */
static neap_tensor *by_channel(builder *b, neap_tensor *vector, const neap_layout *x) {
    neap_layout shape = {.rank = x->rank - 1};
    for (int d = 0; d < shape.rank; d++)
        shape.shape[d] = d == 0 ? x->shape[1] : 1;
    return reshaped(b, cast(b, vector, dtype_widened(x->dtype)), &shape);
}

/* (x, weight, bias) give the result, and the channels' means over their variances. */
static neap_status standardize_infer(const op_call *call, op_plan *plan) {
    const neap_layout *x = input_layout(call, 0);
    plan->outputs[0] = *x;
    plan->outputs[1] = (neap_layout){.dtype = dtype_widened(x->dtype), .rank = 2, .shape = {2, x->shape[1]}};
    return NEAP_OK;
}

/* (x, weight, grad, statistics) */
static neap_status standardize_grad_infer(const op_call *call, op_plan *plan) {
    plan_norm_gradients(call, 1, plan);
    return NEAP_OK;
}

static const neap_op standardize_grad_op = {.name = "batch_norm_grad",
                                            .infer = standardize_grad_infer,
                                            .kernel = KERNEL_BATCH_NORM_GRAD,
                                            .extra_results = 2};

static neap_tensor *standardize_backward(builder *b, grad_call *call, int input) {
    neap_tensor *x = saved_input(call, 0), *weight = saved_input(call, 1);
    if (call->grads[input] || input == 2)
        return call->grads[input] ? call->grads[input] : channel_sums(b, call->grad);
    if (is_differentiated_again(b)) {
        const normalization terms = normalized(b, x, other_dims(&x->layout), true, call->attrs->norm.eps);
        neap_tensor *grad = widened(b, call->grad);
        call->grads[0] = normalization_gradient(
            b, &terms, weight ? times(b, grad, by_channel(b, weight, &x->layout)) : grad);
        call->grads[1] = channel_sums(b, times(b, grad, terms.normal));
    } else {
        emit_several(b, &standardize_grad_op,
                     (neap_tensor *[]){x, weight, call->grad, call->outputs[1].tensor}, 4, call->attrs,
                     call->grads);
    }
    return call->grads[input];
}

static const neap_op standardize_op = {
    .name = "batch_norm",
    .infer = standardize_infer,
    .kernel = KERNEL_BATCH_NORM,
    .backward = standardize_backward,
    .saves = {SAVE_FIRST | SAVE_SECOND | SAVE_SECOND_OUTPUT, SAVE_FIRST | SAVE_SECOND_OUTPUT},
    .extra_results = 1};

static neap_tensor *affine_term(builder *b, const op_call *call, int input, double otherwise) {
    return call->inputs[input] ? by_channel(b, call->inputs[input], input_layout(call, X))
                               : number(b, otherwise);
}

static neap_tensor *affine(builder *b, neap_tensor *x, neap_tensor *scale, neap_tensor *shift) {
    return emit(b, &multiply_add_op, (neap_tensor *[]){x, scale, shift}, 3, nullptr);
}

static neap_tensor *with_running_statistics(builder *b, const op_call *call) {
    neap_tensor *variance = affine_term(b, call, RUNNING_VARIANCE, 1);
    neap_tensor *scale = over(b, affine_term(b, call, WEIGHT, 1),
                              unary(b, &sqrt_op, plus(b, variance, number(b, call->attrs->norm.eps))));
    neap_tensor *mean = unary(b, &clone_op, affine_term(b, call, RUNNING_MEAN, 0));
    return affine(b, call->inputs[X], scale, minus(b, affine_term(b, call, BIAS, 0), times(b, mean, scale)));
}

/* Also gives the batch's mean and biased variance. */
static neap_tensor *with_batch_statistics(builder *b, const op_call *call, neap_tensor **statistics) {
    const neap_layout *x = input_layout(call, X);
    const int64_t plane = layout_split(x, 1).inner;
    if (plane < SMALLEST_PLANE && !(plane == 1 && x->shape[1] >= SMALLEST_PLANE && x->device == NEAP_CPU)) {
        const normalization terms =
            normalized(b, call->inputs[X], other_dims(x), true, call->attrs->norm.eps);
        statistics[0] = flattened(b, unary(b, &detach_op, terms.mean), 0, x->rank - 1);
        statistics[1] = flattened(b, unary(b, &detach_op, terms.variance), 0, x->rank - 1);
        return affine(b, terms.normal, affine_term(b, call, WEIGHT, 1), affine_term(b, call, BIAS, 0));
    }
    neap_tensor *results[2];
    emit_several(b, &standardize_op,
                 (neap_tensor *[]){call->inputs[X], call->inputs[WEIGHT], call->inputs[BIAS]}, 3, call->attrs,
                 results);
    for (int i = 0; i < 2; i++)
        statistics[i] = selected(b, results[1], 0, i);
    return results[0];
}

/* The writes come last, so that a failure changes nothing. */
static void update_running_statistics(builder *b, const op_call *call, neap_tensor **statistics) {
    const dim_split split = layout_split(input_layout(call, X), 1);
    const double momentum = call->attrs->norm.momentum, count = (double)(split.outer * split.inner);
    for (int i = 0; i < 2; i++) {
        neap_tensor *kept =
            scaled(b, widened(b, unary(b, &detach_op, call->inputs[RUNNING_MEAN + i])), 1 - momentum);
        statistics[i] =
            plus(b, kept, scaled(b, statistics[i], i == 0 ? momentum : momentum * count / (count - 1)));
    }
    for (int i = 0; i < 2; i++)
        binary(b, &copy__op, call->inputs[RUNNING_MEAN + i], statistics[i]);
}

static neap_status check_batch_norm(const op_call *call) {
    const neap_layout *x = input_layout(call, X);
    const norm_attrs *options = &call->attrs->norm;
    TRY(require_rank(x, 2));
    TRY(check_norm(call, call->op->params, 1));
    if (!call->inputs[RUNNING_MEAN] != !call->inputs[RUNNING_VARIANCE] ||
        (!options->training && !call->inputs[RUNNING_MEAN]))
        return invalid("needs both 'running_mean' and 'running_var', or neither and {training = true}");
    if (!(options->momentum >= 0 && options->momentum <= 1))
        return invalid("'momentum' must be in 0..1, got %g", options->momentum);
    if (options->training && x->numel <= x->shape[1])
        return invalid("needs more than one value for each channel while training, got shape %s",
                       shape_text(x).text);
    for (int i = RUNNING_MEAN; options->training && i <= RUNNING_VARIANCE && call->inputs[i]; i++) {
        TRY(neap_check_writable(call->inputs[i]));
        TRY(tape_check_destination(call->context, call->inputs[i]));
    }
    return NEAP_OK;
}

static neap_tensor *batch_norm_compose(builder *b, const op_call *call) {
    if (!builder_check(b, check_batch_norm(call)))
        return nullptr;
    const bool trains = call->attrs->norm.training;
    neap_tensor *statistics[2],
        *result = trains ? with_batch_statistics(b, call, statistics) : with_running_statistics(b, call);
    result = cast(b, result, input_layout(call, X)->dtype);
    if (trains && call->inputs[RUNNING_MEAN])
        update_running_statistics(b, call, statistics);
    return result;
}

const neap_op batch_norm_op = {
    .name = "batch_norm",
    .params = PARAMS(TENSOR_PARAM("x"), OPTIONAL_TENSOR_PARAM("running_mean"),
                     OPTIONAL_TENSOR_PARAM("running_var"), OPTIONAL_TENSOR_PARAM("weight"),
                     OPTIONAL_TENSOR_PARAM("bias"), PARAM("training", FLAG, norm.training, OPTION),
                     PARAM("momentum", REAL, norm.momentum, .named = true, DEFAULT_REAL(0.1)),
                     PARAM("eps", REAL, norm.eps, .named = true, DEFAULT_REAL(1e-5))),
    .compose = batch_norm_compose,
    .group = GROUP_NN};
