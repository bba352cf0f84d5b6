/* Turns a table of sums into a summary: sorted by partition, then dimension, then feature. */
#include "runtime/resources/summary.h"

#include "kernels/cpu/key_sort.h"
#include "runtime/core/pool.h"
#include "runtime/resources/batch.h"

enum { KEY_WORK = 200 };
enum { PARTITION, DIMENSION, FEATURE, KEY_PARTS };

typedef struct summary_job {
    sum_table sums;
    const neap_stats *out;
    keyed *order, *spare;
    int64_t ends[KEY_BUCKETS + 1];
    bool has_ties; /* the sort keys had no room for the low bits of the features */
} summary_job;

void neap_stats_release(const neap_stats *stats) {
    neap_release(stats->partition_ids);
    neap_release(stats->feature_ids);
    neap_release(stats->gradients);
    neap_release(stats->hessians);
}

static neap_status new_column(neap_context *context, neap_dtype dtype, int64_t keys, int rank,
                              const int64_t *shape, neap_tensor **out) {
    neap_layout like = {.dtype = dtype, .device = NEAP_CPU};
    shape_assign(&like, shape, rank);
    TRY(shape_insert_dim(&like, 0, keys));
    return tensor_new(context, &like, out);
}

static neap_status fill_room(neap_context *context, const neap_slot_shapes *shapes, int64_t keys,
                             summary_room *room) {
    neap_stats *out = &room->stats;
    TRY(new_column(context, NEAP_INT32, keys, 0, nullptr, &out->partition_ids));
    TRY(new_column(context, NEAP_INT64, keys, 1, &(int64_t){2}, &out->feature_ids));
    TRY(new_column(context, NEAP_FLOAT32, keys, shapes->gradient_rank, shapes->gradient, &out->gradients));
    TRY(new_column(context, NEAP_FLOAT32, keys, shapes->hessian_rank, shapes->hessian, &out->hessians));
    return memory_acquire(context->accounts[NEAP_CPU], 2 * keys * (int64_t)sizeof(keyed), true,
                          &room->sorting);
}

neap_status summary_reserve(neap_context *context, const neap_slot_shapes *shapes, int64_t keys,
                            summary_room *room) {
    *room = (summary_room){};
    const neap_status status = fill_room(context, shapes, keys, room);
    if (status)
        neap_stats_release(&room->stats);
    return status;
}

/* As unsigned numbers in the same order. */
static inline void split_key(sum_key key, uint64_t *parts) {
    parts[PARTITION] = key.group >> 32;
    parts[DIMENSION] = (uint32_t)key.group;
    parts[FEATURE] = (uint64_t)key.feature ^ (uint64_t)1 << 63;
}

/* Packs each key into 64 bits, giving each part only as many as its range needs. */
static void make_sort_keys(summary_job *job, keyed *keys) {
    const sum_table sums = job->sums;
    uint64_t parts[KEY_PARTS], lowest[KEY_PARTS] = {UINT64_MAX, UINT64_MAX, UINT64_MAX},
                               highest[KEY_PARTS] = {};
    for (int64_t i = 0; i < sums.count; i++) {
        split_key(sums_entry(&sums, i)->key, parts);
#pragma GCC unroll 3
        for (int p = 0; p < KEY_PARTS; p++) {
            lowest[p] = parts[p] < lowest[p] ? parts[p] : lowest[p];
            highest[p] = parts[p] > highest[p] ? parts[p] : highest[p];
        }
    }
    int bits[KEY_PARTS];
    for (int p = 0; p < KEY_PARTS; p++)
        bits[p] = highest[p] > lowest[p] ? 64 - __builtin_clzll(highest[p] - lowest[p]) : 0;
    const int dropped = (int)max_i64(bits[PARTITION] + bits[DIMENSION] + bits[FEATURE] - 64, 0);
    job->has_ties = dropped > 0;
    for (int64_t i = 0; i < sums.count; i++) {
        split_key(sums_entry(&sums, i)->key, parts);
        const unsigned __int128 group = (parts[PARTITION] - lowest[PARTITION]) << bits[DIMENSION] |
                                        (parts[DIMENSION] - lowest[DIMENSION]);
        keys[i] =
            (keyed){(uint64_t)((group << bits[FEATURE] | (parts[FEATURE] - lowest[FEATURE])) >> dropped), i};
    }
}

static void break_ties(const summary_job *job, int64_t first, int64_t end) {
    keyed *order = job->order;
    for (int64_t stop = first; first < end; first = stop) {
        while (stop < end && order[stop].key == order[first].key)
            stop++;
        if (stop - first == 1)
            continue;
        for (int64_t i = first; i < stop; i++) {
            uint64_t parts[KEY_PARTS];
            split_key(sums_entry(&job->sums, order[i].position)->key, parts);
            order[i].key = parts[FEATURE];
        }
        key_sort(order + first, job->spare + first, stop - first, stop - first);
    }
}

static void write_rows(const summary_job *job, int64_t first, int64_t end) {
    const sum_table sums = job->sums;
    const keyed *order = job->order;
    int32_t *partitions = job->out->partition_ids->layout.data;
    int64_t *features = job->out->feature_ids->layout.data;
    float *gradients = job->out->gradients->layout.data, *hessians = job->out->hessians->layout.data;
    const int64_t gradient_width = job->out->gradients->layout.strides[0],
                  hessian_width = sums.width - gradient_width;
    for (int64_t i = first; i < end; i++) {
        __builtin_prefetch(sums_entry(&sums, order[min_i64(i + FAR_AHEAD, end - 1)].position));
        const sum_entry *entry = sums_entry(&sums, order[i].position);
        partitions[i] = key_partition(entry->key);
        features[2 * i] = entry->key.feature;
        features[2 * i + 1] = key_dimension(entry->key);
        for (int64_t k = 0; k < gradient_width; k++)
            gradients[i * gradient_width + k] = (float)entry->sums[k];
        for (int64_t k = 0; k < hessian_width; k++)
            hessians[i * hessian_width + k] = (float)entry->sums[gradient_width + k];
    }
}

static void write_buckets(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const summary_job *job = shared;
    for (; first < end; first++) {
        const int64_t start = first > 0 ? job->ends[first - 1] : 0, stop = job->ends[first];
        key_sort(job->order + start, job->spare + start, stop - start, stop - start);
        if (job->has_ties)
            break_ties(job, start, stop);
        write_rows(job, start, stop);
    }
}

void summary_write(const neap_context *context, const sum_table *sums, summary_room *room, neap_stats *out) {
    *out = room->stats;
    if (sums->count == 0)
        return;
    keyed *keys = room->sorting.buffer->data;
    summary_job job = {.sums = *sums, .out = out, .order = keys + sums->count, .spare = keys};
    make_sort_keys(&job, keys);
    const int buckets = key_deal(keys, job.order, sums->count, job.ends);
    /* The highest bit that varies is never dropped, so only a single key has no buckets. */
    if (buckets == 0) {
        job.order = keys;
        write_rows(&job, 0, 1);
    } else {
        pool_run(context->threads, buckets, (1 + sums->count / buckets) * (KEY_WORK + 4 * sums->width),
                 write_buckets, &job);
    }
    memory_release(&room->sorting);
}

neap_status summary_from(neap_context *context, const neap_slot_shapes *shapes, sum_table *sums,
                         neap_stats *out) {
    summary_room room;
    const neap_status status = summary_reserve(context, shapes, sums->count, &room);
    if (!status)
        summary_write(context, sums, &room, out);
    sums_clear(sums);
    return status;
}

static neap_status make_summary(neap_context *context, const neap_stats *stats, neap_stats *out) {
    if (!stats->gradients || !stats->hessians)
        return invalid("'%s' is missing", stats->gradients ? "hessians" : "gradients");
    const neap_layout *gradients = &stats->gradients->layout, *hessians = &stats->hessians->layout;
    neap_slot_shapes shapes = {
        (int)max_i64(gradients->rank - 1, 0), (int)max_i64(hessians->rank - 1, 0), {}, {}};
    memcpy(shapes.gradient, gradients->shape + 1, shapes.gradient_rank * sizeof(int64_t));
    memcpy(shapes.hessian, hessians->shape + 1, shapes.hessian_rank * sizeof(int64_t));
    TRY(slot_shapes_check(&shapes));
    batch only = {.stats = stats, .shapes = &shapes};
    TRY(batches_sum(context, &only, 1));
    return summary_from(context, &shapes, &only.sums, out);
}

neap_status neap_make_summary(neap_context *context, const neap_stats *batch, neap_stats *summary) {
    return error_in("make_summary", make_summary(context, batch, summary));
}
