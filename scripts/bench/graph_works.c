/* The benchmark's models and chain of elementwise ops, through the C API: eager, compiled or frozen. */
#include <string.h>

#include "scripts/bench/works.h"

static neap_context *context;
static neap_tensor **inputs, **params, *steps, *averages[MAX_INPUTS], *squares[MAX_INPUTS], *logits;
static int param_count;
static neap_graph *graph;
static neap_plan *plan;
static work body;

static neap_tensor *(*forward)(neap_tensor *x);

#define SIZES(...) neap_integers((int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Replaces x with the result of a layer whose weight is parameter i. */
static void layer(const char *op, neap_tensor **x, int i) {
    replace(x, CALL(op, neap_arg(*x), neap_arg(params[i]), neap_arg(params[i + 1])));
}

static neap_tensor *mlp(neap_tensor *x) {
    neap_retain(x);
    for (int i = 0; i < param_count; i += 2) {
        if (i > 0)
            replace(&x, CALL("relu", neap_arg(x)));
        layer("linear", &x, i);
    }
    return x;
}

static neap_tensor *cnn(neap_tensor *x) {
    neap_retain(x);
    for (int i = 0; i < 4; i += 2) {
        replace(&x, CALL("conv2d", neap_arg(x), neap_arg(params[i]), neap_arg(params[i + 1]), neap_none(),
                         neap_integer(1)));
        replace(&x, CALL("relu", neap_arg(x)));
        replace(&x, CALL("max_pool2d", neap_arg(x), neap_integer(2)));
    }
    replace(&x, CALL("flatten", neap_arg(x), neap_integer(2)));
    layer("linear", &x, 4);
    return x;
}

static void attend(neap_tensor **x) {
    const int64_t *shape = neap_layout_of(inputs[0])->shape;
    neap_tensor *parts[3];
    replace(x, CALL("reshape", neap_arg(*x), SIZES(shape[0], shape[1], 3, 4, -1)));
    replace(x, CALL("permute", neap_arg(*x), SIZES(3, 1, 4, 2, 5)));
    for (int i = 0; i < 3; i++)
        parts[i] = CALL("select", neap_arg(*x), neap_integer(1), neap_integer(i + 1));
    replace(
        x, CALL("attention", neap_arg(parts[0]), neap_arg(parts[1]), neap_arg(parts[2]), neap_boolean(true)));
    for (int i = 0; i < 3; i++)
        neap_release(parts[i]);
    replace(x, CALL("transpose", neap_arg(*x), neap_integer(2), neap_integer(3)));
    replace(x, CALL("flatten", neap_arg(*x), neap_integer(3)));
}

/* Each half of a block is a norm and two linear layers, with attention or GELU between them. */
static neap_tensor *transformer(neap_tensor *ids) {
    neap_tensor *x = CALL("embedding", neap_arg(ids), neap_arg(params[0]));
    replace(&x, CALL("add", neap_arg(x), neap_arg(params[1])));
    for (int i = 2; i < param_count - 4; i += 6) {
        neap_tensor *branch = neap_retain(x);
        layer("layer_norm", &branch, i);
        layer("linear", &branch, i + 2);
        if (i % 12 == 2)
            attend(&branch);
        else
            replace(&branch, CALL("gelu", neap_arg(branch), neap_string("tanh")));
        layer("linear", &branch, i + 4);
        replace(&x, CALL("add", neap_arg(x), neap_arg(branch)));
        neap_release(branch);
    }
    layer("layer_norm", &x, param_count - 4);
    layer("linear", &x, param_count - 2);
    replace(&x, CALL("flatten", neap_arg(x), neap_integer(1), neap_integer(2)));
    return x;
}

static void adam_step(neap_tensor **results) {
    neap_tensor *grads[MAX_INPUTS];
    neap_tape *tape;
    must(neap_tape_begin(context, params, param_count, &tape));
    results[0] = forward(inputs[0]);
    replace(results, CALL("cross_entropy", neap_arg(results[0]), neap_arg(inputs[1])));
    must(neap_tape_gradients(tape, results[0], grads));
    neap_tape_free(tape);
    CALL("adam_step", neap_real(1e-7), neap_arg(steps), neap_tensors(params, param_count),
         neap_tensors(grads, param_count), neap_tensors(averages, param_count),
         neap_tensors(squares, param_count));
    for (int i = 0; i < param_count; i++)
        neap_release(grads[i]);
}

static work prepare_adam(void) {
    replace(&steps, CALL("zeros", neap_integers(nullptr, 0), neap_string("int64")));
    for (int i = 0; i < param_count; i++) {
        replace(&averages[i], CALL("zeros_like", neap_arg(params[i])));
        replace(&squares[i], CALL("zeros_like", neap_arg(params[i])));
    }
    return adam_step;
}

static void chain(neap_tensor **results) {
    neap_tensor *gate = CALL("sigmoid", neap_arg(inputs[0]));
    results[0] = CALL("mul", neap_arg(inputs[0]), neap_arg(inputs[1]));
    replace(results, CALL("add", neap_arg(results[0]), neap_arg(inputs[2])));
    replace(results, CALL("tanh", neap_arg(results[0])));
    replace(results, CALL("mul", neap_arg(results[0]), neap_arg(gate)));
    neap_release(gate);
}

static void run_compiled(neap_tensor **results) {
    must(neap_graph_begin(graph));
    body(results);
    must(neap_graph_end(graph));
}

static work compiled(work given) {
    body = given;
    neap_graph_release(graph);
    must(neap_graph_new(context, &graph));
    return run_compiled;
}

static void infer(neap_tensor **results) {
    must(neap_plan_run(plan, inputs, 1, &logits, 1));
    results[0] = neap_retain(logits);
}

static work prepare_inference(void) {
    neap_tensor *x;
    neap_plan_release(plan);
    must(neap_freeze_begin(context, inputs, 1, &x, &plan));
    replace(&x, forward(x));
    must(neap_freeze_end(plan, &x, 1));
    neap_release(x);
    replace(&logits, forward(inputs[0]));
    replace(&logits, CALL("zeros_like", neap_arg(logits)));
    return infer;
}

work prepare_graph_work(neap_context *given_context, const char *kind, neap_tensor **given_inputs,
                        int count) {
    context = given_context;
    inputs = given_inputs;
    params = inputs + 2;
    param_count = count - 2;
    forward = strcmp(kind, "cnn") == 0 ? cnn : strcmp(kind, "transformer") == 0 ? transformer : mlp;
    if (strcmp(kind, "adam") == 0)
        return prepare_adam();
    if (strcmp(kind, "compiled_adam") == 0 || forward != mlp)
        return compiled(prepare_adam());
    if (strcmp(kind, "chain") == 0)
        return compiled(chain);
    return strcmp(kind, "inference") == 0 ? prepare_inference() : nullptr;
}
