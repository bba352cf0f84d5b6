/* neap.scope: frees, on the way out, the tensors that a function made and did not return. */
#include "bindings/binding.h"

/* Moves the value on top to the outer scope if it is one of this scope's tensors, or queues it if it is a
 * table not seen before. Table 2 holds the queue in its array part and the tables seen as keys. */
static void visit(lua_State *L, scope *ending, int *queued) {
    handle *h = handle_at(L, -1);
    if (h && h->scope == ending)
        handle_move(h, ending->outer);
    if (!lua_istable(L, -1))
        return;
    lua_pushvalue(L, -1);
    lua_rawget(L, 2);
    const bool seen = lua_toboolean(L, -1);
    lua_pop(L, 1);
    if (seen)
        return;
    lua_pushvalue(L, -1);
    lua_pushboolean(L, true);
    lua_rawset(L, 2);
    lua_pushvalue(L, -1);
    lua_rawseti(L, 2, ++*queued);
}

/* Takes the scope and a table. It allocates, so it runs protected. */
static int spare_contents(lua_State *L) {
    scope *ending = lua_touserdata(L, 1);
    lua_newtable(L);
    lua_insert(L, 2);
    int queued = 0;
    visit(L, ending, &queued);
    for (int next = 1; next <= queued && ending->first; next++) {
        lua_settop(L, 2);
        lua_rawgeti(L, 2, next);
        for (lua_pushnil(L); lua_next(L, 3);) {
            visit(L, ending, &queued);
            lua_pop(L, 1);
            visit(L, ending, &queued);
        }
    }
    return 0;
}

/* The stack holds spare_contents and then the results. False if some of them could not be searched. */
static bool spare_results(lua_State *L, scope *ending) {
    for (int i = 2, top = lua_gettop(L); i <= top; i++) {
        handle *h = handle_at(L, i);
        if (h && h->scope == ending)
            handle_move(h, ending->outer);
        if (!lua_istable(L, i))
            continue;
        if (!lua_checkstack(L, 3))
            return false;
        lua_pushvalue(L, 1);
        lua_pushlightuserdata(L, ending);
        lua_pushvalue(L, i);
        if (lua_pcall(L, 2, 0, 0) != 0) {
            lua_pop(L, 1);
            return false;
        }
    }
    return true;
}

/* The call goes through lua_pcall, across which Lua cannot yield, so a scope never outlives this frame. */
static int run_scope(lua_State *L) {
    state *S = state_of(L);
    if (lua_isnoneornil(L, 1))
        raise_error(L, "scope: needs a function to call, got nil");
    lua_pushcfunction(L, spare_contents);
    lua_insert(L, 1);
    scope own = {.outer = S->scope};
    S->scope = &own;
    const bool failed = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0) != 0;
    S->scope = own.outer;
    const bool searched = spare_results(L, &own);
    while (own.first) {
        if (searched)
            handle_free(own.first);
        else
            handle_move(own.first, own.outer);
    }
    return failed ? lua_error(L) : lua_gettop(L) - 1;
}

const luaL_Reg scope_functions[] = {{"scope", run_scope}, {NULL, NULL}};
