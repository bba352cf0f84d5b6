/* A bounded cache of freed buffers, in size classes, of which the longest idle go first. */
#include "runtime/core/cache.h"

#include "kernels/layout.h"
#include "runtime/core/heap.h"
#include "runtime/core/sanitizer.h"

/* A cache may hold `least` bytes plus `peaks` times the most that was in use at once, up to its greatest
 * bound. An idle buffer also serves the `reach` classes below its own. */
typedef struct policy {
    int64_t least;
    int peaks, reach;
} policy;

/* Freeing a device's memory stops the device, so sizes that vary must settle on a set of buffers. With one in
 * every third class, that set is under three times its largest. */
static policy policy_of(const buffer_cache *cache) {
    return cache->on_device ? (policy){64 << 20, 3, 2} : (policy){8 << 20, 1, 0};
}

enum { SMALLEST_BUFFER = 256, ALL_IDLE = 0, SAME_CLASS = 1 };

/* Four classes to each doubling, so that at most a fifth of a buffer is unused. */
static int size_class(int64_t bytes, int64_t *capacity) {
    bytes = max_i64(bytes, SMALLEST_BUFFER);
    const int shift = 61 - __builtin_clzll(bytes - 1);
    const int64_t quarters = ((bytes - 1) >> shift) + 1;
    *capacity = quarters << shift;
    return 4 * shift + (int)quarters - 5;
}

/* A sanitizer knows only the host's memory. */
static void permit(const buffer_cache *cache, const buffer *b, int64_t bytes) {
    if (!cache->on_device)
        permit_memory(b->data, bytes);
}

static void forbid(const buffer_cache *cache, const buffer *b) {
    if (!cache->on_device)
        forbid_memory(b->data, b->capacity);
}

static void list_push(buffer_list *list, int kind, buffer *b) {
    b->links[kind].newer = nullptr;
    b->links[kind].older = list->newest;
    *(list->newest ? &list->newest->links[kind].newer : &list->oldest) = b;
    list->newest = b;
}

static void list_remove(buffer_list *list, int kind, buffer *b) {
    buffer *newer = b->links[kind].newer, *older = b->links[kind].older;
    *(newer ? &newer->links[kind].older : &list->newest) = older;
    *(older ? &older->links[kind].newer : &list->oldest) = newer;
}

static void remove_idle(buffer_cache *cache, buffer *b) {
    list_remove(&cache->idle, ALL_IDLE, b);
    list_remove(&cache->classes[b->size_class], SAME_CLASS, b);
    cache->idle_bytes -= b->capacity;
}

/* Called with the lock held. It unlocks before releasing memory, which is slow. */
static void shrink_and_unlock(buffer_cache *cache, int64_t bound) {
    buffer *evicted = cache->idle.oldest, *kept = evicted;
    while (kept && cache->idle_bytes > bound) {
        buffer *newer = kept->links[ALL_IDLE].newer;
        remove_idle(cache, kept);
        kept = newer;
    }
    pthread_mutex_unlock(&cache->lock);
    /* Removing a buffer leaves its own links as they were. */
    while (evicted != kept) {
        buffer *newer = evicted->links[ALL_IDLE].newer;
        permit(cache, evicted, evicted->capacity);
        cache->release(evicted->data, evicted->capacity);
        free(evicted);
        evicted = newer;
    }
}

static void count_busy(buffer_cache *cache, const buffer *b) {
    cache->busy_bytes += b->capacity;
    cache->most_busy_bytes = max_i64(cache->most_busy_bytes, cache->busy_bytes);
}

static buffer *allocate(buffer_cache *cache, int64_t capacity, int class) {
    buffer *fresh = heap_alloc(1, sizeof *fresh);
    if (!fresh)
        return nullptr;
    *fresh = (buffer){.data = cache->allocate(capacity), .capacity = capacity, .size_class = class};
    if (!fresh->data) {
        cache_trim(cache);
        fresh->data = cache->allocate(capacity);
    }
    if (!fresh->data) {
        free(fresh);
        return nullptr;
    }
    pthread_mutex_lock(&cache->lock);
    count_busy(cache, fresh);
    pthread_mutex_unlock(&cache->lock);
    forbid(cache, fresh);
    return fresh;
}

buffer *cache_take(buffer_cache *cache, int64_t bytes) {
    int64_t capacity;
    const int class = size_class(bytes, &capacity);
    pthread_mutex_lock(&cache->lock);
    buffer *taken = cache->classes[class].newest;
    for (int above = 1; !taken && above <= policy_of(cache).reach; above++)
        taken = cache->classes[class + above].newest;
    if (taken) {
        remove_idle(cache, taken);
        count_busy(cache, taken);
    }
    pthread_mutex_unlock(&cache->lock);
    if (!taken)
        taken = allocate(cache, capacity, class);
    if (taken)
        permit(cache, taken, bytes);
    return taken;
}

void cache_give(buffer_cache *cache, buffer *given) {
    forbid(cache, given);
    pthread_mutex_lock(&cache->lock);
    list_push(&cache->idle, ALL_IDLE, given);
    list_push(&cache->classes[given->size_class], SAME_CLASS, given);
    cache->busy_bytes -= given->capacity;
    cache->idle_bytes += given->capacity;
    const policy own = policy_of(cache);
    shrink_and_unlock(cache, min_i64(own.least + own.peaks * cache->most_busy_bytes, cache->greatest_bound));
}

void cache_trim(buffer_cache *cache) {
    pthread_mutex_lock(&cache->lock);
    cache->most_busy_bytes = cache->busy_bytes;
    shrink_and_unlock(cache, 0);
}

int64_t cache_idle_bytes(buffer_cache *cache) {
    pthread_mutex_lock(&cache->lock);
    int64_t bytes = cache->idle_bytes;
    pthread_mutex_unlock(&cache->lock);
    return bytes;
}
