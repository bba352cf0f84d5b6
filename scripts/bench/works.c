/* The benchmark's kinds of work, through the C API. */
#include "scripts/bench/works.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ROWS = 10000 };

static neap_context *context;
static neap_tensor **inputs, *rows[MAX_ROWS];
static const neap_op *op;
static neap_forest *forest;
static neap_value args[MAX_INPUTS];
static int arg_count, row_count;

void must(neap_status status) {
    if (status) {
        (void)fprintf(stderr, "%s\n", neap_last_error());
        exit(1);
    }
}

neap_tensor *call_op(neap_context *own, const char *name, const neap_value *values, int count) {
    neap_tensor *result = nullptr;
    must(neap_call(own, name, values, count, &result));
    return result;
}

void replace(neap_tensor **place, neap_tensor *tensor) {
    neap_release(*place);
    *place = tensor;
}

/* Gives each row of the first input a tensor of its own. */
static void prepare_rows(bool keeps_dimension) {
    row_count = (int)neap_layout_of(inputs[0])->shape[0];
    if (row_count > MAX_ROWS)
        must(neap_fail(NEAP_INVALID, "the runner has room for %d rows", MAX_ROWS));
    for (int i = 0; i < row_count; i++) {
        const neap_value matrix = neap_arg(inputs[0]), first = neap_integer(1), row = neap_integer(i + 1);
        replace(&rows[i], keeps_dimension ? CALL("slice", matrix, first, row, row)
                                          : CALL("select", matrix, first, row));
        replace(&rows[i], CALL("clone", neap_arg(rows[i])));
    }
}

static void push_and_stack(neap_tensor **results) {
    neap_list *list;
    must(neap_list_new(context, &(neap_list_type){.dtype = NEAP_FLOAT32, .rank = NEAP_UNKNOWN}, 0, &list));
    for (int i = 0; i < row_count; i++)
        must(neap_list_push(context, list, neap_object_of(NEAP_OBJECT_TENSOR, rows[i])));
    must(neap_list_stack(context, list, NEAP_UNKNOWN, results));
    neap_list_release(list);
}

static void accumulate_and_flush(neap_tensor **results) {
    neap_addition addition = {.batch = {inputs[0], inputs[1], inputs[2], inputs[3]}};
    neap_stats summary;
    neap_accumulator_counts counts;
    must(neap_accumulator_new(context, &(neap_slot_shapes){}, 0, &addition.accumulator));
    must(neap_accumulate(context, 0, &addition, 1));
    must(neap_accumulator_flush(context, addition.accumulator, 0, 1, &summary, &counts));
    neap_accumulator_release(addition.accumulator);
    results[0] = summary.partition_ids;
    results[1] = summary.feature_ids;
    results[2] = summary.gradients;
    results[3] = summary.hessians;
}

static void boost(neap_tensor **results) {
    enum { ROUNDS = 100 };
    neap_boost_options options = neap_boost_defaults();
    options.objective = NEAP_BINARY;
    options.learning_rate = 0.1;
    neap_booster *booster;
    must(neap_booster_new(context, &options, &(neap_boost_data){inputs[0], inputs[1], nullptr}, nullptr,
                          &booster));
    for (int round = 0; round < ROUNDS; round++)
        must(neap_booster_round(booster, nullptr, nullptr));
    neap_forest_release(forest);
    must(neap_booster_forest(booster, ROUNDS, &forest));
    must(neap_forest_save(context, "neap.json", forest));
    neap_booster_release(booster);
    results[0] = nullptr;
}

static void predict(neap_tensor **results) {
    must(neap_forest_predict(context, forest, inputs[0], false, results));
}

static void apply_op(neap_tensor **results) {
    must(neap_apply(context, op, args, arg_count, results));
}

/* The kinds that are one op on the inputs, and perhaps a number after them. */
static work prepare_op(const char *kind, int count) {
    static const struct {
        const char *kind, *op;
        double number;
    } kinds[] = {{"softmax", "softmax", 2},
                 {"sum_first", "sum", 1},
                 {"sum_last", "sum", 2},
                 {"fill", "sparse_fill_empty_rows", 0.5},
                 {"fill_grad", "sparse_fill_empty_rows_grad", 0}};
    op = neap_op_find(kind);
    for (arg_count = 0; arg_count < count; arg_count++)
        args[arg_count] = neap_arg(inputs[arg_count]);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(kind, kinds[i].kind) != 0)
            continue;
        op = neap_op_find(kinds[i].op);
        if (kinds[i].number != 0)
            args[arg_count++] = neap_real(kinds[i].number);
    }
    return apply_op;
}

work prepare_work(neap_context *given_context, const char *kind, neap_tensor **given_inputs, int count) {
    context = given_context;
    inputs = given_inputs;
    const work of_graphs = prepare_graph_work(context, kind, inputs, count);
    if (of_graphs)
        return of_graphs;
    if (strcmp(kind, "call") == 0)
        return prepare_call(context, inputs);
    if (strcmp(kind, "boost") == 0)
        return boost;
    if (strcmp(kind, "predict") == 0) {
        neap_forest_release(forest);
        must(neap_forest_load(context, "neap.json", false, &forest));
        return predict;
    }
    if (strcmp(kind, "pushes") == 0) {
        prepare_rows(false);
        return push_and_stack;
    }
    if (strcmp(kind, "concat") == 0) {
        prepare_rows(true);
        op = neap_op_find("parallel_concat");
        args[0] = neap_tensors(rows, row_count);
        arg_count = 1;
        return apply_op;
    }
    return strcmp(kind, "accumulate") == 0 ? accumulate_and_flush : prepare_op(kind, count);
}
