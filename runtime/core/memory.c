/* Accounts, limits and statistics of memory. */
#include "runtime/core/memory.h"

#include "runtime/core/context.h"
#include "runtime/core/device.h"
#include "runtime/core/error.h"
#include "runtime/core/heap.h"

/* More than any machine has, and small enough to round up and add to. */
constexpr int64_t MAX_BYTES = (int64_t)1 << 56;

account *account_open(neap_device device) {
    account *opened = heap_alloc(1, sizeof *opened);
    if (opened) {
        atomic_init(&opened->held, 1);
        opened->limit = INT64_MAX;
        opened->device = device;
    }
    return opened;
}

static void refund(account *payer, int64_t bytes) {
    if (atomic_fetch_sub_explicit(&payer->held, bytes, memory_order_acq_rel) != bytes)
        return;
    if (backends[payer->device].close_account)
        backends[payer->device].close_account(payer);
    free(payer);
}

void account_close(account *closed) {
    if (closed)
        refund(closed, 1);
}

static int64_t live_bytes(const account *payer) {
    return atomic_load_explicit(&payer->held, memory_order_relaxed) - 1;
}

static neap_status out_of_memory(account *payer, int64_t bytes, bool over_limit) {
    const backend *device = &backends[payer->device];
    neap_fail(NEAP_NO_MEMORY,
              "out of memory on %s: %" PRId64 " bytes requested, %" PRId64 " live, %" PRId64 " cached",
              device->name, bytes, live_bytes(payer), cache_idle_bytes(device->cache));
    if (over_limit)
        neap_fail(NEAP_NO_MEMORY, "%s; the limit is %" PRId64, neap_last_error_detail(), payer->limit);
    return NEAP_NO_MEMORY;
}

neap_status memory_acquire(account *payer, int64_t bytes, bool needs_buffer, allocation *out) {
    *out = (allocation){};
    if (bytes == 0)
        return NEAP_OK;
    if (bytes > MAX_BYTES || heap_should_fail())
        return out_of_memory(payer, bytes, false);
    buffer_cache *cache = backends[payer->device].cache;
    if (bytes > payer->limit - live_bytes(payer)) {
        cache_trim(cache);
        return out_of_memory(payer, bytes, true);
    }
    if (needs_buffer && !(out->buffer = cache_take(cache, bytes)))
        return out_of_memory(payer, bytes, false);
    out->payer = payer;
    out->bytes = bytes;
    payer->peak = max_i64(payer->peak,
                          atomic_fetch_add_explicit(&payer->held, bytes, memory_order_relaxed) - 1 + bytes);
    payer->allocations++;
    return NEAP_OK;
}

void memory_release(const allocation *released) {
    if (released->buffer)
        cache_give(backends[released->payer->device].cache, released->buffer);
    if (released->payer)
        refund(released->payer, released->bytes);
}

typedef struct charged {
    account *payer;
    int64_t bytes;
    alignas(max_align_t) char structure[];
} charged;

void *memory_new(account *payer, size_t bytes) {
    allocation charge;
    if (memory_acquire(payer, (int64_t)(sizeof(charged) + bytes), false, &charge))
        return nullptr;
    charged *made = heap_alloc(1, sizeof *made + bytes);
    if (!made) {
        memory_release(&charge);
        return nullptr;
    }
    made->payer = payer;
    made->bytes = charge.bytes;
    return made->structure;
}

void memory_free(void *structure) {
    charged *made = (charged *)((char *)structure - offsetof(charged, structure));
    refund(made->payer, made->bytes);
    free(made);
}

int64_t neap_live_bytes(const neap_context *context) {
    int64_t live = 0;
    for (neap_device device = 0; device < NEAP_DEVICE_COUNT; device++)
        live += live_bytes(context->accounts[device]);
    return live;
}

neap_status neap_memory(const neap_context *context, neap_device device, neap_memory_stats *out) {
    TRY(error_in("memory", device_check(device)));
    const account *payer = context->accounts[device];
    *out = (neap_memory_stats){live_bytes(payer), payer->peak, cache_idle_bytes(backends[device].cache),
                               payer->allocations};
    return NEAP_OK;
}

neap_status neap_set_memory_limit(neap_context *context, neap_device device, int64_t bytes) {
    TRY(error_in("set_memory_limit", device_check(device)));
    if (bytes < 0)
        return error_in("set_memory_limit",
                        invalid("the limit is %" PRId64 ", but cannot be negative", bytes));
    context->accounts[device]->limit = bytes;
    return NEAP_OK;
}

void neap_trim_memory(void) {
    for (neap_device device = 0; device < NEAP_DEVICE_COUNT; device++) {
        cache_trim(backends[device].cache);
        if (backends[device].trim)
            backends[device].trim();
    }
}
