/* What a host does with a Lua state: passes tensors, and withholds what scripts should not have. */
#include <string.h>

#include "bindings/binding.h"

static const char *const powers[] = {"pointer", "files", "kernels", "names", "limits", "dist", nullptr};

static state *find_state(lua_State *L) {
    lua_getfield(L, LUA_REGISTRYINDEX, STATE_KEY);
    state *S = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return S;
}

neap_context *neap_lua_context(lua_State *L) {
    const state *S = find_state(L);
    return S ? S->context : nullptr;
}

static state *loaded_state(lua_State *L) {
    if (!find_state(L)) {
        lua_pushcfunction(L, luaopen_neap);
        lua_call(L, 0, 0);
    }
    return checked_state(L, find_state(L));
}

void neap_lua_push(lua_State *L, neap_tensor *tensor) {
    state *S = loaded_state(L);
    if (tensor)
        push_retained(L, S, tensor);
    else
        lua_pushnil(L);
}

neap_tensor *neap_lua_to(lua_State *L, int index) {
    const handle *h = handle_at(L, index);
    return h ? h->tensor : nullptr;
}

void neap_lua_set_team(lua_State *L, neap_team *team) {
    state *S = loaded_state(L);
    team_let_go(S);
    S->team = team;
    S->has_team = true;
}

void neap_lua_withhold(lua_State *L, unsigned withheld) {
    loaded_state(L)->withheld |= withheld;
}

state *check_permitted(lua_State *L, neap_lua_power power, const char *name) {
    state *S = loaded_state(L);
    if (S->withheld & power)
        raise_error(L, "%s: the host has withheld '%s' from this script", name, powers[__builtin_ctz(power)]);
    return S;
}

static neap_lua_power check_power(lua_State *L, int index) {
    const char *name = check_text(L, index, "withhold", "each argument");
    for (int i = 0; powers[i]; i++)
        if (strcmp(name, powers[i]) == 0)
            return 1U << i;
    raise_error(L, "withhold: %s is none of 'pointer', 'files', 'kernels', 'names', 'limits' and 'dist'",
                describe_value(L, index));
}

/* withhold(...): with no argument, everything. */
static int withhold(lua_State *L) {
    unsigned withheld = lua_gettop(L) > 0 ? 0 : NEAP_LUA_ALL;
    for (int i = 1; i <= lua_gettop(L); i++)
        withheld |= check_power(L, i);
    state_of(L)->withheld |= withheld;
    return 0;
}

/* check_permitted(power, name) */
static int check_for_library(lua_State *L) {
    check_permitted(L, check_power(L, 1), luaL_checkstring(L, 2));
    return 0;
}

const luaL_Reg host_functions[] = {
    {"withhold", withhold}, {"check_permitted", check_for_library}, {nullptr, nullptr}};
