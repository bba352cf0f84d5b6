/* neap.scope: frees, on the way out, the tensors that a function made and did not return. */
#include "bindings/binding.h"

/* Hands one of the ending scope's tensors on. Anything else, NULL included, is left alone. */
static void spare(handle *h, const scope *ending) {
    if (h && h->scope == ending)
        handle_move(h,
                    ending->outer && ending->outer->coroutine == ending->coroutine ? ending->outer : nullptr);
}

/* Spares the value on top if it is one of this scope's tensors, or queues it if it is a
 * table not seen before. Table 2 holds the queue in its array part and the tables seen as keys. */
static void visit(lua_State *L, scope *ending, int *queued) {
    spare(handle_at(L, -1), ending);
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
int spare_contents(lua_State *L) {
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

/* The results start at `first`. False if some of them could not be searched. */
static bool spare_results(lua_State *L, const state *S, scope *ending, int first) {
    for (int i = first, top = lua_gettop(L); i <= top; i++) {
        spare(handle_at(L, i), ending);
        if (!lua_istable(L, i))
            continue;
        if (!lua_checkstack(L, 3))
            return false;
        lua_rawgeti(L, LUA_REGISTRYINDEX, S->spare_contents);
        lua_pushlightuserdata(L, ending);
        lua_pushvalue(L, i);
        if (lua_pcall(L, 2, 0, 0) != 0) {
            lua_pop(L, 1);
            return false;
        }
    }
    return true;
}

bool call_in_scope(lua_State *L, state *S, scope *own, int index) {
    own->outer = S->scope;
    own->coroutine = L;
    own->first_allowance = own->allowance;
    own->live_before = neap_live_bytes(S->context);
    S->scope = own;
    const bool ok = call_enclosed(L, S, lua_gettop(L) - index);
    S->scope = own->outer;
    const bool searched = spare_results(L, S, own, index);
    while (own->first) {
        const neap_tensor *tensor = own->first->tensor;
        if (searched && (!own->frees_only_pending || !tensor || neap_is_pending(tensor)))
            handle_free(own->first);
        else
            spare(own->first, own);
    }
    return ok;
}

/* What a short scope frees by itself is no work for the collector. */
void charge_survivors(state *S, const scope *ended) {
    const int64_t grown = neap_live_bytes(S->context) - ended->live_before,
                  uncharged = ended->first_allowance - ended->allowance;
    if (grown > 0)
        collector_charge(S, grown < uncharged ? grown : uncharged);
}

static bool is_callable(lua_State *L, int index) {
    if (!lua_istable(L, index) || !luaL_getmetafield(L, index, "__call"))
        return lua_isfunction(L, index);
    lua_pop(L, 1);
    return true;
}

static int run_scope(lua_State *L) {
    state *S = state_of(L);
    if (!is_callable(L, 1))
        raise_error(L, "scope: 'fn' must be a function, got %s", describe_value(L, 1));
    check_nesting(L, S, "scope");
    scope own = {.allowance = LEAST_BUDGET};
    const frame begun = frame_begin(L, S);
    const bool ok = call_in_scope(L, S, &own, 1);
    charge_survivors(S, &own);
    frame_end(L, S, begun);
    if (!ok)
        raise_again(L, "scope");
    return lua_gettop(L);
}

const luaL_Reg scope_functions[] = {{"scope", run_scope}, {nullptr, nullptr}};
