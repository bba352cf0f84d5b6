/* Stats accumulators: a table of sums and its stamp, behind a lock.
 *
 * Batches are checked and summed before the lock is taken, and summaries are sorted after it is released.
 * Under it, whatever can fail comes before the first change. */
#include "runtime/resources/accumulator.h"

#include "runtime/core/heap.h"
#include "runtime/core/pool.h"
#include "runtime/graph/recorder.h"
#include "runtime/resources/batch.h"
#include "runtime/resources/object.h"
#include "runtime/resources/summary.h"

enum { MERGE_WORK = 60 };

neap_status neap_accumulator_new(neap_context *context, const neap_slot_shapes *shapes, int64_t stamp,
                                 neap_accumulator **out) {
    TRY(error_in("accumulator", slot_shapes_check(shapes)));
    neap_accumulator *made = memory_new(context->accounts[NEAP_CPU], sizeof *made);
    if (!made)
        return error_in("accumulator", NEAP_NO_MEMORY);
    *made = (neap_accumulator){.references = 1,
                               .shapes = *shapes,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .stamp = stamp,
                               .sums.width = slot_width(shapes)};
    *out = made;
    return NEAP_OK;
}

neap_accumulator *accumulator_retain(neap_accumulator *accumulator) {
    reference_take(&accumulator->references);
    return accumulator;
}

void neap_accumulator_release(neap_accumulator *accumulator) {
    if (!accumulator || !reference_drop(&accumulator->references))
        return;
    sums_clear(&accumulator->sums);
    histogram_clear(&accumulator->dense);
    pthread_mutex_destroy(&accumulator->lock);
    memory_free(accumulator);
}

const neap_slot_shapes *neap_accumulator_shapes(const neap_accumulator *accumulator) {
    return &accumulator->shapes;
}

static neap_accumulator_counts counts_of(const neap_accumulator *locked) {
    return (neap_accumulator_counts){locked->stamp, locked->num_updates,
                                     locked->sums.count + histogram_keys(locked->dense)};
}

neap_accumulator_counts neap_accumulator_counts_of(neap_accumulator *accumulator) {
    pthread_mutex_lock(&accumulator->lock);
    const neap_accumulator_counts counts = counts_of(accumulator);
    pthread_mutex_unlock(&accumulator->lock);
    return counts;
}

int64_t accumulator_bytes(neap_accumulator *accumulator) {
    pthread_mutex_lock(&accumulator->lock);
    const int64_t bytes = accumulator->sums.entry_memory.bytes + accumulator->sums.index_memory.bytes +
                          (accumulator->dense.sums ? layout_bytes(&accumulator->dense.sums->layout) : 0);
    pthread_mutex_unlock(&accumulator->lock);
    return bytes;
}

bool accumulator_make_sparse(neap_accumulator *locked, shared_account *funds) {
    if (!histogram_to_table(locked->dense, &locked->sums, funds))
        return false;
    histogram_clear(&locked->dense);
    return true;
}

/* All that one call adds to one accumulator. */
typedef struct delivery {
    neap_accumulator *to;
    sum_table *sums;
    int batches;
    bool accepted;
} delivery;

/* By address, which is the order in which locks are taken, and then in the caller's order. */
static int compare_deliveries(const void *first, const void *second) {
    const delivery *a = first, *b = second;
    return a->to != b->to ? ((uintptr_t)a->to < (uintptr_t)b->to ? -1 : 1)
                          : (a->sums > b->sums) - (a->sums < b->sums);
}

/* Leaves one delivery for each accumulator, and returns how many that is. */
static int combine_deliveries(delivery *deliveries, int count, shared_account *funds) {
    qsort(deliveries, count, sizeof *deliveries, compare_deliveries);
    int last = 0;
    for (int i = 1; i < count; i++) {
        if (deliveries[i].to != deliveries[last].to) {
            deliveries[++last] = deliveries[i];
        } else if (sums_reserve(deliveries[last].sums, funds, deliveries[i].sums->count)) {
            sums_merge(deliveries[last].sums, deliveries[i].sums);
            deliveries[last].batches++;
        }
    }
    return last + 1;
}

static void commit_deliveries(void *deliveries, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    for (const delivery *d = (delivery *)deliveries + first; first < end; first++, d++) {
        if (!d->accepted)
            continue;
        if (d->to->sums.count == 0)
            sums_exchange(&d->to->sums, d->sums);
        else
            sums_merge(&d->to->sums, d->sums);
        d->to->num_updates += d->batches;
    }
}

/* Every accumulator is locked and has room before any changes, so that running out of memory changes none. */
static void deliver(int threads, int64_t stamp, delivery *deliveries, int count, shared_account *funds) {
    int64_t work = 0;
    for (delivery *d = deliveries; d < deliveries + count; d++) {
        pthread_mutex_lock(&d->to->lock);
        d->accepted = d->to->stamp == stamp;
        if (d->accepted && accumulator_make_sparse(d->to, funds) && d->to->sums.count > 0 &&
            sums_reserve(&d->to->sums, funds, d->sums->count))
            work += d->sums->count * (MERGE_WORK + 2 * d->sums->width);
    }
    if (!funds->status)
        pool_run(threads, count, 1 + work / count, commit_deliveries, deliveries);
    for (int i = 0; i < count; i++)
        pthread_mutex_unlock(&deliveries[i].to->lock);
}

static int compare_receiver(const void *accumulator, const void *candidate) {
    const uintptr_t wanted = (uintptr_t)accumulator, found = (uintptr_t)((const delivery *)candidate)->to;
    return (wanted > found) - (wanted < found);
}

static neap_status add_batches(neap_context *context, int64_t stamp, neap_addition *additions, int count,
                               batch *batches, delivery *deliveries) {
    for (int i = 0; i < count; i++) {
        neap_accumulator *to = additions[i].accumulator;
        if (!to)
            return invalid("accumulator %d is a null pointer", i + 1);
        batches[i] = (batch){.stats = &additions[i].batch, .shapes = &to->shapes};
        deliveries[i] = (delivery){to, &batches[i].sums, 1, false};
    }
    TRY(batches_sum(context, batches, count));
    shared_account funds = shared_account_of(context);
    const int receivers = combine_deliveries(deliveries, count, &funds);
    deliver(context->threads, stamp, deliveries, receivers, &funds);
    for (int i = 0; i < count; i++) {
        const delivery *own =
            bsearch(additions[i].accumulator, deliveries, receivers, sizeof *deliveries, compare_receiver);
        additions[i].accepted = !funds.status && own->accepted;
        sums_clear(&batches[i].sums);
    }
    return shared_account_status(&funds);
}

neap_status neap_accumulate(neap_context *context, int64_t stamp, neap_addition *additions, int count) {
    if (count <= 0)
        return NEAP_OK;
    /* An earlier op may yet meet bad data, and then the batch must not count. */
    TRY(error_in("accumulate", settle_all(context)));
    batch *batches = heap_alloc(count, sizeof *batches + sizeof(delivery));
    const neap_status status =
        batches ? add_batches(context, stamp, additions, count, batches, (delivery *)(batches + count))
                : NEAP_NO_MEMORY;
    free(batches);
    return error_in("accumulate", status);
}

/* False if the stamp is the current one, but the batch has other cells than the accumulator. */
static bool deliver_densely(neap_accumulator *to, int64_t stamp, histogram *batch, bool *accepted) {
    pthread_mutex_lock(&to->lock);
    const bool is_current = to->stamp == stamp, is_empty = to->sums.count == 0 && !to->dense.sums;
    *accepted = is_current && (is_empty || histograms_match(to->dense, *batch));
    if (*accepted && is_empty) {
        to->dense = *batch;
        batch->sums = nullptr;
    } else if (*accepted) {
        histogram_add(to->dense, *batch);
    }
    to->num_updates += *accepted;
    pthread_mutex_unlock(&to->lock);
    return *accepted || !is_current;
}

neap_status accumulator_add_histogram(neap_context *context, neap_accumulator *accumulator, int64_t stamp,
                                      histogram batch, bool *accepted) {
    shared_account funds = shared_account_of(context);
    sum_table sums = {.width = 2};
    if (!deliver_densely(accumulator, stamp, &batch, accepted) && histogram_to_table(batch, &sums, &funds)) {
        delivery only = {accumulator, &sums, 1, false};
        deliver(1, stamp, &only, 1, &funds);
        *accepted = only.accepted && !funds.status;
    }
    sums_clear(&sums);
    histogram_clear(&batch);
    return shared_account_status(&funds);
}

static neap_status add_binned(neap_context *context, neap_accumulator *accumulator, int64_t stamp,
                              const neap_binned_stats *batch, bool *accepted) {
    if (accumulator->shapes.gradient_rank > 0)
        return invalid("needs an accumulator of scalar gradients (use one for each class)");
    TRY(settle_all(context));
    histogram sums;
    TRY(histogram_of_batch(context, batch, &sums));
    return accumulator_add_histogram(context, accumulator, stamp, sums, accepted);
}

neap_status neap_accumulate_binned(neap_context *context, neap_accumulator *accumulator, int64_t stamp,
                                   const neap_binned_stats *batch, bool *accepted) {
    return error_in("add_binned", add_binned(context, accumulator, stamp, batch, accepted));
}

static neap_status check_stamps(const neap_accumulator *locked, int64_t stamp, int64_t next_stamp) {
    if (stamp != locked->stamp)
        return invalid("the stamp is %" PRId64 ", but the accumulator is at %" PRId64, stamp, locked->stamp);
    if (next_stamp == stamp)
        return invalid("the next stamp must differ from %" PRId64 ", or late batches would be accepted",
                       stamp);
    return NEAP_OK;
}

static void restamp(neap_accumulator *locked, int64_t stamp) {
    locked->stamp = stamp;
    locked->num_updates = 0;
}

neap_status accumulator_flush_histogram(neap_accumulator *accumulator, int64_t stamp, int64_t next_stamp,
                                        histogram *out) {
    pthread_mutex_lock(&accumulator->lock);
    const neap_status status = check_stamps(accumulator, stamp, next_stamp);
    if (!status) {
        *out = accumulator->dense;
        accumulator->dense = (histogram){};
        restamp(accumulator, next_stamp);
    }
    pthread_mutex_unlock(&accumulator->lock);
    return status;
}

neap_status neap_accumulator_flush(neap_context *context, neap_accumulator *accumulator, int64_t stamp,
                                   int64_t next_stamp, neap_stats *summary, neap_accumulator_counts *counts) {
    sum_table taken = {.width = slot_width(&accumulator->shapes)};
    summary_room room;
    shared_account funds = shared_account_of(context);
    pthread_mutex_lock(&accumulator->lock);
    neap_status status = check_stamps(accumulator, stamp, next_stamp);
    if (!status && !accumulator_make_sparse(accumulator, &funds))
        status = shared_account_status(&funds);
    if (!status)
        status = summary_reserve(context, &accumulator->shapes, accumulator->sums.count, &room);
    if (!status) {
        *counts = counts_of(accumulator);
        sums_exchange(&taken, &accumulator->sums);
        restamp(accumulator, next_stamp);
    }
    pthread_mutex_unlock(&accumulator->lock);
    if (!status)
        summary_write(context, &taken, &room, summary);
    sums_clear(&taken);
    return error_in("flush", status);
}

neap_status neap_accumulator_serialize(neap_context *context, neap_accumulator *accumulator,
                                       neap_stats *summary, neap_accumulator_counts *counts) {
    sum_table copy = {.width = slot_width(&accumulator->shapes)};
    shared_account funds = shared_account_of(context);
    pthread_mutex_lock(&accumulator->lock);
    *counts = counts_of(accumulator);
    histogram_to_table(accumulator->dense, &copy, &funds);
    sums_append(&copy, &funds, &accumulator->sums);
    pthread_mutex_unlock(&accumulator->lock);
    TRY(error_in("serialize", shared_account_status(&funds)));
    return error_in("serialize", summary_from(context, &accumulator->shapes, &copy, summary));
}

neap_status neap_accumulator_deserialize(neap_context *context, neap_accumulator *accumulator,
                                         const neap_stats *summary, int64_t stamp, int64_t num_updates) {
    if (num_updates < 0 || num_updates > MOST_UPDATES)
        return error_in("deserialize",
                        invalid("'num_updates' is %" PRId64 ", which is outside 0..2^62", num_updates));
    batch state = {.stats = summary, .shapes = &accumulator->shapes};
    TRY(error_in("deserialize", batches_sum(context, &state, 1)));
    pthread_mutex_lock(&accumulator->lock);
    sums_exchange(&state.sums, &accumulator->sums);
    histogram_clear(&accumulator->dense);
    accumulator->stamp = stamp;
    accumulator->num_updates = num_updates;
    pthread_mutex_unlock(&accumulator->lock);
    sums_clear(&state.sums);
    return NEAP_OK;
}
