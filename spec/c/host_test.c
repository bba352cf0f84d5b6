/* neap inside a host that opens and closes Lua states, on several threads. */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>

#include "bindings/binding.h"
#include "runtime/core/device.h"
#include "spec/c/check.h"

typedef struct script {
    const char *code;
    double argument, result;
} script;

static void *run_in_new_state(void *shared) {
    script *s = shared;
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    push_preload_table(L);
    lua_pushcfunction(L, luaopen_neap);
    lua_setfield(L, -2, "neap");
    CHECK(luaL_loadstring(L, s->code) == 0);
    lua_pushnumber(L, s->argument);
    if (!CHECK(lua_pcall(L, 1, 1, 0) == 0))
        printf("# %s\n", lua_tostring(L, -1));
    s->result = lua_tonumber(L, -1);
    lua_close(L);
    return nullptr;
}

static const char seed_compute_and_fail[] =
    "local neap, seed = require 'neap', ...\n"
    "neap.seed(seed) neap.set_threads(seed + 1)\n"
    "local total = 0\n"
    "for _ = 1, 30 do\n"
    "  local w = neap.randn { 130, 130 }\n"
    "  total = total + neap.grad(w, function() return w:matmul(w):tanh():sum() end):sum():item()\n"
    "  local _, message = pcall(neap.sum, w, seed + 2)\n"
    "  assert(message:find('dimension ' .. seed + 2), message)\n"
    "end\n"
    "return total";

TEST(states_on_two_threads_each_get_what_they_get_alone) {
    script alone[2], together[2];
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        together[i] = alone[i] = (script){seed_compute_and_fail, i + 1, 0};
        run_in_new_state(&alone[i]);
    }
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], nullptr, run_in_new_state, &together[i]) == 0);
    for (int i = 0; i < 2; i++) {
        pthread_join(threads[i], nullptr);
        CHECK(together[i].result == alone[i].result);
    }
    CHECK(alone[0].result != alone[1].result);
}

TEST(closing_and_reopening_a_state_leaves_nothing_behind) {
    size_t settled = 0;
    for (int round = 1; round <= 100; round++) {
        script s = {"kept = require('neap').ones { 200000 } return (kept * ...):sum():item()", round, 0};
        run_in_new_state(&s);
        CHECK(s.result == 200000.0 * round && backends[NEAP_CPU].cache->busy_bytes == 0);
        settled = round == 10 ? mallinfo2().uordblks : settled;
    }
    CHECK(mallinfo2().uordblks <= settled + 1024);
}

/* Finalizers run newest first, so this one runs after neap's own. */
TEST(a_finalizer_may_call_neap_while_the_state_closes) {
    static const char code[] = "late = newproxy(true)\n"
                               "local neap = require 'neap'\n"
                               "local t = neap.ones { 100 }\n"
                               "getmetatable(late).__gc = function() pcall(neap.ones, { 100 }) "
                               "pcall(neap.add, t, 1) pcall(neap.memory) end\n"
                               "return t[1]";
    script s = {code, 0, 0};
    run_in_new_state(&s);
    CHECK(s.result == 1 && backends[NEAP_CPU].cache->busy_bytes == 0);
}
