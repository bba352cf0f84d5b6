/* Reductions over any set of dimensions. */
#include <math.h>

#include "runtime/autograd/tape.h"
#include "runtime/ops/rules.h"

static const op_param reduce_params[] = {TENSOR_PARAM("t"),
                                         PARAM("dims", DIMS, reduce.dims, OPTIONAL),
                                         PARAM("keepdim", FLAG, reduce.keepdim, OPTIONAL),
                                         {}};

static neap_layout reduced_shape(const neap_layout *input, unsigned dims, bool keepdim) {
    neap_layout out = *input;
    for (int d = input->rank - 1; d >= 0; d--)
        if (dims >> d & 1) {
            out.shape[d] = 1;
            if (!keepdim)
                layout_remove_dim(&out, d);
        }
    return out;
}

/* How many elements fold into each result. */
static int64_t reduced_count(const neap_layout *input, unsigned dims) {
    int64_t count = 1;
    for (int d = 0; d < input->rank; d++)
        count *= dims >> d & 1 ? input->shape[d] : 1;
    return count;
}

/* Gives a result, or its gradient, the dimensions that the reduction dropped. */
static neap_tensor *with_kept_dims(builder *b, const grad_call *call, neap_tensor *result) {
    const neap_layout kept = reduced_shape(&call->inputs[0].layout, call->attrs->reduce.dims, true);
    return reshaped(b, result, &kept);
}

static void plan_reduction(const op_call *call, op_plan *plan) {
    plan->outputs[0] =
        reduced_shape(input_layout(call, 0), call->attrs->reduce.dims, call->attrs->reduce.keepdim);
}

static neap_status total_infer(const op_call *call, op_plan *plan) {
    plan_reduction(call, plan);
    if (!dtype_is_float(plan->outputs[0].dtype))
        plan->outputs[0].dtype = NEAP_INT64;
    return NEAP_OK;
}

static neap_tensor *sum_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    return expanded(b, with_kept_dims(b, call, call->grad), &call->inputs[0].layout);
}

const neap_op sum_op = {.name = "sum",
                        .params = reduce_params,
                        .infer = total_infer,
                        .kernel = KERNEL_SUM,
                        .backward = sum_backward};

static neap_status mean_infer(const op_call *call, op_plan *plan) {
    plan_reduction(call, plan);
    return require_float(input_layout(call, 0), "the tensor");
}

static neap_tensor *mean_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    const neap_layout *layout = &call->inputs[0].layout;
    neap_tensor *share =
        over(b, call->grad, number(b, (double)reduced_count(layout, call->attrs->reduce.dims)));
    return expanded(b, with_kept_dims(b, call, share), layout);
}

const neap_op mean_op = {.name = "mean",
                         .params = reduce_params,
                         .infer = mean_infer,
                         .kernel = KERNEL_MEAN,
                         .backward = mean_backward};

static neap_tensor *joined(builder *b, neap_tensor *first, neap_tensor *second, int dim) {
    return emit(b, &cat_op, (neap_tensor *[]){first, second}, 2, &(op_attrs){.along.dim = dim});
}

/* `grad` times the product of all the other elements. Dividing the whole product would fail at zeros, so the
 * halves are multiplied in pairs: an element's others are its partner and the others of its pair. */
static neap_tensor *product_of_others(builder *b, neap_tensor *x, unsigned dims, neap_tensor *grad) {
    if (!x)
        return nullptr;
    int dim = 0;
    while (dim < x->layout.rank && !((dims >> dim & 1) && x->layout.shape[dim] > 1))
        dim++;
    if (dim == x->layout.rank)
        return grad;
    const int64_t size = x->layout.shape[dim], half = ceil_div(size, 2);
    const neap_layout one_more = reduced_shape(&x->layout, 1U << dim, true);
    neap_tensor *left = narrowed(b, x, dim, 0, half), *right = narrowed(b, x, dim, half, size - half);
    if (size % 2)
        right = joined(b, right, constant(b, &one_more, 1), dim);
    neap_tensor *others = product_of_others(b, times(b, left, right), dims, grad);
    return joined(b, times(b, others, right), narrowed(b, times(b, others, left), dim, 0, size - half), dim);
}

static neap_tensor *prod_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    if (call->inputs[0].layout.numel == 0)
        return nullptr;
    return product_of_others(b, widened(b, saved_input(call, 0)), call->attrs->reduce.dims,
                             with_kept_dims(b, call, call->grad));
}

const neap_op prod_op = {.name = "prod",
                         .params = reduce_params,
                         .infer = total_infer,
                         .kernel = KERNEL_PROD,
                         .backward = prod_backward,
                         .saves = {SAVE_FIRST}};

static neap_status extreme_infer(const op_call *call, op_plan *plan) {
    plan_reduction(call, plan);
    if (reduced_count(input_layout(call, 0), call->attrs->reduce.dims) == 0)
        return invalid("shape %s has no elements to choose from", shape_text(input_layout(call, 0)).text);
    return NEAP_OK;
}

/* Ties share the gradient evenly. */
static neap_tensor *extreme_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    neap_tensor *wins = binary(b, &eq_op, saved_input(call, 0), with_kept_dims(b, call, saved_output(call)));
    neap_tensor *ties = reduced(b, &sum_op, wins, call->attrs->reduce.dims, true);
    return times(b, over(b, with_kept_dims(b, call, call->grad), ties), wins);
}

const neap_op min_op = {.name = "min",
                        .params = reduce_params,
                        .infer = extreme_infer,
                        .kernel = KERNEL_MIN,
                        .backward = extreme_backward,
                        .saves = {SAVE_FIRST | SAVE_OUTPUT}};
const neap_op max_op = {.name = "max",
                        .params = reduce_params,
                        .infer = extreme_infer,
                        .kernel = KERNEL_MAX,
                        .backward = extreme_backward,
                        .saves = {SAVE_FIRST | SAVE_OUTPUT}};

static neap_status position_infer(const op_call *call, op_plan *plan) {
    const along_attrs *along = &call->attrs->along;
    op_call as_reduction = *call;
    const op_attrs attrs = {.reduce = {along->dim == NO_DIM ? ALL_DIMS : 1U << along->dim, along->flag}};
    as_reduction.attrs = &attrs;
    TRY(extreme_infer(&as_reduction, plan));
    plan->outputs[0].dtype = NEAP_INT64;
    return NEAP_OK;
}

static const op_param position_params[] = {TENSOR_PARAM("t"),
                                           PARAM("dim", DIM, along.dim, OPTIONAL),
                                           PARAM("keepdim", FLAG, along.flag, OPTIONAL),
                                           {}};

const neap_op argmin_op = {
    .name = "argmin", .params = position_params, .infer = position_infer, .kernel = KERNEL_ARGMIN};
const neap_op argmax_op = {
    .name = "argmax", .params = position_params, .infer = position_infer, .kernel = KERNEL_ARGMAX};

/* The result has the dtype of x, though the arithmetic may be wider. */
static neap_status scaled_deviation_infer(const op_call *call, op_plan *plan) {
    TRY(infer_float(call, plan));
    if (dtype_is_float(input_layout(call, 0)->dtype))
        plan->outputs[0].dtype = input_layout(call, 0)->dtype;
    return NEAP_OK;
}

static neap_tensor *scaled_deviation_backward(builder *b, grad_call *call, int input) {
    if (input == 2)
        return times(b, call->grad, minus(b, saved_input(call, 0), saved_input(call, 1)));
    neap_tensor *grad = times(b, call->grad, saved_input(call, 2));
    return input == 0 ? grad : unary(b, &neg_op, grad);
}

const neap_op scaled_deviation_op = {
    .name = "scaled_deviation",
    .params = PARAMS(TENSOR_PARAM("x"), OPERAND_PARAM("mean"), OPERAND_PARAM("factor")),
    .infer = scaled_deviation_infer,
    .kernel = KERNEL_SCALED_DEVIATION,
    .backward = scaled_deviation_backward,
    .saves = {SAVE_THIRD, SAVE_THIRD, SAVE_FIRST | SAVE_SECOND},
    .group = GROUP_INTERNAL};

/* The saved mean is a constant, and is rounded. Taking off the mean of what is left gives a second derivative
 * its path, and float64 its last digits. */
static neap_tensor *squares_backward(builder *b, grad_call *call, [[maybe_unused]] int input) {
    const unsigned dims = call->attrs->reduce.dims;
    neap_tensor *x = saved_input(call, 1), *mean = saved_input(call, 2);
    neap_tensor *factor = reshaped(b, scaled(b, call->grad, 2), &mean->layout);
    if (x->layout.dtype == NEAP_FLOAT64 || is_differentiated_again(b)) {
        x = minus(b, x, mean);
        mean = reduced(b, &mean_op, x, dims, true);
    }
    return emit(b, &scaled_deviation_op, (neap_tensor *[]){x, mean, factor}, 3, nullptr);
}

/* Of (squares, x, mean): a view of the sums of squares, which ties them to x on the tapes in one step. */
static const neap_op squares_op = {.name = "var",
                                   .infer = infer_like_input,
                                   .effect = NEAP_VIEW,
                                   .backward = squares_backward,
                                   .saves = {0, SAVE_SECOND | SAVE_THIRD}};

/* In two passes, which does not cancel when the mean is large, and in float64, where squares have room. */
static neap_tensor *wide_variance(builder *b, const op_call *call) {
    const reduce_attrs reduce = call->attrs->reduce;
    neap_tensor *input = call->inputs[0];
    builder_check(b, require_float(&input->layout, "the tensor"));
    const bool is_tracked = tape_tracks(b->context, input);
    neap_tensor *x = is_tracked ? unary(b, &detach_op, input) : input;
    /* With one reader, the cast is fused away. The subtraction widens x by itself. */
    neap_tensor *mean = reduced(b, &mean_op, cast(b, x, NEAP_FLOAT64), reduce.dims, true);
    neap_tensor *deviation = minus(b, x, mean);
    neap_tensor *squares = reduced(b, &sum_op, times(b, deviation, deviation), reduce.dims, reduce.keepdim);
    if (is_tracked)
        squares = emit(b, &squares_op, (neap_tensor *[]){squares, input, mean}, 3, call->attrs);
    return over(b, squares, number(b, (double)max_i64(reduced_count(&input->layout, reduce.dims) - 1, 0)));
}

static neap_tensor *var_compose(builder *b, const op_call *call) {
    return cast(b, wide_variance(b, call), input_layout(call, 0)->dtype);
}

/* The root is kept away from 0, where PyTorch's gradient is 0 and the root's is infinite. */
static neap_tensor *std_compose(builder *b, const op_call *call) {
    neap_tensor *variance = wide_variance(b, call), *flat = is_zero(b, variance);
    neap_tensor *root = unary(b, &sqrt_op, where(b, flat, number(b, 1), variance));
    return cast(b, where(b, flat, number(b, 0), root), input_layout(call, 0)->dtype);
}

const neap_op var_op = {.name = "var", .params = reduce_params, .compose = var_compose, .fuses = true};
const neap_op std_op = {.name = "std", .params = reduce_params, .compose = std_compose, .fuses = true};

/* Subtracting the peak keeps the exponentials finite; an infinite peak would make them NaN instead. */
static neap_tensor *logsumexp_compose(builder *b, const op_call *call) {
    const reduce_attrs reduce = call->attrs->reduce;
    const neap_layout *input = input_layout(call, 0), out = reduced_shape(input, reduce.dims, reduce.keepdim);
    const neap_dtype dtype = dtype_is_float(input->dtype) ? input->dtype : NEAP_FLOAT32;
    neap_tensor *x = cast(b, call->inputs[0], dtype_widened(dtype)), *peak = number(b, 0);
    if (input->numel > 0) {
        peak = unary(b, &detach_op, reduced(b, &max_op, x, reduce.dims, true));
        peak = only_where(b, binary(b, &lt_op, unary(b, &abs_op, peak), number(b, INFINITY)), peak);
    }
    neap_tensor *total = reduced(b, &sum_op, unary(b, &exp_op, minus(b, x, peak)), reduce.dims, true);
    return cast(b, reshaped(b, plus(b, unary(b, &log_op, total), peak), &out), dtype);
}

const neap_op logsumexp_op = {
    .name = "logsumexp", .params = reduce_params, .compose = logsumexp_compose, .fuses = true};
