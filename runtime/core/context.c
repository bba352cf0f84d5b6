/* Contexts, and what the process sets up for the first of them. */
#include "runtime/core/context.h"
#include "runtime/graph/recorder.h"

#include <time.h>

#include "kernels/cpu/kernels.h"
#include "runtime/core/cores.h"
#include "runtime/core/device.h"
#include "runtime/core/error.h"
#include "runtime/core/heap.h"
#include "runtime/core/pool.h"

#define ISA_VARIABLE "NEAP_CPU"

static pthread_once_t process_once = PTHREAD_ONCE_INIT;
static bool isa_selected;

/* A forked child has only the thread that forked, so no other may hold a lock at that moment. */
static void lock_caches(void) {
    for (neap_device device = 0; device < NEAP_DEVICE_COUNT; device++)
        pthread_mutex_lock(&backends[device].cache->lock);
}

static void unlock_caches(void) {
    for (neap_device device = 0; device < NEAP_DEVICE_COUNT; device++)
        pthread_mutex_unlock(&backends[device].cache->lock);
}

static void start_child(void) {
    unlock_caches();
    pool_forget_workers();
    for (neap_device device = 0; device < NEAP_DEVICE_COUNT; device++)
        if (backends[device].disown)
            backends[device].disown();
}

static void start_process(void) {
    const char *forced = getenv(ISA_VARIABLE);
    isa_selected = cpu_select_isa(forced && *forced ? forced : nullptr);
    pthread_atfork(lock_caches, unlock_caches, start_child);
}

const char *neap_cpu_isa(void) {
    pthread_once(&process_once, start_process);
    return cpu_selected_isa();
}

const char *neap_cpu_isa_available(int index) {
    return cpu_available_isa(index);
}

static neap_status refuse_isa(void) {
    const char *forced = getenv(ISA_VARIABLE);
    neap_fail(NEAP_INVALID, ISA_VARIABLE " is '%.60s', but this machine runs only:", forced ? forced : "");
    for (int i = 0; cpu_available_isa(i); i++)
        neap_fail(NEAP_INVALID, "%s %s", neap_last_error_detail(), cpu_available_isa(i));
    return NEAP_INVALID;
}

neap_status neap_context_new(neap_context **out) {
    pthread_once(&process_once, start_process);
    if (!isa_selected)
        return refuse_isa();
    neap_context *context = heap_alloc(1, sizeof *context);
    if (!context)
        return NEAP_NO_MEMORY;
    for (neap_device device = 0; device < NEAP_DEVICE_COUNT; device++)
        if (!(context->accounts[device] = account_open(device))) {
            neap_context_free(context);
            return NEAP_NO_MEMORY;
        }
    context->threads = (int)min_i64(usable_cores(), NEAP_MAX_THREADS);
    context->called = "an op";
    *out = context;
    return NEAP_OK;
}

void neap_context_free(neap_context *context) {
    if (!context)
        return;
    for (neap_device device = 0; device < NEAP_DEVICE_COUNT; device++)
        account_close(context->accounts[device]);
    free(context);
}

void context_reserve_ids(neap_context *context) {
    enum { BLOCK = 1 << 20 };
    static atomic_uint_fast64_t unreserved = 1;
    context->next_id = atomic_fetch_add(&unreserved, BLOCK);
    context->end_id = context->next_id + BLOCK;
}

int neap_threads(const neap_context *context) {
    return context->threads;
}

neap_status neap_set_threads(neap_context *context, int64_t threads) {
    if (threads < 1 || threads > NEAP_MAX_THREADS)
        return error_in("set_threads", invalid("%" PRId64 " is outside 1..%d", threads, NEAP_MAX_THREADS));
    context->threads = (int)threads;
    return NEAP_OK;
}

neap_random_state neap_get_random_state(const neap_context *context) {
    return context->random;
}

void neap_set_random_state(neap_context *context, neap_random_state state) {
    context->random = state;
    if (context->recorder)
        context->recorder->reseeded = true;
}

double neap_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

neap_reclaimer neap_set_reclaimer(neap_context *context, neap_reclaimer reclaimer) {
    const neap_reclaimer before = context->reclaimer;
    context->reclaimer = reclaimer;
    return before;
}
