/* The benchmark's kinds of work, through the C API. A failure ends the process. */
#ifndef NEAP_BENCH_WORKS_H
#define NEAP_BENCH_WORKS_H

#include "neap.h"

enum { MAX_INPUTS = 32 };

/* Stores its results, of which there are at most NEAP_MAX_RESULTS. */
typedef void (*work)(neap_tensor **results);

/* The inputs must outlast the work, which lasts until the next call. */
work prepare_work(neap_context *context, const char *kind, neap_tensor **inputs, int count);

void must(neap_status status);
/* The same for the models and the chain. NULL for another kind. */
work prepare_graph_work(neap_context *context, const char *kind, neap_tensor **inputs, int count);

/* The same for a case of the sweep. */
work prepare_call(neap_context *context, neap_tensor **inputs);

neap_tensor *call_op(neap_context *own, const char *name, const neap_value *values, int count);
/* With the `context` of the file that uses it. */
#define CALL(name, ...) \
    call_op(context, name, (neap_value[]){__VA_ARGS__}, \
            sizeof((neap_value[]){__VA_ARGS__}) / sizeof(neap_value))
void replace(neap_tensor **place, neap_tensor *tensor);

#endif
