/* require "neap": builds `neap.core` from the C functions, and runs the embedded Lua library on top of it. */
#include "bindings/object.h"

static int close_state(lua_State *L) {
    state *S = lua_touserdata(L, 1);
    team_let_go(S);
    neap_context_free(S->context);
    S->context = nullptr;
    return 0;
}

static int reserve_place(lua_State *L) {
    lua_pushboolean(L, false);
    return luaL_ref(L, LUA_REGISTRYINDEX);
}

/* The registry keeps the state until the Lua state closes, since op functions point to it. */
static state *push_state(lua_State *L) {
    state *S = lua_newuserdata(L, sizeof *S);
    *S = (state){.select = neap_op_find("select"), .copy = neap_op_find("copy_")};
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, close_state);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    if (neap_context_new(&S->context))
        raise_failure(L, "neap");
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, STATE_KEY);
    S->is_int64 = reserve_place(L);
    S->new_int64 = reserve_place(L);
    S->rules = reserve_place(L);
    lua_pushcfunction(L, spare_contents);
    S->spare_contents = luaL_ref(L, LUA_REGISTRYINDEX);
    return S;
}

/* use_int64(is_int64, new_int64): the C API of LuaJIT can neither test nor make cdata. */
static int use_int64(lua_State *L) {
    const state *S = state_of(L);
    lua_settop(L, 2);
    lua_rawseti(L, LUA_REGISTRYINDEX, S->new_int64);
    lua_rawseti(L, LUA_REGISTRYINDEX, S->is_int64);
    return 0;
}

/* The state is at `own`, and the table on top. */
static void set_functions(lua_State *L, int own, const luaL_Reg *functions) {
    lua_pushvalue(L, own);
    luaL_setfuncs(L, functions, 1);
}

/* The library fills the metatable in. */
static void set_metatable_field(lua_State *L, state *S, neap_object_kind kind) {
    lua_newtable(L);
    lua_pushvalue(L, -1);
    S->metatables[kind] = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_setfield(L, -2, "metatable");
}

static void set_class(lua_State *L, int own, const char *name, neap_object_kind kind,
                      const luaL_Reg *methods) {
    lua_createtable(L, 0, 2);
    set_metatable_field(L, lua_touserdata(L, own), kind);
    lua_newtable(L);
    set_functions(L, own, methods);
    lua_setfield(L, -2, "methods");
    lua_setfield(L, -2, name);
}

static void push_core(lua_State *L) {
    static const luaL_Reg module_functions[] = {{"use_int64", use_int64}, {nullptr, nullptr}};
    static const luaL_Reg no_methods[] = {{nullptr, nullptr}};
    static const luaL_Reg *const lists[] = {
        module_functions,  host_functions,        pointer_functions,        error_functions,
        op_functions,      handle_functions,      table_functions,          tensor_functions,
        grad_functions,    scope_functions,       system_functions,         object_functions,
        name_functions,    list_functions,        concat_builder_functions, accumulator_functions,
        cuda_functions,    cuda_kernel_functions, graph_functions,          plan_functions,
        profile_functions, format_functions,      tensor_file_functions,    csv_functions,
        forest_functions,  dist_functions,        booster_functions,        nullptr};
    state *S = push_state(L);
    const int own = lua_gettop(L);
    lua_newtable(L);
    for (const luaL_Reg *const *list = lists; *list; list++)
        set_functions(L, own, *list);
    set_metatable_field(L, S, NEAP_OBJECT_TENSOR);
    set_class(L, own, "list_class", NEAP_OBJECT_LIST, list_methods);
    set_class(L, own, "concat_builder_class", NEAP_OBJECT_CONCAT_BUILDER, concat_builder_methods);
    set_class(L, own, "accumulator_class", NEAP_OBJECT_ACCUMULATOR, accumulator_methods);
    set_class(L, own, "forest_class", NEAP_OBJECT_FOREST, forest_methods);
    set_class(L, own, "booster_class", NEAP_OBJECT_BOOSTER, booster_methods);
    set_class(L, own, "readback_class", NEAP_OBJECT_READBACK, readback_methods);
    set_class(L, own, "cuda_kernel_class", NEAP_OBJECT_CUDA_KERNEL, cuda_kernel_methods);
    set_class(L, own, "graph_class", NEAP_OBJECT_GRAPH, no_methods);
    set_class(L, own, "plan_class", NEAP_OBJECT_PLAN, no_methods);
    set_class(L, own, "job_class", NEAP_OBJECT_JOB, no_methods);
    lua_pushvalue(L, own);
    lua_setfield(L, -2, "state");
    lua_remove(L, own);
    lua_pushliteral(L, NEAP_VERSION);
    lua_setfield(L, -2, "version");
    lua_pushlightuserdata(L, &S->watching_calls);
    lua_setfield(L, -2, "watching_calls");
    lua_pushlightuserdata(L, (void *)list_try_push);
    lua_setfield(L, -2, "try_push");
    collector_step(L, S);
}

/* The library has a private `require`, since `neap.core` can reach raw memory. */
static int find_own_loader(lua_State *L) {
    const char *name = lua_tostring(L, 1);
    if (!push_embedded_chunk(L, lua_library, name))
        raise_error(L, "neap: the library has no module '%s'", name);
    return 1;
}

#define REQUIRE_KEY "neap " NEAP_VERSION " require"

/* A Lua state that loads neap again, as hot reloading does, gets the same module: with two, the gradient
 * calls of one would not see the ops of the other. */
int luaopen_neap(lua_State *L) {
    lua_getfield(L, LUA_REGISTRYINDEX, "neap " NEAP_VERSION);
    if (lua_istable(L, -1))
        return 1;
    lua_newtable(L);
    push_core(L);
    lua_setfield(L, -2, "neap.core");
    make_private_require(L, find_own_loader);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, REQUIRE_KEY);
    push_preload_table(L);
    lua_pushcfunction(L, luaopen_neap_pointer);
    lua_setfield(L, -2, "neap.pointer");
    lua_pushcfunction(L, luaopen_neap_dist);
    lua_setfield(L, -2, "neap.dist");
    lua_pop(L, 1);
    lua_pushliteral(L, "neap");
    lua_call(L, 1, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, "neap " NEAP_VERSION);
    return 1;
}

static int push_submodule(lua_State *L, const char *name) {
    lua_getfield(L, LUA_REGISTRYINDEX, REQUIRE_KEY);
    lua_pushstring(L, name);
    lua_call(L, 1, 1);
    return 1;
}

int luaopen_neap_pointer(lua_State *L) {
    check_permitted(L, NEAP_LUA_POINTER, "neap.pointer");
    return push_submodule(L, "neap.pointer");
}

int luaopen_neap_dist(lua_State *L) {
    team_join(L, check_permitted(L, NEAP_LUA_DIST, "neap.dist"));
    return push_submodule(L, "neap.dist");
}
