/* Growing and merging tables of sums. */
#include "runtime/resources/sums.h"

#include <stdckdint.h>
#include <stdio.h>

/* A sparse index costs little beside the entries, and a key away from its home costs a mispredicted branch.
 */
enum { PLACES_PER_KEY = 6 };

constexpr int64_t MOST_KEYS = UINT32_MAX;

static void *take_memory(shared_account *funds, int64_t bytes, allocation *out) {
    pthread_mutex_lock(&funds->lock);
    const neap_status status = funds->status ? funds->status : memory_acquire(funds->payer, bytes, true, out);
    if (status && !funds->status) {
        funds->status = status;
        (void)snprintf(funds->message.text, sizeof funds->message.text, "%s", neap_last_error_detail());
    }
    pthread_mutex_unlock(&funds->lock);
    return status ? nullptr : out->buffer->data;
}

static void drop_index(sum_table *table) {
    memory_release(&table->index_memory);
    table->index_memory = (allocation){};
    table->index = nullptr;
}

void sums_clear(sum_table *table) {
    drop_index(table);
    memory_release(&table->entry_memory);
    *table = (sum_table){.width = table->width};
}

bool sums_make_room(sum_table *table, shared_account *funds, int64_t keys) {
    if (keys <= table->capacity)
        return true;
    const int64_t capacity = max_i64(keys, min_i64(2 * table->count, MOST_KEYS));
    allocation memory;
    int64_t bytes;
    /* More keys than the index can number are refused as more memory than there is. */
    if (capacity > MOST_KEYS || ckd_mul(&bytes, capacity, sums_entry_bytes(table)))
        bytes = INT64_MAX;
    char *entries = take_memory(funds, bytes, &memory);
    if (!entries)
        return false;
    if (table->count > 0)
        memcpy(entries, table->entries, table->count * sums_entry_bytes(table));
    memory_release(&table->entry_memory);
    table->entry_memory = memory;
    table->entries = entries;
    table->capacity = capacity;
    return true;
}

static uint64_t hash_at(const sum_table *table, int64_t i) {
    return key_hash(sums_entry(table, min_i64(i, table->count - 1))->key);
}

static bool build_index(sum_table *table, shared_account *funds, int bits) {
    const int64_t places = (int64_t)1 << bits;
    allocation memory;
    uint32_t *index = take_memory(funds, places * (int64_t)sizeof *index, &memory);
    if (!index)
        return false;
    drop_index(table);
    table->index_memory = memory;
    table->index = memset(index, 0, places * sizeof *index);
    table->index_bits = bits;
    const sum_table own = *table;
    for (int64_t i = 0; i < own.count; i++) {
        __builtin_prefetch(&index[sums_home(&own, hash_at(&own, i + FAR_AHEAD))], 1);
        uint64_t place = sums_home(&own, hash_at(&own, i));
        while (index[place])
            place = (place + 1) & (places - 1);
        index[place] = (uint32_t)(i + 1);
    }
    return true;
}

bool sums_reserve(sum_table *table, shared_account *funds, int64_t extra) {
    const int64_t keys = table->count + extra;
    if (extra == 0)
        return true;
    if (!sums_make_room(table, funds, keys))
        return false;
    const int bits = 64 - __builtin_clzll(PLACES_PER_KEY * keys - 1);
    return (table->index && bits <= table->index_bits) || build_index(table, funds, bits);
}

bool sums_append(sum_table *table, shared_account *funds, const sum_table *from) {
    const int64_t keys = table->count + from->count;
    if (from->count == 0)
        return true;
    if (!sums_make_room(table, funds, keys))
        return false;
    drop_index(table);
    memcpy(sums_entry(table, table->count), from->entries, from->count * sums_entry_bytes(table));
    table->count = keys;
    return true;
}

void sums_shrink(sum_table *table, shared_account *funds) {
    const int64_t per_key = 2 * sums_entry_bytes(table) + (int64_t)sizeof *table->index * 4 * PLACES_PER_KEY;
    sum_table exact = {.width = table->width};
    if (table->entry_memory.bytes + table->index_memory.bytes > table->count * per_key &&
        sums_append(&exact, funds, table)) {
        sums_exchange(table, &exact);
        sums_clear(&exact);
    }
}

void sums_merge(sum_table *table, const sum_table *from) {
    sum_table own = *table;
    for (int64_t i = 0; i < from->count; i++) {
        sums_prefetch(&own, hash_at(from, i + NEAR_AHEAD), hash_at(from, i + FAR_AHEAD));
        const sum_entry *entry = sums_entry(from, i);
        double *sums = sums_find(&own, entry->key, key_hash(entry->key));
        for (int64_t k = 0; k < own.width; k++)
            sums[k] += entry->sums[k];
    }
    table->count = own.count;
}
