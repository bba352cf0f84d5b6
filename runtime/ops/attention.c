/* Scaled dot-product attention. Its kernels never hold the scores of more than a block of queries and keys.
 */
#include <math.h>

#include "runtime/ops/rules.h"

enum { QUERY, KEY, VALUE, MASK };

/* With this few queries the scores are smaller than the keys, and products with vectors are quicker. */
enum { FEW_QUERIES = 3 };

static neap_tensor *where_allowed(builder *b, neap_tensor *allowed, neap_tensor *scores) {
    return where(b, allowed, scores, number(b, -INFINITY));
}

/* The whole matrix of weights, in plain ops. A query that may attend to nothing gets zeros. */
static neap_tensor *attention_weights(builder *b, neap_tensor *q, neap_tensor *k, neap_tensor *mask,
                                      attention_attrs attrs) {
    neap_tensor *scores = binary(b, &matmul_op, scaled(b, q, attrs.scale), matrix_transposed(b, k)),
                *unused = nullptr;
    if (!scores || scores->layout.numel == 0)
        return scores;
    const neap_layout *all = &scores->layout;
    const int last = all->rank - 1;
    if (mask && mask->layout.dtype == NEAP_BOOL)
        scores = where_allowed(b, mask, scores);
    else if (mask)
        scores = plus(b, scores, cast(b, mask, all->dtype));
    if (attrs.causal) {
        const neap_layout square = {.dtype = NEAP_BOOL,
                                    .device = all->device,
                                    .rank = 2,
                                    .shape = {all->shape[last - 1], all->shape[last]}};
        scores = where_allowed(b, unary(b, &tril_op, constant(b, &square, 1)), scores);
    }
    if (mask) {
        unused = binary(b, &eq_op, reduced(b, &max_op, scores, 1U << last, true), number(b, -INFINITY));
        scores = where(b, unused, number(b, 0), scores);
    }
    neap_tensor *weights = unary_with(b, &softmax_op, scores, (op_attrs){.along.dim = last});
    return mask ? where(b, unused, number(b, 0), weights) : weights;
}

/* (q, k, v, mask), all with the same batch dimensions, give the result and each query's softmax terms. */
static neap_status attend_infer(const op_call *call, op_plan *plan) {
    const neap_layout *q = input_layout(call, QUERY);
    const int last = q->rank - 1;
    plan->outputs[0] = plan->outputs[1] = *q;
    plan->outputs[0].shape[last] = input_layout(call, VALUE)->shape[last];
    plan->outputs[1].dtype = dtype_widened(q->dtype);
    plan->outputs[1].shape[last - 1] = SOFTMAX_TERMS;
    plan->outputs[1].shape[last] = q->shape[last - 1];
    return NEAP_OK;
}

/* The inputs of attention, its two results and the gradient give those of q, k and v. */
static neap_status attend_grad_infer(const op_call *call, op_plan *plan) {
    for (int i = QUERY; i <= VALUE; i++)
        plan->outputs[i] = *input_layout(call, i);
    return NEAP_OK;
}

static const neap_op attend_grad_op = {.name = "attention_grad",
                                       .infer = attend_grad_infer,
                                       .kernel = KERNEL_ATTENTION_GRAD,
                                       .extra_results = 2};

static void differentiate_plainly(builder *b, grad_call *call) {
    neap_tensor *q = widened(b, saved_input(call, QUERY)), *k = widened(b, saved_input(call, KEY));
    neap_tensor *grad = widened(b, call->grad);
    neap_tensor *weights = attention_weights(b, q, k, saved_input(call, MASK), call->attrs->attention);
    neap_tensor *slopes =
        binary(b, &matmul_op, grad, matrix_transposed(b, widened(b, saved_input(call, VALUE))));
    call->grads[MASK] = softmax_gradient(b, weights, slopes, call->inputs[QUERY].layout.rank - 1);
    neap_tensor *scores = scaled(b, call->grads[MASK], call->attrs->attention.scale);
    call->grads[QUERY] = binary(b, &matmul_op, scores, k);
    call->grads[KEY] = binary(b, &matmul_op, matrix_transposed(b, scores), q);
    call->grads[VALUE] = binary(b, &matmul_op, matrix_transposed(b, weights), grad);
}

/* The gradient of a mask is as large as the scores, so the kernel would save nothing. */
static neap_tensor *attend_backward(builder *b, grad_call *call, int input) {
    neap_tensor *inputs[] = {saved_input(call, QUERY),
                             saved_input(call, KEY),
                             saved_input(call, VALUE),
                             saved_input(call, MASK),
                             saved_output(call),
                             call->outputs[1].tensor,
                             call->grad};
    if (call->grads[input])
        return call->grads[input];
    if (is_differentiated_again(b) || call->inputs[MASK].slot >= 0)
        differentiate_plainly(b, call);
    else
        emit_several(b, &attend_grad_op, inputs, 7, call->attrs, call->grads);
    return call->grads[input];
}

static const neap_op attend_op = {
    .name = "attention",
    .infer = attend_infer,
    .kernel = KERNEL_ATTENTION,
    .backward = attend_backward,
    .saves = {SAVE_EVERYTHING, SAVE_EVERYTHING, SAVE_EVERYTHING, SAVE_EVERYTHING},
    .extra_results = 1};

/* Gives the shape of the scores. */
static neap_status check_attention(const op_call *call, neap_layout *scores) {
    const neap_layout *q = input_layout(call, QUERY), *k = input_layout(call, KEY),
                      *v = input_layout(call, VALUE);
    TRY(require_float(q, "'q'"));
    bool fits = true;
    scores->rank = 0;
    for (int i = QUERY; i <= VALUE; i++) {
        const neap_layout *own = input_layout(call, i);
        TRY(require_rank(own, 2));
        TRY(require_same_dtype(q, own));
        fits &= shape_broadcast(scores, own->shape, own->rank - 2);
    }
    if (!fits || q->shape[q->rank - 1] != k->shape[k->rank - 1] ||
        k->shape[k->rank - 2] != v->shape[v->rank - 2])
        return invalid("needs shapes {..., queries, d}, {..., keys, d} and {..., keys, e}, got %s, %s and %s",
                       shape_text(q).text, shape_text(k).text, shape_text(v).text);
    scores->shape[scores->rank++] = q->shape[q->rank - 2];
    scores->shape[scores->rank++] = k->shape[k->rank - 2];
    const neap_layout *mask = call->inputs[MASK] ? input_layout(call, MASK) : nullptr;
    if (mask && dtype_is_integer(mask->dtype))
        return invalid(
            "'mask' must be bool, where true attends, or float, which is added to the scores; got %s",
            neap_dtype_name(mask->dtype));
    if (mask && !shape_broadcasts_to(mask, scores))
        return invalid("'mask' of shape %s does not broadcast to the scores' shape %s", shape_text(mask).text,
                       shape_text(scores).text);
    const neap_value scale = call->attrs->attention_options.scale;
    if (scale.kind != NEAP_NONE && (scale.kind == NEAP_BOOLEAN || !isfinite(number_as_real(scale))))
        return invalid("'scale' must be a finite number, got %s", value_text(scale).text);
    return NEAP_OK;
}

static neap_tensor *attention_compose(builder *b, const op_call *call) {
    neap_layout scores;
    if (!builder_check(b, check_attention(call, &scores)))
        return nullptr;
    const neap_layout *q = input_layout(call, QUERY);
    const attention_options *options = &call->attrs->attention_options;
    const double scale = options->scale.kind != NEAP_NONE
                             ? number_as_real(options->scale)
                             : 1 / sqrt((double)max_i64(q->shape[q->rank - 1], 1));
    const op_attrs attrs = {.attention = {scale, options->causal}};
    neap_tensor *inputs[MASK + 1], *results[2];
    bool is_small = scores.shape[scores.rank - 2] <= FEW_QUERIES;
    for (int i = QUERY; i <= VALUE; i++) {
        const neap_layout *own = input_layout(call, i);
        neap_layout batched = scores;
        memcpy(batched.shape + scores.rank - 2, own->shape + own->rank - 2, 2 * sizeof *own->shape);
        inputs[i] = expanded(b, call->inputs[i], &batched);
        is_small |= own->numel == 0;
    }
    if (is_small) {
        neap_tensor *weights = attention_weights(b, widened(b, inputs[QUERY]), widened(b, call->inputs[KEY]),
                                                 call->inputs[MASK], attrs.attention);
        return cast(b, binary(b, &matmul_op, weights, widened(b, call->inputs[VALUE])), q->dtype);
    }
    inputs[MASK] = call->inputs[MASK] ? expanded(b, call->inputs[MASK], &scores) : nullptr;
    emit_several(b, &attend_op, inputs, MASK + 1, &attrs, results);
    return results[0];
}

const neap_op attention_op = {.name = "attention",
                              .params = PARAMS(TENSOR_PARAM("q"), TENSOR_PARAM("k"), TENSOR_PARAM("v"),
                                               PARAM("causal", FLAG, attention_options.causal, OPTION),
                                               {.name = "mask", .kind = NEAP_PARAM_TENSOR, OPTION},
                                               PARAM("scale", SCALAR, attention_options.scale, OPTION)),
                              .compose = attention_compose,
                              .group = GROUP_NN};
