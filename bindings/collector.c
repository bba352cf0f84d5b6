/* Paces Lua's collector, which cannot see the memory behind a tensor.
 *
 * Each tensor adds to a debt that is paid in incremental steps, at such a rate that one cycle over the whole
 * heap is done for each budget's worth of tensor bytes. A cycle costs more the larger the heap is, so the
 * budget grows with it. Full collections would bound memory too, but would pause a game with a large heap. */
#include <math.h>

#include "bindings/binding.h"

constexpr double MEGABYTE = 1 << 20;

enum { LEAST_HEAP_KILOBYTES = 64 };

/* Steps of a generational collector reach old objects only once the Lua heap has doubled, which dead tensors
 * never make it do. So those are collected whenever live bytes have grown by a budget. */
static void bound_old_garbage(lua_State *L, state *S, double budget) {
    const int64_t live = neap_live_bytes(S->context);
    if ((double)(live - S->least_live) > budget) {
        collect_old_generation(L);
        S->least_live = neap_live_bytes(S->context);
    } else if (live < S->least_live) {
        S->least_live = live;
    }
}

void collector_step(lua_State *L, state *S) {
    /* Inside a finalizer, Lua 5.4 gives -1 for the size. */
    const double debt = S->debt, heap = 1024 * fmax(lua_gc(L, LUA_GCCOUNT, 0), LEAST_HEAP_KILOBYTES);
    const double budget = fmax(fmax(LEAST_BUDGET, fmin(32 * heap, 512 * MEGABYTE)), heap);
    S->debt = 0;
    S->debt_per_byte = heap / budget;
    /* The host may have stopped the collector, and it also counts as stopped inside a finalizer. */
    if (debt > 0 && is_collector_running(L)) {
        lua_gc(L, LUA_GCSTEP, (int)(fmin(debt, 1024 * MEGABYTE) / 1024));
        if (S->context)
            bound_old_garbage(L, S, budget);
    }
}

static int collect_all(lua_State *L) {
    const bool was_running = is_collector_running(L);
    lua_gc(L, LUA_GCCOLLECT, 0);
    if (!was_running)
        lua_gc(L, LUA_GCSTOP, 0);
    return 0;
}

void collect_protected(void *L) {
    if (lua_checkstack(L, 2) && lua_cpcall(L, collect_all, nullptr) != 0)
        lua_pop(L, 1);
}

bool collect_or_raise(lua_State *L, neap_status status, const char *name, bool *collected) {
    if (status != NEAP_NO_MEMORY || *collected)
        raise_failure(L, name);
    collect_all(L);
    return *collected = true;
}
