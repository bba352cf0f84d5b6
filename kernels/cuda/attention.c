/* Attention and its gradient. */
#include "kernels/cuda/plan.h"

enum { OUTPUT = HEAD_MASK + 1, TERMS, GRAD };

/* A float mask in the arithmetic type. What it only repeats is not copied. */
static neap_layout usable_mask(cuda_job *job, const neap_layout *mask, neap_dtype dtype) {
    if (mask->dtype == NEAP_BOOL || mask->dtype == dtype)
        return *mask;
    neap_layout distinct = *mask;
    for (int d = 0; d < mask->rank; d++)
        distinct.shape[d] = mask->strides[d] ? mask->shape[d] : 1;
    layout_refresh(&distinct);
    neap_layout widened = cuda_dense(job, &distinct, dtype);
    for (int d = 0; d < mask->rank; d++) {
        widened.shape[d] = mask->shape[d];
        widened.strides[d] = mask->strides[d] ? widened.strides[d] : 0;
    }
    layout_refresh(&widened);
    return widened;
}

/* The layouts have the same leading dimensions. */
static device_grid heads_of(const neap_layout *const *layouts, int count) {
    grid heads = {.operands = count};
    for (int d = 0; d < layouts[0]->rank - 2; d++) {
        grid_axis axis = {.size = layouts[0]->shape[d]};
        for (int k = 0; k < count; k++)
            axis.strides[k] = layouts[k]->strides[d];
        grid_add(&heads, &axis);
    }
    return grid_for_device(&heads);
}

/* The gradient shares the program, which is therefore as wide as either needs. */
static program plan_attention(cuda_job *job, bool is_backward, attention_args *args) {
    static const char *const variants[] = {"32", "64", "128"};
    const neap_layout *const *inputs = job->call->inputs;
    const neap_layout *q = inputs[HEAD_QUERIES], *k = inputs[HEAD_KEYS], *v = inputs[HEAD_VALUES];
    const neap_layout mask = inputs[HEAD_MASK] ? usable_mask(job, inputs[HEAD_MASK], dtype_widened(q->dtype))
                                               : (neap_layout){.rank = q->rank};
    const int last = q->rank - 1;
    *args = (attention_args){heads_of((const neap_layout *[]){q, k, v, &mask}, HEAD_MASK + 1),
                             .q = last_matrix(q, 0),
                             .k = last_matrix(k, 0),
                             .v = last_matrix(v, 0),
                             .mask = last_matrix(&mask, 0),
                             .queries = q->shape[last - 1],
                             .keys = k->shape[last - 1],
                             .depth = q->shape[last],
                             .width = v->shape[last],
                             .query_tiles = ceil_div(q->shape[last - 1], ATTENTION_TILE),
                             .key_tiles = ceil_div(k->shape[last - 1], ATTENTION_TILE),
                             .attrs = job->call->attrs->attention};
    const int64_t widest = max_i64(args->depth, args->width), narrowest_tile = ATTENTION_TILE / 2;
    /* Doubles take twice the registers. */
    const int doublings =
        (int)min_i64(bits_for((widest - 1) / narrowest_tile), q->dtype == NEAP_FLOAT64 ? 1 : 2);
    args->col_tiles = ceil_div(is_backward ? widest : args->width, narrowest_tile << doublings);
    return (program){"attention", variants[doublings], .dtypes = {q->dtype}};
}

void cuda_attention_kernel(cuda_job *job) {
    attention_args args;
    const program code = plan_attention(job, false, &args);
    args.output = job->call->outputs[0]->data;
    args.terms = job->call->outputs[1]->data;
    cuda_launch_blocks(job, code, "attend", args.heads.cells * args.query_tiles * args.col_tiles, &args);
}

void cuda_attention_grad_kernel(cuda_job *job) {
    const kernel_call *call = job->call;
    attention_args args;
    const program code = plan_attention(job, true, &args);
    args.grad_heads = heads_of(&call->inputs[GRAD], 1);
    args.grad = last_matrix(call->inputs[GRAD], 0);
    args.output = call->inputs[OUTPUT]->data;
    args.terms = call->inputs[TERMS]->data;
    args.q_grad = call->outputs[HEAD_QUERIES]->data;
    args.k_grad = call->outputs[HEAD_KEYS]->data;
    args.v_grad = call->outputs[HEAD_VALUES]->data;
    args.expected =
        cuda_scratch(job, args.heads.cells * args.queries, dtype_size(call->inputs[TERMS]->dtype));
    cuda_launch_blocks(job, code, "find_expected", args.heads.cells * args.query_tiles, &args);
    cuda_launch_blocks(job, code, "attend_back",
                       args.heads.cells * (args.key_tiles + args.query_tiles) * args.col_tiles, &args);
}
