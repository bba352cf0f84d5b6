/* A hash table with linear probing, at most half full. */
#include "runtime/autograd/tracked.h"

#include "runtime/core/heap.h"

static tracked_entry *place_of(const tracked_map *map, uint64_t id) {
    size_t place = id * 0x9E3779B97F4A7C15U >> (64 - __builtin_ctzll(map->capacity));
    while (map->entries[place].id != id && map->entries[place].id != 0)
        place = (place + 1) & (map->capacity - 1);
    return &map->entries[place];
}

const tracked_entry *tracked_find(const tracked_map *map, uint64_t id) {
    const tracked_entry *entry = map->count > 0 ? place_of(map, id) : nullptr;
    return entry && entry->id == id && entry->slot >= 0 ? entry : nullptr;
}

neap_status tracked_reserve(tracked_map *map) {
    if (2 * map->count < map->capacity)
        return NEAP_OK;
    tracked_map larger = {.capacity = map->capacity ? 2 * map->capacity : 32};
    larger.entries = heap_alloc(larger.capacity, sizeof *larger.entries);
    if (!larger.entries)
        return NEAP_NO_MEMORY;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].id != 0)
            tracked_put(&larger, map->entries[i]);
    free(map->entries);
    *map = larger;
    return NEAP_OK;
}

void tracked_put(tracked_map *map, tracked_entry entry) {
    tracked_entry *place = place_of(map, entry.id);
    map->count += place->id == 0;
    *place = entry;
}
