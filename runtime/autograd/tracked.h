/* The tensors that a tape tracks, by id. Marks on the tensors themselves would race between threads, and
 * references would keep every intermediate alive. */
#ifndef NEAP_AUTOGRAD_TRACKED_H
#define NEAP_AUTOGRAD_TRACKED_H

#include "neap.h"

typedef struct tracked_entry {
    uint64_t id; /* 0 in a free entry */
    uint64_t version;
    int64_t slot; /* -1 once the tensor has been overwritten with constants */
} tracked_entry;

typedef struct tracked_map {
    tracked_entry *entries;
    size_t count, capacity;
} tracked_map;

/* NULL unless the tensor is tracked. */
const tracked_entry *tracked_find(const tracked_map *map, uint64_t id);
/* Makes room for one tracked_put. */
neap_status tracked_reserve(tracked_map *map);
void tracked_put(tracked_map *map, tracked_entry entry);

#endif
