/* Sums the rows of batches by key, in an order that does not depend on the number of threads.
 *
 * A batch is cut into parts by its length alone. Each part has its own table, and the tables are merged in
 * order. That is wasteful if the keys hardly repeat within a part. Such a batch is done again in shards: a
 * thread reads every key, and sums the rows of its own share of the keys in their order. */
#include "runtime/resources/presum.h"

#include "runtime/core/heap.h"
#include "runtime/core/pool.h"

/* A table makes room for each row of a block to be a new key, so wide slots get shorter blocks. */
enum { BLOCK = 1024, BLOCK_BYTES = 1 << 20, KEY_WORK = 40 };
enum { LEAST_PART = 1 << 16, USUAL_PARTS = 8, LARGE_PART = 1 << 19, MOST_PARTS = 64, LEAST_ROWS_PER_KEY = 8 };
/* With more, reading the keys again is most of the work. */
enum { MOST_SHARDS = 8 };

/* A part, or a shard. */
typedef struct task {
    presum *batch;
    sum_table sums;
} task;

typedef struct presum_job {
    presum *batches;
    task *tasks;
    shared_account funds;
    bool in_shards;
} presum_job;

/* Rows first..end-1, and of those the keys whose hashes have a low half within `span` of `lowest`. */
typedef struct share {
    int64_t first, end;
    uint64_t lowest, span;
} share;

constexpr uint64_t EVERY_HASH = (uint64_t)1 << 32;

/* The rows of a block that are in the share. The hashes run on for the sake of prefetching. */
typedef struct picked_rows {
    int64_t count, rows[BLOCK];
    uint64_t hashes[BLOCK + FAR_AHEAD];
} picked_rows;

/* It has bits above the lowest 32 if int32 cannot hold the dimension. */
INLINE uint64_t biased_dimension(const columns *in, int64_t i) {
    return (uint64_t)in->features[2 * i + 1] + KEY_BIAS;
}

INLINE sum_key key_of_row(const columns *in, int64_t i) {
    return sum_key_of(in->partitions[i], biased_dimension(in, i), in->features[2 * i]);
}

/* With no branch, which would be mispredicted. Returns whether every dimension fits. */
INLINE bool pick_rows(bool picks_all, columns in, share own, picked_rows *picked) {
    uint64_t dimensions = 0;
    int64_t count = 0;
    for (int64_t i = own.first; i < own.end; i++) {
        const uint64_t hash = key_hash(key_of_row(&in, i));
        dimensions |= biased_dimension(&in, i);
        picked->hashes[count] = hash;
        if (!picks_all)
            picked->rows[count] = i;
        count += picks_all || (uint32_t)hash - own.lowest < own.span;
    }
    picked->count = count;
    memset(picked->hashes + count, 0, FAR_AHEAD * sizeof *picked->hashes);
    return dimensions >> 32 == 0;
}

/* It works on a copy of the table, which can stay in registers. */
INLINE void add_rows(bool picks_all, int64_t gradients, int64_t hessians, columns in, int64_t first,
                     const picked_rows *picked, sum_table *table) {
    sum_table own = *table;
    own.width = gradients + hessians;
    for (int p = 0; p < NEAR_AHEAD; p++)
        sums_prefetch(&own, picked->hashes[p], picked->hashes[p + NEAR_AHEAD]);
    for (int64_t p = 0, count = picked->count; p < count; p++) {
        const int64_t i = picks_all ? first + p : picked->rows[p];
        sums_prefetch(&own, picked->hashes[p + NEAR_AHEAD], picked->hashes[p + FAR_AHEAD]);
        __builtin_prefetch(in.features + 2 * (i + BLOCK));
        double *restrict sums = sums_find(&own, key_of_row(&in, i), picked->hashes[p]);
        for (int64_t k = 0; k < gradients; k++)
            sums[k] += in.gradients[i * gradients + k];
        for (int64_t k = 0; k < hessians; k++)
            sums[gradients + k] += in.hessians[i * hessians + k];
    }
    table->count = own.count;
}

/* A part gives up once any of its batch has more than `most_keys`. */
INLINE void sum_share(bool picks_all, presum *batch, share whole, int64_t most_keys, sum_table *table,
                      shared_account *funds) {
    const columns in = batch->in;
    const int64_t block = max_i64(1, min_i64(BLOCK, BLOCK_BYTES / sums_entry_bytes(table)));
    picked_rows picked;
    for (share own = whole; own.first < whole.end && !(picks_all && batch->has_many_keys);
         own.first = own.end) {
        own.end = min_i64(own.first + block, whole.end);
        if (!pick_rows(picks_all, in, own, &picked))
            batch->has_wide_dimension = true;
        if (picked.count == 0)
            continue;
        if (!sums_reserve(table, funds, picked.count))
            return;
        if (table->width == 2)
            add_rows(picks_all, 1, 1, in, own.first, &picked, table);
        else
            add_rows(picks_all, in.gradient_width, table->width - in.gradient_width, in, own.first, &picked,
                     table);
        if (table->count > most_keys)
            batch->has_many_keys = true;
    }
}

static void sum_part(presum *batch, int part, sum_table *table, shared_account *funds) {
    const int64_t rows = batch->in.rows, parts = batch->tasks;
    const share own = {rows * part / parts, rows * (part + 1) / parts, 0, EVERY_HASH};
    sum_share(true, batch, own, parts > 1 ? rows / parts / LEAST_ROWS_PER_KEY : rows, table, funds);
}

static void sum_shards(presum *batch, int first, int count, sum_table *table, shared_account *funds) {
    const uint64_t lowest = EVERY_HASH * first / batch->tasks,
                   end = EVERY_HASH * (first + count) / batch->tasks;
    sum_share(false, batch, (share){0, batch->in.rows, lowest, end - lowest}, INT64_MAX, table, funds);
}

/* A thread that is given several shards of a batch does them in one pass, into the table of the first. */
static void run_tasks(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    presum_job *job = shared;
    for (int done = 1; first < end; first += done) {
        task *own = &job->tasks[first];
        const int place = (int)first - own->batch->first_task;
        if (job->in_shards) {
            done = (int)min_i64(end - first, own->batch->tasks - place);
            sum_shards(own->batch, place, done, &own->sums, &job->funds);
        } else {
            sum_part(own->batch, place, &own->sums, &job->funds);
        }
    }
}

static void combine_tasks(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    presum_job *job = shared;
    for (presum *batch = job->batches + first; first < end; first++, batch++) {
        const bool wanted = job->in_shards || !batch->has_many_keys;
        for (int t = 0; t < batch->tasks; t++) {
            sum_table *sums = &job->tasks[batch->first_task + t].sums;
            if (wanted && t == 0)
                sums_exchange(batch->out, sums);
            else if (wanted && job->in_shards)
                sums_append(batch->out, &job->funds, sums);
            else if (wanted && sums_reserve(batch->out, &job->funds, sums->count))
                sums_merge(batch->out, sums);
            sums_clear(sums);
        }
        sums_shrink(batch->out, &job->funds);
    }
}

static double work_of(const presum *batch) {
    return (double)batch->in.rows * (double)(KEY_WORK + 4 * batch->out->width);
}

/* Runs as many tasks as each batch says. */
static neap_status run_round(const neap_context *context, presum *batches, int count, bool in_shards) {
    int total = 0;
    double work = 0;
    for (int i = 0; i < count; i++) {
        batches[i].first_task = total;
        total += batches[i].tasks;
        work += batches[i].tasks > 0 ? work_of(&batches[i]) : 0;
    }
    if (total == 0)
        return NEAP_OK;
    presum_job job = {batches, heap_alloc(total, sizeof *job.tasks), shared_account_of(context), in_shards};
    if (!job.tasks)
        return NEAP_NO_MEMORY;
    for (int i = 0; i < count; i++)
        for (int t = 0; t < batches[i].tasks; t++)
            job.tasks[batches[i].first_task + t] = (task){&batches[i], *batches[i].out};
    pool_run(context->threads, total, 1 + (int64_t)(work / total), run_tasks, &job);
    pool_run(total > count ? context->threads : 1, count, TASK_WORK, combine_tasks, &job);
    free(job.tasks);
    return shared_account_status(&job.funds);
}

neap_status presum_all(neap_context *context, presum *batches, int count) {
    for (int i = 0; i < count; i++) {
        const int64_t rows = batches[i].in.rows;
        const int64_t parts = max_i64(min_i64(rows / LEAST_PART, USUAL_PARTS), rows / LARGE_PART);
        batches[i].tasks = (int)max_i64(rows > 0, min_i64(parts, MOST_PARTS));
    }
    TRY(run_round(context, batches, count, false));
    double work = 0;
    for (int i = 0; i < count; i++)
        work += batches[i].has_many_keys ? work_of(&batches[i]) : 0;
    /* Each batch gets its share of the threads. */
    for (int i = 0; i < count; i++) {
        const double share = batches[i].has_many_keys ? context->threads * work_of(&batches[i]) / work : 0;
        batches[i].tasks = share > 0 ? (int)max_i64(1, min_i64((int64_t)(share + 0.5), MOST_SHARDS)) : 0;
    }
    return run_round(context, batches, count, true);
}
