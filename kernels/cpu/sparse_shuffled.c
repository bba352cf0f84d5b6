/* Fills the empty rows of a sparse tensor whose entries are in no order, by a counting sort.
 *
 * Sorting a large one at once would miss the cache at every entry. So entries are first dealt to buckets of
 * rows, each into its bucket's own stretch of the result, and then each bucket is sorted within the cache. */
#include "kernels/cpu/sparse_fill.h"

enum { BUCKET_ITEMS = 1 << 14, MOST_BUCKETS = 512, UNDEALT_ITEMS = 1 << 16 };

typedef struct shuffled_job {
    fill_job fill;
    int row_bits; /* of a bucket */
    int64_t buckets, largest;
    int64_t starts[MOST_BUCKETS], sizes[MOST_BUCKETS];
    int64_t *cursors; /* for each part and bucket, where its next entry goes */
    int64_t *places;  /* for where an entry was dealt, where it ended */
    char *workspace;
    int64_t worker_bytes;
} shuffled_job;

static void count_parts(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const shuffled_job *job = shared;
    const int64_t *indices = job->fill.from.indices, rank = job->fill.rank, bits = job->row_bits;
    for (; first < end; first++) {
        int64_t *counts = memset(job->cursors + first * MOST_BUCKETS, 0, MOST_BUCKETS * sizeof *counts);
        for (int64_t i = part_start(&job->fill, first), stop = part_start(&job->fill, first + 1); i < stop;
             i++) {
            prefetch_ahead(indices + i * rank);
            counts[(indices[i * rank] - 1) >> bits]++;
        }
    }
}

static int64_t bucket_rows(const shuffled_job *job, int64_t bucket) {
    return min_i64((int64_t)1 << job->row_bits, job->fill.rows - (bucket << job->row_bits));
}

/* Earlier parts come first in each bucket, which keeps the input's order. */
static void place_buckets(shuffled_job *job) {
    for (int64_t bucket = 0, place = 0; bucket < job->buckets; bucket++) {
        job->starts[bucket] = place;
        for (int64_t part = 0; part < job->fill.parts; part++) {
            const int64_t count = job->cursors[part * MOST_BUCKETS + bucket];
            job->cursors[part * MOST_BUCKETS + bucket] = place;
            place += count;
        }
        job->sizes[bucket] = place - job->starts[bucket];
        job->largest = max_i64(job->largest, job->sizes[bucket]);
        place += count_flags(job->fill.empty + (bucket << job->row_bits), bucket_rows(job, bucket));
    }
}

/* There are too many streams for the processor to follow, so each is fetched a cache line early. */
INLINE void deal_sized(int64_t size, int rank, const shuffled_job *job, int64_t part) {
    const entries from = job->fill.from, to = job->fill.to;
    int64_t *map = job->fill.map, *cursors = job->cursors + part * MOST_BUCKETS;
    const int bits = job->row_bits;
    for (int64_t i = part_start(&job->fill, part), end = part_start(&job->fill, part + 1); i < end; i++) {
        const int64_t place = map[i] = cursors[(from.indices[i * rank] - 1) >> bits]++;
        prefetch_ahead(from.indices + i * rank);
        __builtin_prefetch(to.indices + place * rank + 8, 1, 2);
        __builtin_prefetch(to.values + place * size + 64, 1, 2);
        put_entry(rank, size, to, place, from, i);
    }
}

INLINE void deal_ranked(int rank, const shuffled_job *job, int64_t part) {
    WITH_CONSTANT_SIZE(job->fill.size, deal_sized, rank, job, part);
}

static void deal_parts(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const shuffled_job *job = shared;
    for (; first < end; first++)
        WITH_USUAL_RANK(job->fill.rank, deal_ranked, job, first);
}

/* `places` gets each entry's position in the result, from 1. */
INLINE void sort_sized(int64_t size, int rank, const shuffled_job *job, int64_t bucket, entries from,
                       int64_t *cursors, int64_t *places) {
    const int64_t first_row = (bucket << job->row_bits) + 1, rows = bucket_rows(job, bucket),
                  count = job->sizes[bucket];
    const entries to = job->fill.to;
    memset(cursors, 0, rows * sizeof *cursors);
    for (int64_t i = 0; i < count; i++)
        cursors[from.indices[i * rank] - first_row]++;
    for (int64_t r = 0, place = job->starts[bucket]; r < rows; r++) {
        const int64_t own = cursors[r];
        put_filler(rank, size, &job->fill, place,
                   first_row + r); /* an entry replaces it, if the row has one */
        cursors[r] = place;
        place += max_i64(own, 1);
    }
    for (int64_t i = 0; i < count; i++) {
        places[i] = ++cursors[from.indices[i * rank] - first_row];
        put_entry(rank, size, to, places[i] - 1, from, i);
    }
}

INLINE void sort_ranked(int rank, const shuffled_job *job, int64_t bucket, entries from, int64_t *cursors,
                        int64_t *places) {
    WITH_CONSTANT_SIZE(job->fill.size, sort_sized, rank, job, bucket, from, cursors, places);
}

static void sort_bucket(const shuffled_job *job, int64_t bucket, entries from, int64_t *cursors,
                        int64_t *places) {
    WITH_USUAL_RANK(job->fill.rank, sort_ranked, job, bucket, from, cursors, places);
}

static void sort_buckets(void *shared, int64_t first, int64_t end, int worker) {
    const shuffled_job *job = shared;
    const fill_job *fill = &job->fill;
    int64_t *cursors = (int64_t *)(job->workspace + worker * job->worker_bytes),
            *indices = cursors + bucket_rows(job, 0);
    const entries copy = {indices, (char *)(indices + job->largest * fill->rank)};
    for (; first < end; first++) {
        const int64_t start = job->starts[first], count = job->sizes[first];
        memcpy(copy.indices, fill->to.indices + start * fill->rank, count * fill->rank * sizeof(int64_t));
        memcpy(copy.values, fill->to.values + start * fill->size, count * fill->size);
        sort_bucket(job, first, copy, cursors, job->places + start);
    }
}

static void finish_map(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const shuffled_job *job = shared;
    int64_t *map = job->fill.map;
    for (const int64_t *places = job->places; first < end; first++) {
        __builtin_prefetch(places + map[first] + 8, 0, 2);
        map[first] = places[map[first]];
    }
}

static neap_status deal_and_sort(kernel_call *call, shuffled_job *job) {
    fill_job *fill = &job->fill;
    fill->parts = (int)min_i64(call->threads, 1 + fill->count / BUCKET_ITEMS);
    job->cursors = cpu_scratch(call, fill->parts, MOST_BUCKETS * sizeof *job->cursors);
    job->places = cpu_scratch(call, call->outputs[0]->numel, sizeof *job->places);
    if (!job->cursors || !job->places)
        return NEAP_NO_MEMORY;
    const int64_t part_work = ENTRY_WORK * (fill->count / fill->parts);
    cpu_parallel(call, fill->parts, part_work, count_parts, job);
    place_buckets(job);
    /* More threads than this would only wait for the largest bucket, each with room for it. */
    kernel_call sorting = *call;
    sorting.threads =
        (int)min_i64(call->threads, (fill->count + fill->rows) / (job->largest + bucket_rows(job, 0)));
    job->worker_bytes =
        round_up((bucket_rows(job, 0) + job->largest * (fill->rank + 1)) * (int64_t)sizeof(int64_t), 64);
    if (!(job->workspace = cpu_scratch(call, sorting.threads, job->worker_bytes)))
        return NEAP_NO_MEMORY;
    cpu_parallel(call, fill->parts, 2 * part_work, deal_parts, job);
    cpu_parallel(&sorting, job->buckets, 2 * ENTRY_WORK * (fill->count + fill->rows) / job->buckets,
                 sort_buckets, job);
    cpu_parallel(call, fill->count, ENTRY_WORK, finish_map, job);
    return NEAP_OK;
}

neap_status cpu_fill_shuffled(kernel_call *call, fill_job *fill) {
    const int64_t items = fill->count + fill->rows;
    const int64_t wanted = items <= UNDEALT_ITEMS ? 1 : min_i64(items / BUCKET_ITEMS, MOST_BUCKETS);
    shuffled_job job;
    job.fill = *fill;
    job.largest = job.row_bits = 0;
    while ((job.buckets = ((fill->rows - 1) >> job.row_bits) + 1) > wanted)
        job.row_bits++;
    if (job.buckets > 1)
        return deal_and_sort(call, &job);
    int64_t *cursors = cpu_scratch(call, fill->rows, sizeof *cursors);
    if (!cursors)
        return NEAP_NO_MEMORY;
    job.starts[0] = 0;
    job.sizes[0] = fill->count;
    sort_bucket(&job, 0, fill->from, cursors, fill->map);
    return NEAP_OK;
}
