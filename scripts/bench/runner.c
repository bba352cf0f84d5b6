/* The runner for neap through its C API. race.py describes its commands. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "neap.h"
#include "scripts/bench/limits.h"

enum { MAX_INPUTS = 6, PARAMS = 4 };

static neap_context *context;
static neap_tensor *inputs[MAX_INPUTS], *labels, *steps, *averages[PARAMS], *squares[PARAMS];
static const neap_op *op;
static neap_value args[3];
static int arg_count;

static void must(neap_status status) {
    if (status) {
        (void)fprintf(stderr, "%s\n", neap_last_error());
        exit(1);
    }
}

#define CALL(name, ...) \
    call(name, (neap_value[]){__VA_ARGS__}, sizeof((neap_value[]){__VA_ARGS__}) / sizeof(neap_value))

static neap_tensor *call(const char *name, const neap_value *values, int count) {
    neap_tensor *result = NULL;
    must(neap_call(context, name, values, count, &result));
    return result;
}

static void replace(neap_tensor **place, neap_tensor *tensor) {
    neap_release(*place);
    *place = tensor;
}

static neap_tensor *adam_step(void) {
    neap_tensor **params = inputs + 2, *grads[PARAMS];
    neap_tape *tape;
    must(neap_tape_begin(context, params, PARAMS, &tape));
    neap_tensor *x = CALL("linear", neap_arg(inputs[0]), neap_arg(params[0]), neap_arg(params[1]));
    replace(&x, CALL("relu", neap_arg(x)));
    replace(&x, CALL("linear", neap_arg(x), neap_arg(params[2]), neap_arg(params[3])));
    replace(&x, CALL("cross_entropy", neap_arg(x), neap_arg(labels)));
    must(neap_tape_gradients(tape, x, grads));
    neap_tape_free(tape);
    CALL("adam_step", neap_real(1e-5), neap_arg(steps), neap_tensors(params, PARAMS),
         neap_tensors(grads, PARAMS), neap_tensors(averages, PARAMS), neap_tensors(squares, PARAMS));
    for (int i = 0; i < PARAMS; i++)
        neap_release(grads[i]);
    return x;
}

static void prepare_adam(void) {
    replace(&labels, CALL("cast", neap_arg(inputs[1]), neap_string("int64")));
    replace(&steps, CALL("zeros", neap_integers(NULL, 0), neap_string("int64")));
    for (int i = 0; i < PARAMS; i++) {
        replace(&averages[i], CALL("zeros_like", neap_arg(inputs[2 + i])));
        replace(&squares[i], CALL("zeros_like", neap_arg(inputs[2 + i])));
    }
}

static void prepare(const char *kind, int count) {
    for (int i = 0; i < count && i < MAX_INPUTS; i++) {
        char path[] = {(char)('1' + i), '.', 'i', 'd', 'x', '\0'};
        replace(&inputs[i], NULL);
        must(neap_read_idx(context, path, &inputs[i]));
    }
    op = neap_op_find(strncmp(kind, "sum", 3) == 0 ? "sum" : kind);
    if (!op) {
        prepare_adam();
        return;
    }
    for (arg_count = 0; arg_count < count && arg_count < 3; arg_count++)
        args[arg_count] = neap_arg(inputs[arg_count]);
    if (count == 1)
        args[arg_count++] = neap_integer(strcmp(kind, "sum_first") == 0 ? 1 : 2);
}

/* Returns the last result. */
static neap_tensor *run(long calls) {
    neap_tensor *result = NULL;
    while (calls-- > 0) {
        neap_release(result);
        if (op)
            must(neap_apply(context, op, args, arg_count, &result));
        else
            result = adam_step();
    }
    return result;
}

static void print_samples(neap_tensor *result) {
    for (int64_t i = 0; i < 32; i++) {
        neap_value sample;
        must(neap_read(result, i * 104729 % neap_layout_of(result)->numel, 1, &sample));
        printf("%.9g ", sample.as.real);
    }
    neap_release(result);
}

int main(void) {
    must(neap_context_new(&context));
    char line[256], command[64], first[64], second[64];
    while (fgets(line, sizeof line, stdin) && sscanf(line, "%63s %63s %63s", command, first, second) > 0) {
        if (strcmp(command, "prepare") == 0) {
            prepare(first, (int)strtol(second, NULL, 10));
            print_samples(run(10));
        } else if (strcmp(command, "limit") == 0) {
            printf("%g", measure_limit(first, strtol(second, NULL, 10), neap_threads(context)));
        } else {
            const double started = neap_now();
            neap_release(run(strtol(first, NULL, 10)));
            printf("%g", neap_now() - started);
        }
        printf("\n");
        (void)fflush(stdout);
    }
    return 0;
}
