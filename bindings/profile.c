/* Collects the events of a profile. scripts/neap/profile.lua reports them. */
#include "bindings/binding.h"

static void set_number(lua_State *L, const char *key, double value) {
    lua_pushnumber(L, value);
    lua_setfield(L, -2, key);
}

/* Takes the profile, the function and its arguments. Runs protected, since the caller holds the profile. */
static int call_and_list(lua_State *L) {
    lua_call(L, lua_gettop(L) - 2, LUA_MULTRET);
    luaL_checkstack(L, LUA_MINSTACK, "profile");
    const neap_events found = neap_profile_stop(lua_touserdata(L, 1));
    lua_createtable(L, (int)found.count, 1);
    set_count(L, "dropped", found.dropped);
    for (int i = 0; i < found.count; i++) {
        const neap_event *event = &found.events[i];
        lua_createtable(L, 0, 6);
        lua_pushstring(L, event->name);
        lua_setfield(L, -2, "name");
        lua_pushstring(L, neap_device_name(event->device));
        lua_setfield(L, -2, "device");
        set_number(L, "start", event->start);
        set_number(L, "seconds", event->seconds);
        set_count(L, "bytes", event->bytes);
        set_number(L, "operations", event->operations);
        lua_rawseti(L, -2, i + 1);
    }
    lua_replace(L, 1);
    return lua_gettop(L);
}

/* profile(fn, ...) returns the events and then the results of fn. */
static int profile(lua_State *L) {
    state *S = state_of(L);
    check_nesting(L, S, "profile");
    if (neap_mode_of(S->context) != NEAP_EAGER)
        raise_error(L, "profile: no op runs inside compile or freeze (profile the whole call instead)");
    lua_pushcfunction(L, call_and_list);
    lua_insert(L, 1);
    neap_profile *own;
    RUN(L, nullptr, neap_profile_start(S->context, &own))
    lua_pushlightuserdata(L, own);
    lua_insert(L, 2);
    const bool ok = call_enclosed(L, S, lua_gettop(L) - 1);
    neap_profile_release(own);
    if (!ok)
        raise_again(L, "profile");
    return lua_gettop(L);
}

const luaL_Reg profile_functions[] = {{"profile", profile}, {nullptr, nullptr}};
