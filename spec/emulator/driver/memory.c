/* Device and pinned memory.
 *
 * Device pages have no permissions, so the host faults on them. Work opens each allocation as it first uses
 * it, and all are closed again before the host goes on. Addresses are handed out in a circle, with an unused
 * page after each allocation, so a freed address stays invalid for a long time. */
#include "spec/emulator/driver/driver.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

constexpr size_t LEAST_ARENA_BYTES = (size_t)64 << 30;

range arena;
allocation **arena_pages;

static size_t page_bytes, next_offset, device_bytes;
static allocation *all, *opened;

static void *reserve(size_t bytes, int protection) {
    void *start = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start == MAP_FAILED ? nullptr : start;
}

static size_t whole_pages(size_t bytes) {
    return (bytes + page_bytes - 1) & ~(page_bytes - 1);
}

bool memory_start(void) {
    page_bytes = sysconf(_SC_PAGESIZE);
    arena.bytes = LEAST_ARENA_BYTES + 2 * whole_pages(gpu.memory_bytes);
    char *start = reserve(arena.bytes, PROT_READ | PROT_WRITE);
    arena_pages = reserve((arena.bytes >> PAGE_SHIFT) * sizeof(allocation *), PROT_READ | PROT_WRITE);
    if (!start || !arena_pages)
        return false;
    /* Linux rejoins the pieces of a mapping only if it was written to before it was split. Without that, each
     * allocation would count against the limit on mappings. */
    *start = 1;
    arena.start = (uintptr_t)start;
    next_offset = page_bytes;
    return mprotect(start, arena.bytes, PROT_NONE) == 0;
}

void fill_with_garbage(void *start, size_t bytes) {
    unsigned char *byte = start;
    for (size_t i = 0; i < bytes / 2; i++)
        memcpy(byte + 2 * i, &(uint16_t){0x7FFB}, 2);
    if (bytes % 2)
        byte[bytes - 1] = 0xFB;
}

static void protect(const allocation *a, int protection) {
    if (mprotect(as_pointer(a->bytes.start), whole_pages(a->bytes.bytes), protection) != 0) {
        report("cannot change the protection of device memory");
        abort();
    }
}

/* Garbage goes in here, not on allocation, so that memory which is never used costs nothing. */
static void open_allocation(allocation *a) {
    protect(a, PROT_READ | PROT_WRITE);
    if (a->is_fresh)
        fill_with_garbage(as_pointer(a->bytes.start), a->bytes.bytes);
    a->is_fresh = false;
    a->open_end = a->bytes.start + a->bytes.bytes;
}

/* The allocation's pages, and the unused one after them. */
static size_t footprint(size_t bytes) {
    return whole_pages(bytes) + page_bytes;
}

static void assign_pages(range bytes, allocation *owner) {
    allocation **first = &arena_pages[(bytes.start - arena.start) >> PAGE_SHIFT];
    for (size_t i = 0; i < footprint(bytes.bytes) >> PAGE_SHIFT; i++)
        first[i] = owner;
}

/* The start of the next free stretch of addresses, or 0. */
static uintptr_t find_room(size_t bytes) {
    size_t start = next_offset, end = start;
    for (int laps = 0; end - start < bytes;) {
        if (end == arena.bytes) {
            if (++laps == 2)
                return 0;
            start = end = page_bytes;
        } else {
            const bool is_taken = arena_pages[end >> PAGE_SHIFT];
            end += page_bytes;
            start = is_taken ? end : start;
        }
    }
    next_offset = end;
    return arena.start + start;
}

static allocation *allocate(const context *owner, size_t bytes, bool is_pinned) {
    const uintptr_t start = bytes <= arena.bytes / 4 + gpu.memory_bytes ? find_room(footprint(bytes)) : 0;
    if (!start)
        return nullptr;
    allocation *a = zeroed(sizeof *a);
    *a = (allocation){.bytes = {start, bytes},
                      .owner = owner,
                      .is_pinned = is_pinned,
                      .is_fresh = true,
                      .next = all,
                      .link = &all};
    if (all)
        all->link = &a->next;
    all = a;
    assign_pages(a->bytes, a);
    if (is_pinned)
        open_allocation(a);
    else
        device_bytes += bytes;
    return a;
}

/* It does not wait for queued work, as CUDA does not promise to. Such work faults when it runs. */
static void release(allocation *a) {
    if (a->is_pinned)
        protect(a, PROT_NONE);
    else
        device_bytes -= a->bytes.bytes;
    madvise(as_pointer(a->bytes.start), whole_pages(a->bytes.bytes), MADV_DONTNEED);
    assign_pages(a->bytes, nullptr);
    *a->link = a->next;
    if (a->next)
        a->next->link = a->link;
    free(a);
}

static CUresult release_at(uintptr_t address, bool is_pinned) {
    allocation *a = allocation_at(address);
    if (!a || a->bytes.start != address || a->is_pinned != is_pinned)
        return CUDA_ERROR_INVALID_VALUE;
    release(a);
    return CUDA_SUCCESS;
}

void memory_release_owned(const context *owner) {
    for (allocation *a = all, *next; a; a = next) {
        next = a->next;
        if (a->owner == owner)
            release(a);
    }
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    ENTER_CONTEXT(current);
    TRY(capture_forbids("cuMemAlloc"));
    if (!address || !bytes)
        return CUDA_ERROR_INVALID_VALUE;
    const allocation *a =
        bytes <= gpu.memory_bytes - device_bytes ? allocate(current, bytes, false) : nullptr;
    if (!a)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = a->bytes.start;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER_CONTEXT(current);
    TRY(capture_forbids("cuMemFree"));
    return release_at(address, false);
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
    ENTER_CONTEXT(current);
    TRY(capture_forbids("cuMemHostAlloc"));
    if (!address || !bytes ||
        (flags & ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED)))
        return CUDA_ERROR_INVALID_VALUE;
    const allocation *a = allocate(current, bytes, true);
    if (!a)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = as_pointer(a->bytes.start);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address) {
    ENTER_CONTEXT(current);
    TRY(capture_forbids("cuMemFreeHost"));
    return release_at((uintptr_t)address, true);
}

/* With unified addressing, the device reaches pinned memory at the host's addresses. */
bool memory_is_on_device(const context *current, uintptr_t address, size_t bytes) {
    const allocation *a = allocation_at(address);
    if (!a)
        return module_variable_holds(current, address, bytes);
    return (a->is_pinned || a->owner == current) && range_holds(a->bytes, address, bytes);
}

bool memory_open(uintptr_t address, size_t bytes) {
    if (!memory_is_on_device(running_context, address, bytes))
        return false;
    allocation *a = allocation_at(address);
    if (a && !a->open_end) {
        open_allocation(a);
        a->next_open = opened;
        opened = a;
    }
    return true;
}

void memory_close(void) {
    for (; opened; opened = opened->next_open) {
        protect(opened, PROT_NONE);
        opened->open_end = 0;
    }
}

const char *memory_explain(uintptr_t address, size_t bytes) {
    static char text[160];
    const allocation *a = allocation_at(address);
    const char *place = "which is not device memory";
    if (a && !range_holds(a->bytes, address, bytes)) {
        (void)snprintf(text, sizeof text,
                       "%zu bytes at offset %zu, past the end of an allocation of %zu bytes", bytes,
                       (size_t)(address - a->bytes.start), a->bytes.bytes);
        return text;
    }
    if (a)
        place = "which belongs to another context";
    else if (range_holds(arena, address, 1))
        place = "which was freed or never allocated";
    (void)snprintf(text, sizeof text, "%zu bytes at %#zx, %s", bytes, (size_t)address, place);
    return text;
}

bool emulator_reach(const char *who, const void *address, size_t bytes) {
    if (memory_open((uintptr_t)address, bytes))
        return true;
    report("%s uses %s", who, memory_explain((uintptr_t)address, bytes));
    return false;
}
