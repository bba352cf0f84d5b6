/* Objects that several threads use at once. CI also runs these under ThreadSanitizer. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "spec/c/check.h"

enum { WORKERS = 8 };

typedef struct worker {
    pthread_t thread;
    int number; /* from 0 */
    void (*run)(neap_context *context, int number);
} worker;

static atomic_int workers_left;

static void *run_worker(void *own) {
    const worker *w = own;
    neap_context *context = nullptr;
    if (CHECK(neap_context_new(&context) == NEAP_OK))
        w->run(context, w->number);
    neap_context_free(context);
    workers_left--;
    return nullptr;
}

static void start_workers(worker *workers, void (*run)(neap_context *context, int number)) {
    workers_left = WORKERS;
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = (worker){.number = i, .run = run};
        CHECK(pthread_create(&workers[i].thread, nullptr, run_worker, &workers[i]) == 0);
    }
}

static void join_workers(worker *workers) {
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i].thread, nullptr);
}

static neap_object must_find(neap_context *context, const char *name) {
    neap_object found;
    CHECK(neap_lookup(context, name, &found) == NEAP_OK && found.kind != NEAP_OBJECT_NONE);
    return found;
}

static void must_publish(neap_context *context, const char *name, neap_object_kind kind, void *object) {
    neap_object published = {NEAP_OBJECT_NONE, {nullptr}};
    CHECK(neap_publish(context, name, neap_object_of(kind, object), &published) == NEAP_OK);
    neap_object_release(published);
}

static const void *data_of(const neap_tensor *tensor) {
    return neap_layout_of(tensor)->data;
}

/* Every batch has a key of its own, and adds 1 to a key that all of them share. */
enum { BATCHES = 300, LEAST_FLUSHES = 50, SHARED_PARTITION = -1 };

static int64_t accepted_at[2][WORKERS][BATCHES]; /* by accumulator: the stamp, or 0 */
static atomic_long flushes;

static neap_stats marked_batch(neap_context *context, int number, int batch) {
    neap_stats stats = {};
    CHECK(!neap_from_data(context, NEAP_INT32, 1, (int64_t[]){2}, (int32_t[]){number, SHARED_PARTITION},
                          &stats.partition_ids) &&
          !neap_from_data(context, NEAP_INT64, 2, (int64_t[]){2, 2}, (int64_t[]){batch, 0, 0, 0},
                          &stats.feature_ids));
    stats.gradients = must_call(context, "ones", ARGS(SHAPE(2)));
    stats.hessians = neap_retain(stats.gradients);
    return stats;
}

/* Half of the workers name the accumulators in the opposite order, which must not deadlock. */
static void add_batches(neap_context *context, int number) {
    neap_object found[] = {must_find(context, "first"), must_find(context, "second")};
    const int swapped = number % 2;
    for (int batch = 0; batch < BATCHES; batch++) {
        while (flushes < batch * LEAST_FLUSHES / BATCHES)
            sched_yield();
        const neap_stats stats = marked_batch(context, number, batch);
        neap_addition additions[] = {{found[swapped].as.accumulator, stats, false},
                                     {found[!swapped].as.accumulator, stats, false}};
        const int64_t stamp = neap_accumulator_counts_of(found[0].as.accumulator).stamp - (batch % 7 == 0);
        CHECK(neap_accumulate(context, stamp, additions, 2) == NEAP_OK);
        for (int i = 0; i < 2; i++)
            accepted_at[i ^ swapped][number][batch] = additions[i].accepted ? stamp : 0;
        neap_stats_release(&stats);
    }
    neap_object_release(found[0]);
    neap_object_release(found[1]);
}

static void flush_into(neap_context *context, neap_accumulator *accumulator, int64_t stamp,
                       int64_t flushed_at[WORKERS][BATCHES]) {
    neap_stats summary;
    neap_accumulator_counts counts;
    if (!CHECK(neap_accumulator_flush(context, accumulator, stamp, stamp + 1, &summary, &counts) == NEAP_OK))
        return;
    const int32_t *partitions = data_of(summary.partition_ids);
    const int64_t *features = data_of(summary.feature_ids);
    const float *sums = data_of(summary.gradients);
    CHECK(counts.keys == counts.num_updates + (counts.num_updates > 0));
    CHECK(counts.keys == 0 || (partitions[0] == SHARED_PARTITION && sums[0] == counts.num_updates));
    for (int64_t i = 1; i < counts.keys; i++) {
        CHECK(sums[i] == 1 && flushed_at[partitions[i]][features[2 * i]] == 0);
        flushed_at[partitions[i]][features[2 * i]] = stamp;
    }
    neap_stats_release(&summary);
}

TEST(every_accepted_batch_is_in_exactly_one_flush) {
    static int64_t flushed_at[2][WORKERS][BATCHES];
    static const char *const names[] = {"first", "second"};
    neap_accumulator *accumulators[2];
    for (int i = 0; i < 2; i++) {
        CHECK(neap_accumulator_new(context, &(neap_slot_shapes){}, 1, &accumulators[i]) == NEAP_OK);
        must_publish(context, names[i], NEAP_OBJECT_ACCUMULATOR, accumulators[i]);
    }
    worker workers[WORKERS];
    start_workers(workers, add_batches);
    for (bool last = false; !last; flushes++) {
        sched_yield();
        last = workers_left == 0;
        for (int i = 0; i < 2; i++)
            flush_into(context, accumulators[i], flushes + 1, flushed_at[i]);
    }
    join_workers(workers);
    CHECK(memcmp(accepted_at, flushed_at, sizeof flushed_at) == 0);
    int accepted = 0;
    for (int w = 0; w < WORKERS; w++)
        for (int batch = 0; batch < BATCHES; batch++)
            accepted += accepted_at[0][w][batch] != 0;
    CHECK(accepted > 0 && accepted < WORKERS * BATCHES);
    for (int i = 0; i < 2; i++) {
        CHECK(neap_unpublish(names[i]));
        neap_accumulator_release(accumulators[i]);
    }
}

enum { LARGE_BATCH = 140000 };

/* Odd workers have too many keys for parts, so that both ways of summing meet on the pool. */
static void add_large_batch(neap_context *context, int number) {
    neap_addition addition = {must_find(context, "large").as.accumulator, {}, false};
    neap_stats *stats = &addition.batch, summary = {};
    neap_accumulator_counts counts;
    stats->partition_ids = must_call(context, "randint",
                                     ARGS(neap_integer(1), neap_integer(number % 2 ? 50000 : 9),
                                          SHAPE(LARGE_BATCH), neap_string("int32")));
    stats->feature_ids = must_call(context, "zeros", ARGS(SHAPE(LARGE_BATCH, 2), neap_string("int64")));
    stats->hessians = neap_retain(stats->gradients = must_call(context, "ones", ARGS(SHAPE(LARGE_BATCH))));
    CHECK(!neap_set_threads(context, 3) && !neap_accumulate(context, 0, &addition, 1) && addition.accepted);
    CHECK(neap_accumulator_serialize(context, addition.accumulator, &summary, &counts) == NEAP_OK);
    CHECK(take_real(must_call(context, "sum", ARGS(neap_arg(summary.gradients)))) ==
          counts.num_updates * LARGE_BATCH);
    neap_stats_release(&summary);
    neap_stats_release(stats);
    neap_accumulator_release(addition.accumulator);
}

TEST(a_summary_never_holds_part_of_a_batch) {
    neap_accumulator *accumulator;
    worker workers[WORKERS];
    CHECK(neap_accumulator_new(context, &(neap_slot_shapes){}, 0, &accumulator) == NEAP_OK);
    must_publish(context, "large", NEAP_OBJECT_ACCUMULATOR, accumulator);
    start_workers(workers, add_large_batch);
    join_workers(workers);
    CHECK(neap_accumulator_counts_of(accumulator).num_updates == WORKERS && neap_unpublish("large"));
    neap_accumulator_release(accumulator);
}

/* Row 1 is written by every worker. Each also has rows of its own. */
enum { ROWS_EACH = 20, ROWS = 1 + WORKERS * ROWS_EACH, WIDTH = 3000 };

static void write_rows(neap_context *context, int number) {
    neap_concat_builder *builder = must_find(context, "rows").as.concat_builder;
    for (int row = 2 + number; row <= ROWS; row += WORKERS) {
        neap_tensor *filled = must_call(context, "full", ARGS(SHAPE(1, WIDTH), neap_real(row)));
        CHECK(!neap_concat_builder_update(context, builder, 1, filled) &&
              !neap_concat_builder_update(context, builder, row, filled));
        neap_release(filled);
    }
    neap_concat_builder_release(builder);
}

TEST(a_builder_finishes_only_once_every_thread_has_written) {
    neap_concat_builder *builder;
    neap_tensor *result = nullptr;
    worker workers[WORKERS];
    CHECK(neap_concat_builder_new(context, NEAP_FLOAT32, NEAP_CPU, 2, (int64_t[]){ROWS, WIDTH}, &builder) ==
          NEAP_OK);
    must_publish(context, "rows", NEAP_OBJECT_CONCAT_BUILDER, builder);
    start_workers(workers, write_rows);
    for (bool last = false; !last && !result; sched_yield()) {
        last = workers_left == 0;
        CHECK(!neap_concat_builder_finish(context, builder, &result) || error_has("has not been written"));
    }
    const float *values = CHECK(result != nullptr) ? data_of(result) : nullptr;
    for (int i = 0, row = 1; values && row <= ROWS; i++, row = 1 + i / WIDTH)
        CHECK(values[i] == (row == 1 ? values[0] : row));
    join_workers(workers);
    CHECK(neap_unpublish("rows"));
    neap_concat_builder_release(builder);
    neap_release(result);
}

enum { SNAPSHOT_LENGTH = 100 };

static void push_scalars(neap_context *context, neap_list *list, int value) {
    neap_tensor *scalar = must_call(context, "full", ARGS(neap_integers(nullptr, 0), neap_real(value)));
    for (int i = 0; i < SNAPSHOT_LENGTH; i++)
        CHECK(neap_list_push(context, list, neap_object_of(NEAP_OBJECT_TENSOR, scalar)) == NEAP_OK);
    neap_release(scalar);
}

static double sum_of(neap_context *context, const neap_list *list) {
    neap_tensor *stacked = nullptr;
    CHECK(neap_list_stack(context, list, NEAP_UNKNOWN, &stacked) == NEAP_OK);
    const double sum = take_real(must_call(context, "sum", ARGS(neap_arg(stacked))));
    neap_release(stacked);
    return sum;
}

static void change_snapshot(neap_context *context, int number) {
    for (int round = 0; round < 20; round++) {
        neap_list *list = must_find(context, "list").as.list;
        neap_object last;
        CHECK(neap_list_pop(context, list, &last) == NEAP_OK && take_real(last.as.tensor) == 1);
        push_scalars(context, list, number);
        CHECK(sum_of(context, list) == SNAPSHOT_LENGTH - 1 + SNAPSHOT_LENGTH * number);
        must_publish(context, "contested", NEAP_OBJECT_LIST, list);
        neap_unpublish("contested");
        neap_list_release(list);
    }
}

TEST(versions_of_a_list_change_on_many_threads_at_once) {
    neap_list *list;
    worker workers[WORKERS];
    CHECK(neap_list_new(context, &(neap_list_type){.dtype = NEAP_FLOAT32}, 0, &list) == NEAP_OK);
    push_scalars(context, list, 1);
    must_publish(context, "list", NEAP_OBJECT_LIST, list);
    start_workers(workers, change_snapshot);
    push_scalars(context, list, 2);
    join_workers(workers);
    CHECK(sum_of(context, list) == 3 * SNAPSHOT_LENGTH && neap_unpublish("list"));
    neap_list_release(list);
}
