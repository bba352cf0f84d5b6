/* The runtime's own allocations. */
#include "runtime/core/heap.h"

atomic_long heap_failure_countdown;
atomic_bool heap_failure_lasts;

bool heap_count_down(void) {
    const long last = heap_failure_lasts ? -1 : 0;
    long left = heap_failure_countdown;
    while (left > 0 &&
           !atomic_compare_exchange_weak(&heap_failure_countdown, &left, left > 1 ? left - 1 : last)) {
    }
    return left == 1 || left < 0;
}

static void *checked(void *memory, size_t bytes) {
    if (!memory)
        neap_fail(NEAP_NO_MEMORY, "out of memory: the system refused %zu bytes", bytes);
    return memory;
}

void *heap_alloc(size_t count, size_t size) {
    return checked(heap_should_fail() ? nullptr : calloc(count ? count : 1, size), count * size);
}

void *heap_grow(void *array, size_t *capacity, size_t size) {
    size_t larger = *capacity ? 2 * *capacity : 16;
    void *grown = checked(heap_should_fail() ? nullptr : realloc(array, larger * size), larger * size);
    if (grown)
        *capacity = larger;
    return grown;
}
