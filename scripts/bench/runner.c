/* The runner for neap through its C API. runners.py describes its commands. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scripts/bench/limits.h"
#include "scripts/bench/works.h"

static neap_context *context;
static neap_tensor *inputs[MAX_INPUTS], *results[NEAP_MAX_RESULTS];

static neap_list *read_list(const char *path) {
    FILE *file = fopen(path, "rb");
    const long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : 0;
    char *bytes = size > 0 ? malloc(size) : nullptr;
    neap_list *list = nullptr;
    const bool was_read = bytes && fseek(file, 0, SEEK_SET) == 0 && fread(bytes, size, 1, file) == 1;
    if (!file || fclose(file) != 0 || !was_read)
        must(neap_fail(NEAP_IO, "cannot read %s", path));
    must(neap_list_decode(context, bytes, size, NEAP_CPU, &list));
    free(bytes);
    return list;
}

static work prepare(const char *kind) {
    neap_list *lists = read_list("inputs.list");
    int count = 0;
    for (; count < neap_list_length(lists) && count < MAX_INPUTS; count++) {
        neap_object own, input;
        must(neap_list_get(context, lists, count + 1, &own));
        must(neap_list_get(context, own.as.list, 1, &input));
        neap_object_release(own);
        neap_release(inputs[count]);
        inputs[count] = input.as.tensor;
    }
    neap_list_release(lists);
    return prepare_work(context, kind, inputs, count);
}

/* Keeps the last call's results. */
static void run(work prepared, long calls) {
    while (prepared && calls-- > 0) {
        for (int i = 0; i < NEAP_MAX_RESULTS && results[i]; i++) {
            neap_release(results[i]);
            results[i] = nullptr;
        }
        prepared(results);
    }
    must(neap_synchronize(context));
}

static void print_samples(const neap_tensor *result) {
    for (int64_t i = 0; i < 32 && neap_layout_of(result)->numel > 0; i++) {
        neap_value sample;
        must(neap_read(result, i * 104729 % neap_layout_of(result)->numel, 1, &sample));
        printf("%.17g ", sample.kind == NEAP_REAL      ? sample.as.real
                         : sample.kind == NEAP_INTEGER ? (double)sample.as.integer
                                                       : sample.as.boolean);
    }
}

int main(void) {
    must(neap_context_new(&context));
    char line[256], command[64], first[64], second[64];
    work prepared = nullptr;
    while (fgets(line, sizeof line, stdin) && sscanf(line, "%63s %63s %63s", command, first, second) > 0) {
        if (strcmp(command, "prepare") == 0) {
            run(prepared = prepare(first), strtol(second, nullptr, 10));
            for (int i = 0; i < NEAP_MAX_RESULTS && results[i]; i++)
                print_samples(results[i]);
        } else if (strcmp(command, "trim") == 0) {
            neap_trim_memory();
        } else if (strcmp(command, "limit") == 0) {
            printf("%g", measure_limit(first, strtol(second, nullptr, 10), neap_threads(context)));
        } else {
            const double started = neap_now();
            run(prepared, strtol(first, nullptr, 10));
            printf("%g", neap_now() - started);
        }
        printf("\n");
        (void)fflush(stdout);
    }
    return 0;
}
