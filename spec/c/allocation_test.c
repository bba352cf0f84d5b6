/* Fails each allocation in turn: of a training step, of the calls on lists, builders and accumulators, and of
 * files. */
#include <string.h>
#include <unistd.h>

#include "runtime/core/heap.h"
#include "spec/c/check.h"

enum { ROWS = 40, COLS = 30, MOST_TENSORS = 128 };

static neap_device device;
#define DEVICE neap_string(neap_device_name(device))

typedef struct trial {
    neap_context *context;
    neap_tensor *made[MOST_TENSORS];
    int count, failures;
} trial;

/* A failure must have changed nothing, so the step just makes the same call again. */
static bool failed(trial *t, neap_status status) {
    if (status && !CHECK(status == NEAP_NO_MEMORY && error_has("out of memory") && ++t->failures == 1))
        abort();
    return status != NEAP_OK;
}

static neap_value call(trial *t, const char *name, const neap_value *args, int count) {
    neap_tensor **out = &t->made[t->count];
    t->count += NEAP_MAX_RESULTS;
    while (failed(t, neap_call(t->context, name, args, count, out)))
        CHECK(out[0] == nullptr && out[1] == nullptr);
    return neap_arg(out[0]);
}

static neap_value loss_of(trial *t, neap_value w) {
    neap_value h = call(t, "linear", ARGS(call(t, "randn", ARGS(SHAPE(ROWS, COLS), neap_none(), DEVICE)), w));
    neap_value total = call(t, "zeros", ARGS(SHAPE(ROWS, COLS), neap_none(), DEVICE));
    call(t, "add_", ARGS(total, call(t, "layer_norm", ARGS(h))));
    neap_tensor *pieces[] = {h.as.tensor, total.as.tensor, h.as.tensor, w.as.tensor, h.as.tensor};
    neap_value joined = call(t, "sort", ARGS(call(t, "cat", ARGS(neap_tensors(pieces, 5)))));
    neap_value rows = call(t, "slice", ARGS(joined, neap_integer(1), neap_integer(39), neap_integer(41)));
    neap_value entropy = call(t, "cross_entropy", ARGS(rows, SHAPE(1, 2, COLS)));
    return call(t, "add",
                ARGS(entropy, call(t, "prod", ARGS(call(t, "std", ARGS(joined, neap_integer(1)))))));
}

/* Returns how many calls failed. */
static int train(neap_context *context, float *weights) {
    trial t = {.context = context};
    neap_set_random_state(context, (neap_random_state){1, 0});
    neap_value w = call(&t, "rand", ARGS(SHAPE(COLS, COLS), neap_none(), DEVICE));
    neap_value velocity = call(&t, "zeros_like", ARGS(w));
    neap_value step = call(&t, "zeros", ARGS(neap_integers(nullptr, 0), neap_string("int64"), DEVICE));
    neap_tape *tape = nullptr;
    while (failed(&t, neap_tape_begin(context, &w.as.tensor, 1, &tape)))
        CHECK(tape == nullptr);
    neap_tensor *loss = loss_of(&t, w).as.tensor, **grad = &t.made[t.count++];
    while (failed(&t, neap_tape_gradients(tape, loss, grad)))
        CHECK(*grad == nullptr);
    neap_tape_free(tape);
    call(&t, "sgd_step",
         ARGS(neap_real(0.1), step, neap_tensors(&w.as.tensor, 1), neap_tensors(grad, 1),
              neap_tensors(&velocity.as.tensor, 1), neap_real(0.9)));
    call(&t, "add_", ARGS(w, call(&t, "transpose", ARGS(w, neap_integer(1), neap_integer(2)))));
    neap_readback *readback;
    neap_tensor **result = &t.made[t.count++];
    while (failed(&t, neap_readback_start(context, w.as.tensor, &readback)))
        CHECK(*result == nullptr);
    CHECK(neap_readback_result(readback, result) == NEAP_OK);
    neap_readback_release(readback);
    memcpy(weights, neap_layout_of(*result)->data, sizeof(float) * COLS * COLS);
    for (int i = 0; i < t.count; i++)
        neap_release(t.made[i]);
    return t.failures;
}

static neap_value drawn(trial *t, neap_value shape) {
    return call(t, "randn", ARGS(shape, neap_none(), DEVICE));
}

/* Halves and a transposed input make the kernels take scratch for copies too. */
static neap_value through_layers(trial *t, neap_value w, neap_value mean, neap_value variance) {
    const neap_value none = neap_none(), half = neap_string("float16");
    neap_value h = call(t, "reshape", ARGS(w, SHAPE(1, 4, 15, 15)));
    h = call(t, "conv2d", ARGS(h, call(t, "reshape", ARGS(w, SHAPE(9, 4, 5, 5))), none, SHAPE(2), SHAPE(2)));
    h = call(t, "cast", ARGS(call(t, "mul", ARGS(h, neap_real(0.1))), half));
    h = call(t, "transpose", ARGS(h, neap_integer(3), neap_integer(4)));
    h = call(t, "batch_norm", ARGS(h, mean, variance, none, none, neap_boolean(true)));
    h = call(t, "avg_pool2d", ARGS(call(t, "max_pool2d", ARGS(h, SHAPE(2), SHAPE(1))), SHAPE(2), SHAPE(1)));
    h = call(t, "rms_norm", ARGS(call(t, "attention", ARGS(h, h, call(t, "dropout", ARGS(h))))));
    h = call(t, "embedding_bag",
             ARGS(SHAPE(1, 5, 2), call(t, "reshape", ARGS(h, SHAPE(54, 6))), SHAPE(1, 3)));
    return call(t, "huber_loss", ARGS(h, neap_real(1)));
}

#define RETRY(t, call) \
    while (failed(t, call)) { \
    }

static neap_tensor **next_tensor(trial *t) {
    return &t->made[t->count++];
}

static int use_layers(neap_context *context, float *results) {
    trial t = {.context = context};
    neap_set_random_state(context, (neap_random_state){1, 0});
    neap_value w = drawn(&t, SHAPE(COLS, COLS)), mean = drawn(&t, SHAPE(9)), variance = drawn(&t, SHAPE(9));
    neap_tape *tape;
    RETRY(&t, neap_tape_begin(context, &w.as.tensor, 1, &tape))
    neap_tensor *loss = through_layers(&t, w, mean, variance).as.tensor, **grad = next_tensor(&t);
    RETRY(&t, neap_tape_gradients(tape, loss, grad))
    neap_tape_free(tape);
    memcpy(results, neap_layout_of(*grad)->data, sizeof(float) * COLS * COLS);
    memcpy(results, neap_layout_of(mean.as.tensor)->data, sizeof(float) * 9);
    for (int i = 0; i < t.count; i++)
        neap_release(t.made[i]);
    return t.failures;
}

static neap_tensor *through_lists(trial *t, neap_tensor *x) {
    neap_context *context = t->context;
    neap_list *lists[6];
    neap_object inner, popped, named;
    neap_tensor **bytes = next_tensor(t), **stacked = next_tensor(t);
    neap_tensor *row = call(t, "ones", ARGS(SHAPE(COLS), neap_none(), DEVICE)).as.tensor;
    RETRY(t, neap_list_from_tensor(context, x, &lists[0]))
    for (int i = 0; i < 3; i++)
        RETRY(t, neap_list_push(context, lists[0], neap_object_of(NEAP_OBJECT_TENSOR, row)))
    RETRY(t, neap_list_new(context, &(neap_list_type){.holds_lists = true, .device = device}, 20, &lists[1]))
    RETRY(t, neap_list_set(context, lists[1], 17, neap_object_of(NEAP_OBJECT_LIST, lists[0])))
    RETRY(t, neap_list_detach(context, lists[1], &lists[2]))
    RETRY(t, neap_list_encode(context, lists[2], bytes))
    const neap_layout *encoded = neap_layout_of(*bytes);
    RETRY(t, neap_list_decode(context, encoded->data, encoded->numel, device, &lists[3]))
    RETRY(t, neap_list_add(context, lists[1], lists[3], &lists[4]))
    RETRY(t, neap_list_get(context, lists[4], 17, &inner))
    RETRY(t, neap_publish(context, "allocation", inner, &named))
    CHECK(neap_unpublish("allocation"));
    lists[5] = named.as.list;
    RETRY(t, neap_list_pop(context, lists[5], &popped))
    RETRY(t, neap_list_set(context, lists[5], 2, popped))
    RETRY(t, neap_list_stack(context, lists[5], COLS + 2, stacked))
    neap_object_release(inner);
    neap_object_release(popped);
    for (int i = 0; i < 6; i++)
        neap_list_release(lists[i]);
    return *stacked;
}

static neap_tensor *through_a_builder(trial *t, neap_tensor *x) {
    neap_concat_builder *builder;
    neap_tensor **result = next_tensor(t);
    RETRY(t, neap_concat_builder_new(t->context, NEAP_FLOAT32, device, 2, (int64_t[]){3, COLS}, &builder))
    for (int row = 1; row <= 3; row++) {
        neap_value part =
            call(t, "slice", ARGS(neap_arg(x), neap_integer(1), neap_integer(row), neap_integer(row)));
        RETRY(t, neap_concat_builder_update(t->context, builder, -row, part.as.tensor))
    }
    RETRY(t, neap_concat_builder_finish(t->context, builder, result))
    neap_concat_builder_release(builder);
    return *result;
}

/* Sums the rows of `x`, which must not be differentiated, into `out`. */
static void through_accumulators(trial *t, neap_tensor *x, float *out) {
    const neap_slot_shapes shapes = {1, 1, {COLS}, {COLS}};
    const neap_stats batch = {
        call(t, "range",
             ARGS(neap_integer(1), neap_integer(COLS), neap_integer(1), neap_string("int32"), DEVICE))
            .as.tensor,
        call(t, "zeros", ARGS(SHAPE(COLS, 2), neap_string("int64"), DEVICE)).as.tensor, x, x};
    neap_accumulator *first, *second;
    neap_stats summaries[3];
    neap_accumulator_counts counts;
    RETRY(t, neap_accumulator_new(t->context, &shapes, 0, &first))
    RETRY(t, neap_accumulator_new(t->context, &shapes, 0, &second))
    neap_addition additions[] = {{first, batch, false}, {second, batch, false}, {first, batch, false}};
    RETRY(t, neap_accumulate(t->context, 0, additions, 3))
    RETRY(t, neap_accumulator_serialize(t->context, first, &summaries[0], &counts))
    RETRY(t, neap_accumulator_deserialize(t->context, second, &summaries[0], 0, counts.num_updates))
    RETRY(t, neap_accumulate(t->context, 0, additions, 3))
    RETRY(t, neap_accumulator_flush(t->context, second, 0, 1, &summaries[1], &counts))
    RETRY(t, neap_make_summary(t->context, &summaries[1], &summaries[2]))
    CHECK(counts.num_updates == 3 && neap_accumulator_counts_of(first).num_updates == 4);
    memcpy(out, neap_layout_of(summaries[2].gradients)->data, sizeof(float) * COLS * COLS);
    for (int i = 0; i < 3; i++)
        neap_stats_release(&summaries[i]);
    neap_accumulator_release(first);
    neap_accumulator_release(second);
}

static neap_tensor *through_sparse_ops(trial *t, neap_tensor *x) {
    neap_value values =
        call(t, "flatten", ARGS(call(t, "roll", ARGS(neap_arg(x), neap_integer(1), SHAPE(2)))));
    neap_value rows =
        call(t, "randint", ARGS(neap_integer(1), neap_integer(900), SHAPE(3 * COLS, 1), neap_none(), DEVICE));
    neap_value indices = call(t, "sparse_fill_empty_rows", ARGS(rows, values, SHAPE(900), neap_real(1)));
    neap_value filled = neap_arg(t->made[t->count - NEAP_MAX_RESULTS + 1]);
    neap_value dense = call(t, "sparse_to_dense", ARGS(indices, filled, SHAPE(900)));
    return call(t, "matmul", ARGS(dense, dense)).as.tensor;
}

static int use_objects(neap_context *context, float *sums) {
    trial t = {.context = context};
    neap_set_random_state(context, (neap_random_state){1, 0});
    neap_tensor *x = call(&t, "rand", ARGS(SHAPE(COLS, COLS), neap_none(), DEVICE)).as.tensor,
                **grad = next_tensor(&t);
    neap_tape *tape;
    RETRY(&t, neap_tape_begin(context, &x, 1, &tape))
    neap_tensor *loss = through_sparse_ops(&t, through_a_builder(&t, through_lists(&t, x)));
    RETRY(&t, neap_tape_gradients(tape, loss, grad))
    neap_tape_free(tape);
    through_accumulators(&t, *grad, sums);
    CHECK(sums[0] > 0);
    for (int i = 0; i < t.count; i++)
        neap_release(t.made[i]);
    return t.failures;
}

static neap_tensor *through_tensor_files(trial *t, const char *path, neap_tensor *x) {
    neap_context *context = t->context;
    neap_tensor *turned = call(t, "transpose", ARGS(neap_arg(x), neap_integer(1), neap_integer(2))).as.tensor;
    const neap_archive archive = {(neap_named_tensor[]){{"a", turned}, {"b", x}}, 2,
                                  &(neap_metadata){"k", "v"}, 1};
    neap_archive *loaded, *decoded;
    neap_tensor **bytes = next_tensor(t), **array = next_tensor(t);
    RETRY(t, neap_save(context, path, &archive))
    RETRY(t, neap_load(context, path, device, &loaded))
    RETRY(t, neap_encode(context, loaded, bytes))
    const neap_layout *encoded = neap_layout_of(*bytes);
    RETRY(t, neap_decode(context, encoded->data, encoded->numel, device, &decoded))
    RETRY(t, neap_save_npy(context, path, decoded->tensors[0].tensor))
    RETRY(t, neap_load_npy(context, path, NEAP_CPU, array))
    neap_archive_free(loaded);
    neap_archive_free(decoded);
    return *array;
}

static int use_files(neap_context *context, float *results) {
    trial t = {.context = context};
    char path[] = "/tmp/neap-allocation-XXXXXX";
    CHECK(close(mkstemp(path)) == 0);
    neap_set_random_state(context, (neap_random_state){1, 0});
    neap_tensor *x = call(&t, "rand", ARGS(SHAPE(COLS, COLS), neap_none(), DEVICE)).as.tensor;
    memcpy(results, neap_layout_of(through_tensor_files(&t, path, x))->data, sizeof(float) * COLS * COLS);
    unlink(path);
    const char *table = "Title\n;a long name for a column;b;\n;1,5;2;\n;3;\"4\";\n\n", *text = "{\"a\": [7]}";
    neap_csv *csv;
    neap_json *json;
    RETRY(&t, neap_decode_csv(context, table, strlen(table), nullptr, &csv))
    RETRY(&t, neap_decode_json(text, strlen(text), &json))
    memcpy(results, neap_layout_of(csv->matrix)->data, sizeof(float) * 4);
    CHECK(results[3] == 4 && strcmp(csv->names[1], "b") == 0 &&
          json->items[0].items[0].value.as.integer == 7);
    neap_csv_free(csv);
    neap_json_free(json);
    for (int i = 0; i < t.count; i++)
        neap_release(t.made[i]);
    return t.failures;
}

static void fail_each_allocation(neap_context *context, int (*run)(neap_context *context, float *results)) {
    static float expected[COLS * COLS], got[COLS * COLS];
    CHECK(run(context, expected) == 0);
    long nth = 0;
    for (int failures = 1; failures == 1;) {
        neap_trim_memory();
        heap_failure_countdown = ++nth;
        failures = run(context, got);
        CHECK(failures == (heap_failure_countdown == 0));
        heap_failure_countdown = 0;
        for (int i = 0; i < COLS * COLS; i++)
            CHECK(got[i] == expected[i]);
        CHECK(neap_live_bytes(context) == 0);
    }
    CHECK(nth > 50);
}

TEST(a_failed_allocation_changes_and_leaks_nothing_in_training) {
    fail_each_allocation(context, train);
}

TEST(a_failed_allocation_changes_and_leaks_nothing_in_layers) {
    fail_each_allocation(context, use_layers);
}

TEST(a_failed_allocation_changes_and_leaks_nothing_in_objects) {
    fail_each_allocation(context, use_objects);
}

TEST(a_failed_allocation_changes_and_leaks_nothing_in_files) {
    fail_each_allocation(context, use_files);
}

CUDA_TEST(a_failed_allocation_changes_and_leaks_nothing_on_the_gpu) {
    device = NEAP_CUDA;
    fail_each_allocation(context, train);
    fail_each_allocation(context, use_objects);
    fail_each_allocation(context, use_files);
    device = NEAP_CPU;
}

TEST(a_context_may_fail_to_start) {
    for (long nth = 1; nth <= 1 + NEAP_DEVICE_COUNT; nth++) {
        neap_context *other = nullptr;
        heap_failure_countdown = nth;
        CHECK(neap_context_new(&other) == NEAP_NO_MEMORY && other == nullptr);
    }
}
