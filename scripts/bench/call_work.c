/* A case of the sweep, through the C API. sweep_cases.py describes its file. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scripts/bench/works.h"

static neap_context *context;
static const neap_op *op, *multiply, *sum;
static char text[1024];
static const char *device;
static neap_value args[NEAP_MAX_PARAMS];
static int64_t integers[NEAP_MAX_RANK];
static neap_tensor *tensors[MAX_INPUTS], *wrt[MAX_INPUTS], *weights;
static int arg_count, tensor_count, wrt_count;

static neap_value read_integers(char *list, int64_t *out) {
    int count = 0;
    for (char *own; count < NEAP_MAX_RANK && (own = strsep(&list, ","));)
        out[count++] = strtoll(own, nullptr, 10);
    return neap_integers(out, count);
}

static neap_tensor *read_tensor(char *fields, neap_tensor *input) {
    const char *dtype = strsep(&fields, ":"), *turned = strsep(&fields, ":");
    int64_t shape[NEAP_MAX_RANK];
    neap_tensor **own = &tensors[tensor_count++];
    replace(own, CALL("to", neap_arg(input), neap_string(device)));
    replace(own, CALL("cast", neap_arg(*own), neap_string(dtype)));
    if (*turned == '1')
        replace(own, CALL("transpose", neap_arg(*own), neap_integer(-1), neap_integer(-2)));
    replace(own, CALL("expand", neap_arg(*own), read_integers(fields, shape)));
    if (strstr(dtype, "float"))
        wrt[wrt_count++] = *own;
    return *own;
}

static neap_value read_argument(char **words, neap_tensor **inputs) {
    char *rest = strsep(words, " ");
    const char *kind = strsep(&rest, ":");
    if (strcmp(kind, "tensor") == 0)
        return neap_arg(read_tensor(rest, inputs[tensor_count]));
    if (strcmp(kind, "list") == 0) {
        const neap_value list = neap_tensors(tensors + tensor_count, (int)strtol(rest, nullptr, 10));
        for (int i = 0; i < list.count; i++)
            read_argument(words, inputs);
        return list;
    }
    if (strcmp(kind, "integers") == 0)
        return read_integers(rest, integers);
    if (strcmp(kind, "number") == 0)
        return neap_real(strtod(rest, nullptr));
    if (strcmp(kind, "string") == 0)
        return neap_string(rest);
    return strcmp(kind, "flag") == 0 ? neap_boolean(true) : neap_none();
}

static void forward(neap_tensor **results) {
    must(neap_apply(context, op, args, arg_count, results));
    if (!results[0])
        results[0] = neap_retain(tensors[0]);
}

static void backward(neap_tensor **results) {
    neap_tape *tape;
    neap_tensor *made[NEAP_MAX_RESULTS + 2] = {nullptr}, **product = made + NEAP_MAX_RESULTS,
                                         **loss = product + 1;
    must(neap_tape_begin(context, wrt, wrt_count, &tape));
    forward(made);
    must(neap_apply(context, multiply, (neap_value[]){neap_arg(made[0]), neap_arg(weights)}, 2, product));
    must(neap_apply(context, sum, (neap_value[]){neap_arg(*product)}, 1, loss));
    for (int i = 0; i <= NEAP_MAX_RESULTS; i++)
        neap_release(made[i]);
    must(neap_tape_gradients(tape, *loss, results));
    neap_tape_free(tape);
    neap_release(*loss);
}

work prepare_call(neap_context *given_context, neap_tensor **inputs) {
    FILE *file = fopen("call.txt", "r");
    const bool was_read = file && fgets(text, sizeof text, file);
    if (!file || fclose(file) != 0 || !was_read)
        must(neap_fail(NEAP_IO, "cannot read call.txt"));
    context = given_context;
    char *words = text;
    op = neap_op_find(strsep(&words, " "));
    const bool is_forward = strcmp(strsep(&words, " "), "forward") == 0;
    device = strsep(&words, " ");
    for (arg_count = tensor_count = wrt_count = 0; words; arg_count++)
        args[arg_count] = read_argument(&words, inputs);
    if (is_forward)
        return forward;
    multiply = neap_op_find("mul");
    sum = neap_op_find("sum");
    neap_tensor *results[NEAP_MAX_RESULTS] = {nullptr};
    forward(results);
    replace(&weights, CALL("clone", neap_arg(results[0])));
    for (int i = 0; i < NEAP_MAX_RESULTS; i++)
        neap_release(results[i]);
    return backward;
}
