/* Evens out the collector's work over a game's frames, when the Lua heap is large.
 *
 * A scope frees elements, but its handles are garbage for Lua, whose collector paces itself by counting
 * objects. It rests for thousands of frames, and then sweeps at ten times a frame's own cost. So it is put
 * off during a scope, and at the end it gets a fixed time for each byte that the scope added, in whatever
 * phase it is. */
#include <math.h>

#include "bindings/binding.h"

constexpr double LARGE_HEAP = 32e6;
constexpr double LITTLE_GARBAGE = 16e3; /* scopes that add less are left to the collector's own pace */
/* The time for a byte follows from this aim: a cycle each time that scopes have added this share of the heap.
 */
constexpr double GARBAGE_SHARE = 0.15;
constexpr double LEAST_SECONDS_PER_BYTE = 1e-9;
constexpr double MOST_SECONDS_PER_BYTE = 16e-9;

static double heap_bytes(lua_State *L) {
    return 1024.0 * lua_gc(L, LUA_GCCOUNT, 0);
}

static double between(double x, double low, double high) {
    return fmin(fmax(x, low), high);
}

frame frame_begin(lua_State *L, const state *S) {
    const double heap = S->scope ? 0 : heap_bytes(L);
    return (frame){heap, heap >= LARGE_HEAP && S->pacing.is_wanted && put_off_collector(L)};
}

void frame_end(lua_State *L, state *S, frame ended) {
    if (ended.heap < LARGE_HEAP)
        return;
    frame_pacing *pacing = &S->pacing;
    const double added = fmax(heap_bytes(L) - ended.heap, 0);
    pacing->is_wanted = added >= LITTLE_GARBAGE;
    if (!ended.puts_off || !is_collector_running(L))
        return;
    if (pacing->seconds_per_byte == 0)
        pacing->seconds_per_byte = sqrt(LEAST_SECONDS_PER_BYTE * MOST_SECONDS_PER_BYTE);
    pacing->added_in_cycle += added;
    /* Even one step sets the collector going again. */
    const double deadline = neap_now() + added * pacing->seconds_per_byte;
    while (!lua_gc(L, LUA_GCSTEP, 0))
        if (neap_now() >= deadline)
            return;
    const double change = between(sqrt(pacing->added_in_cycle / (GARBAGE_SHARE * heap_bytes(L))), 0.8, 1.25);
    pacing->seconds_per_byte =
        between(pacing->seconds_per_byte * change, LEAST_SECONDS_PER_BYTE, MOST_SECONDS_PER_BYTE);
    pacing->added_in_cycle = 0;
}
