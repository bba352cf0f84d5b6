/* The context's settings, and what the module asks of the machine: memory, threads, time, random state. */
#include <math.h>
#include <unistd.h>

#include "bindings/binding.h"

static int memory(lua_State *L) {
    neap_memory_stats stats;
    if (neap_memory(state_of(L)->context, check_device(L, 1, "memory"), &stats))
        raise_failure(L, nullptr);
    lua_createtable(L, 0, 4);
    set_count(L, "live", stats.live);
    set_count(L, "peak", stats.peak);
    set_count(L, "cached", stats.cached);
    set_count(L, "allocations", stats.allocations);
    return 1;
}

static int set_memory_limit(lua_State *L) {
    const char *name = "set_memory_limit";
    state *S = check_permitted(L, NEAP_LUA_LIMITS, name);
    const bool unlimited =
        lua_isnoneornil(L, 1) || (lua_type(L, 1) == LUA_TNUMBER && lua_tonumber(L, 1) == INFINITY);
    const int64_t bytes = unlimited ? INT64_MAX : check_integer(L, S, 1, name, "the limit");
    if (neap_set_memory_limit(S->context, check_device(L, 2, name), bytes))
        raise_failure(L, nullptr);
    return 0;
}

static int trim_memory([[maybe_unused]] lua_State *L) {
    neap_trim_memory();
    return 0;
}

static int threads(lua_State *L) {
    lua_pushinteger(L, neap_threads(state_of(L)->context));
    return 1;
}

static int set_threads(lua_State *L) {
    state *S = check_permitted(L, NEAP_LUA_LIMITS, "set_threads");
    if (neap_set_threads(S->context, check_integer(L, S, 1, "set_threads", "the count")))
        raise_failure(L, nullptr);
    return 0;
}

static int now(lua_State *L) {
    lua_pushnumber(L, neap_now());
    return 1;
}

static int cpu(lua_State *L) {
    lua_pushstring(L, neap_cpu_isa());
    lua_newtable(L);
    for (int i = 0; neap_cpu_isa_available(i); i++) {
        lua_pushstring(L, neap_cpu_isa_available(i));
        lua_rawseti(L, -2, i + 1);
    }
    return 2;
}

static int seed(lua_State *L) {
    state *S = state_of(L);
    neap_set_random_state(S->context,
                          (neap_random_state){.seed = check_integer(L, S, 1, "seed", "the seed")});
    return 0;
}

/* A tensor, so that it can be saved with the weights. */
static int random_state(lua_State *L) {
    state *S = state_of(L);
    if (neap_mode_of(S->context) == NEAP_FREEZING)
        raise_error(L, "random_state: cannot be part of a frozen plan");
    handle *h = handle_push(L, S);
    const neap_random_state random = neap_get_random_state(S->context);
    neap_tensor *tensor;
    RUN(L, "random_state",
        neap_from_data(S->context, NEAP_INT64, 1, &(int64_t){2}, (uint64_t[]){random.seed, random.counter},
                       &tensor))
    handle_adopt(S, h, tensor);
    return 1;
}

static int set_random_state(lua_State *L) {
    const neap_layout *layout = neap_layout_of(check_tensor(L, 1, "set_random_state"));
    neap_value words[2];
    if (layout->dtype != NEAP_INT64 || layout->numel != 2)
        raise_error(L, "set_random_state: needs the 2 int64 elements that random_state gives, got %lld of %s",
                    (long long)layout->numel, neap_dtype_name(layout->dtype));
    RUN(L, "set_random_state", neap_read(check_tensor(L, 1, "set_random_state"), 0, 2, words))
    neap_set_random_state(state_of(L)->context,
                          (neap_random_state){words[0].as.integer, words[1].as.integer});
    return 0;
}

static int stderr_is_terminal(lua_State *L) {
    lua_pushboolean(L, isatty(STDERR_FILENO));
    return 1;
}

const luaL_Reg system_functions[] = {{"memory", memory},
                                     {"set_memory_limit", set_memory_limit},
                                     {"trim_memory", trim_memory},
                                     {"threads", threads},
                                     {"set_threads", set_threads},
                                     {"now", now},
                                     {"cpu", cpu},
                                     {"seed", seed},
                                     {"random_state", random_state},
                                     {"set_random_state", set_random_state},
                                     {"stderr_is_terminal", stderr_is_terminal},
                                     {nullptr, nullptr}};
