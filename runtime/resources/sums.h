/* A table of sums by key: what an accumulator holds, and what a batch is reduced to.
 *
 * The entries lie one after another in the order of their arrival. A hash index of entry numbers finds them,
 * so no key has to stand for "empty", and growing never scatters a wide entry. */
#ifndef NEAP_RESOURCES_SUMS_H
#define NEAP_RESOURCES_SUMS_H

#include "kernels/kernel.h"
#include "kernels/keys.h"
#include "runtime/core/tensor.h"

/* `group` packs partition and dimension, so that groups compare as unsigned numbers. */
typedef struct sum_key {
    uint64_t group;
    int64_t feature;
} sum_key;

typedef struct sum_entry {
    sum_key key;
    double sums[]; /* the gradient, then the hessian */
} sum_entry;

typedef struct sum_table {
    int64_t width; /* sums in an entry */
    int64_t count, capacity;
    char *entries;
    uint32_t *index; /* entry numbers from 1, or 0 in a free place. NULL until it is needed */
    int index_bits;
    allocation entry_memory, index_memory;
} sum_table;

/* An account that the threads of one call take turns to charge. It keeps the first failure for the caller. */
typedef struct shared_account {
    account *payer;
    pthread_mutex_t lock;
    neap_status status;
    short_text message;
} shared_account;

static inline shared_account shared_account_of(const neap_context *context) {
    return (shared_account){.payer = context->accounts[NEAP_CPU], .lock = PTHREAD_MUTEX_INITIALIZER};
}

static inline neap_status shared_account_status(const shared_account *funds) {
    return funds->status ? neap_fail(funds->status, "%s", funds->message.text) : NEAP_OK;
}

/* These three return false, with the table's sums unchanged, when `funds` has failed. */

/* Makes room for `keys` entries in all, but not in the index. */
bool sums_make_room(sum_table *table, shared_account *funds, int64_t keys);
/* Makes room for `extra` more keys. */
bool sums_reserve(sum_table *table, shared_account *funds, int64_t extra);
/* Adds the entries of a table with which it has no key in common. */
bool sums_append(sum_table *table, shared_account *funds, const sum_table *from);

/* Gives up room that is far more than its keys need. If `funds` fails, it keeps it. */
void sums_shrink(sum_table *table, shared_account *funds);
/* Adds the sums of `from`, for whose keys there is room. */
void sums_merge(sum_table *table, const sum_table *from);
/* Leaves it empty. */
void sums_clear(sum_table *table);

static inline void sums_exchange(sum_table *a, sum_table *b) {
    const sum_table kept = *a;
    *a = *b;
    *b = kept;
}

/* Added to an int32, it gives a uint32 in the same order. */
constexpr uint32_t KEY_BIAS = 0x80000000;

static inline neap_status dimension_check(int64_t dimension, int64_t row) {
    if (dimension == (int32_t)dimension)
        return NEAP_OK;
    return invalid("row %" PRId64 " of 'feature_ids' has the dimension %" PRId64 ", which int32 cannot hold",
                   row, dimension);
}

static inline sum_key sum_key_of(int32_t partition, uint64_t biased_dimension, int64_t feature) {
    return (sum_key){(uint64_t)(partition + KEY_BIAS) << 32 | biased_dimension, feature};
}

static inline int32_t key_partition(sum_key key) {
    return (int32_t)((key.group >> 32) - KEY_BIAS);
}

static inline int32_t key_dimension(sum_key key) {
    return (int32_t)(key.group - KEY_BIAS);
}

static inline uint64_t key_hash(sum_key key) {
    return pair_hash(key.feature, key.group);
}

static inline int64_t sums_entry_bytes(const sum_table *table) {
    return (int64_t)(sizeof(sum_entry) + table->width * sizeof(double));
}

static inline sum_entry *sums_entry(const sum_table *table, int64_t i) {
    return (sum_entry *)(table->entries + i * sums_entry_bytes(table));
}

static inline uint64_t sums_home(const sum_table *table, uint64_t hash) {
    return hash >> (64 - table->index_bits);
}

/* A key's sums, which start at 0. There must be room for it. */
INLINE double *sums_find(sum_table *table, sum_key key, uint64_t hash) {
    uint64_t place = sums_home(table, hash);
    for (; __builtin_expect(table->index[place] != 0, true);
         place = (place + 1) & (((uint64_t)1 << table->index_bits) - 1)) {
        sum_entry *entry = sums_entry(table, table->index[place] - 1);
        if (__builtin_expect(entry->key.feature == key.feature && entry->key.group == key.group, true))
            return entry->sums;
    }
    sum_entry *entry = sums_entry(table, table->count);
    table->index[place] = (uint32_t)++table->count;
    entry->key = key;
    return memset(entry->sums, 0, table->width * sizeof *entry->sums);
}

/* Finding a key misses the cache twice, so a loop starts both loads early: that of the index FAR_AHEAD keys
 * before, and that of the entry NEAR_AHEAD keys before. */
enum { NEAR_AHEAD = 12, FAR_AHEAD = 2 * NEAR_AHEAD };

INLINE void sums_prefetch(const sum_table *table, uint64_t near_hash, uint64_t far_hash) {
    __builtin_prefetch(&table->index[sums_home(table, far_hash)]);
    __builtin_prefetch(sums_entry(table, (int64_t)table->index[sums_home(table, near_hash)] - 1), 1);
}

#endif
