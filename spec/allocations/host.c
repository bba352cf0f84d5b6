/* A host that makes each allocation under a script fail in turn: Lua's, the runtime's or Jansson's. It is
 * built for each Lua, and trials.lua has what it runs. */
#include <errno.h>
#include <jansson.h>
#include <stdio.h>

#include "bindings/binding.h"
#include "runtime/core/context.h"
#include "runtime/core/device.h"
#include "runtime/core/heap.h"
#include "spec/c/check.h"

typedef enum allocator { LUA, RUNTIME, JANSSON } allocator;

static allocator failing;
static long countdown; /* what heap_failure_countdown is for the runtime, for the other two */

static bool should_fail(allocator asked) {
    if (asked != failing || countdown == 0)
        return false;
    if (countdown > 1) {
        countdown--;
        return false;
    }
    countdown = heap_failure_lasts ? -1 : 0;
    errno = ENOMEM;
    return true;
}

static void *allocate_for_lua([[maybe_unused]] void *user, void *block, size_t old_size, size_t size) {
    if (size > 0)
        return (!block || size > old_size) && should_fail(LUA) ? nullptr : realloc(block, size);
    free(block);
    return nullptr;
}

static void *allocate_for_jansson(size_t size) {
    return should_fail(JANSSON) ? nullptr : malloc(size);
}

/* Calls the function on top, which loses its `nth` allocation. Leaves its error or nil, and returns whether
 * it came that far. */
static bool call_failing(lua_State *L, long nth, bool lasts) {
    heap_failure_lasts = lasts;
    countdown = nth;
    heap_failure_countdown = failing == RUNTIME ? nth : 0;
    const bool ok = lua_pcall(L, 0, 0, 0) == 0;
    const bool reached = (failing == RUNTIME ? heap_failure_countdown : countdown) <= 0;
    heap_failure_countdown = countdown = 0;
    heap_failure_lasts = false;
    if (ok)
        lua_pushnil(L);
    return reached;
}

/* attempt(nth, lasts, fn) returns whether an allocation failed, and the error of fn. */
static int attempt(lua_State *L) {
    lua_pushboolean(L, call_failing(L, (long)lua_tointeger(L, 1), lua_toboolean(L, 2)));
    lua_insert(L, -2);
    return 2;
}

/* Whether every tape, scope, recording and profile has ended. */
static int is_at_rest(lua_State *L) {
    lua_getfield(L, LUA_REGISTRYINDEX, STATE_KEY);
    const state *S = lua_touserdata(L, -1);
    const neap_context *context = S->context;
    lua_pushboolean(L, !context->tape && !context->recorder && !context->profile &&
                           !context->reclaimer.reclaim && !S->scope && !S->walking && S->nesting == 0 &&
                           S->gradient_calls == 0 && S->watching_calls == 0 && is_collector_running(L));
    return 1;
}

static lua_State *open_state(void) {
    lua_State *L = lua_newstate(allocate_for_lua, nullptr);
    luaL_openlibs(L);
    lua_register(L, "open_neap", luaopen_neap);
    lua_register(L, "attempt", attempt);
    lua_register(L, "is_at_rest", is_at_rest);
    return L;
}

static void close_state(lua_State *L) {
    lua_close(L);
    CHECK(backends[NEAP_CPU].cache->busy_bytes == 0);
}

static void must_run(lua_State *L, const char *code) {
    if (!CHECK(luaL_dostring(L, code) == 0))
        printf("# %s\n", lua_tostring(L, -1));
}

static void run_trials(allocator chosen, const char *code) {
    lua_State *L = open_state();
    failing = chosen;
    must_run(L, "trials = loadfile 'spec/allocations/trials.lua' (open_neap(), attempt, is_at_rest)");
    must_run(L, code);
    close_state(L);
}

TEST(each_allocation_of_lua_may_fail_under_a_script) {
    run_trials(LUA, "trials.run(false) trials.run(true)");
}

TEST(each_allocation_of_the_runtime_may_fail_under_a_script) {
    run_trials(RUNTIME, "trials.run(false) trials.run(true)");
}

TEST(each_allocation_of_jansson_may_fail_under_a_script) {
    json_set_alloc_funcs(allocate_for_jansson, free);
    run_trials(
        JANSSON,
        "for _, lasts in ipairs { false, true } do trials.run(lasts, 'save', 'load', 'json', 'forest') end");
    json_set_alloc_funcs(malloc, free);
}

/* There are thousands, nearly all of them the parser's, so this takes a sample. */
TEST(a_load_of_the_module_that_ran_out_of_memory_can_be_repeated) {
    enum { STRIDE = 41 };
    static const char code[] = "local neap = open_neap()\n"
                               "local model = neap.nn.Linear(2, 2)\n"
                               "local step = neap.compile(function() return model(neap.ones { 2 }) end)\n"
                               "assert(step()[1] == step():totable()[1])";
    failing = LUA;
    long nth = 1;
    for (bool reached = true; reached; nth += STRIDE) {
        lua_State *L = open_state();
        must_run(L, "pcall(require, 'ffi')"); /* which LuaJIT leaks if it cannot finish it */
        CHECK(luaL_loadstring(L, code) == 0);
        reached = call_failing(L, nth, true);
        must_run(L, code);
        close_state(L);
    }
    CHECK(nth > 1000);
}
