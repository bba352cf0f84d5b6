/* Raising errors at the user's line. */
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "bindings/binding.h"

static void push_user_line(lua_State *L) {
    lua_Debug frame;
    for (int level = 1; lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        if (frame.currentline > 0 && strncmp(frame.source, LIBRARY_CHUNK, strlen(LIBRARY_CHUNK)) != 0) {
            lua_pushfstring(L, "%s:%d: ", frame.short_src, frame.currentline);
            return;
        }
    }
    lua_pushliteral(L, "");
}

void raise_error(lua_State *L, const char *format, ...) {
    char message[1200];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    push_user_line(L);
    lua_pushstring(L, message);
    lua_concat(L, 2);
    lua_error(L);
    unreachable();
}

void raise_failure(lua_State *L, const char *name) {
    if (name)
        raise_error(L, "%s: %s", name, neap_last_error_detail());
    raise_error(L, "%s", neap_last_error());
}

const char *describe_value(lua_State *L, int index) {
    char text[80];
    switch (lua_type(L, index)) {
    case LUA_TNONE:
    case LUA_TNIL: return "nil";
    case LUA_TBOOLEAN: return lua_toboolean(L, index) ? "true" : "false";
    case LUA_TNUMBER: lua_pushvalue(L, index); return lua_tostring(L, -1);
    case LUA_TSTRING:
        (void)snprintf(text, sizeof text, "'%.60s'", lua_tostring(L, index));
        return lua_pushfstring(L, "%s", text);
    default: break;
    }
    const neap_object_kind kind = object_at(L, index).kind;
    return kind ? neap_object_kind_name(kind) : lua_pushfstring(L, "a %s", luaL_typename(L, index));
}

void check_nesting(lua_State *L, const state *S, const char *name) {
    enum { MAX_NESTING = 100 };
    if (S->nesting == MAX_NESTING)
        raise_error(L, "%s: calls of grad, scope and compile are nested more than %d deep", name,
                    MAX_NESTING);
}

bool call_enclosed(lua_State *L, state *S, int count) {
    S->nesting++;
    const bool ok = lua_pcall(L, count, LUA_MULTRET, 0) == 0;
    S->nesting--;
    make_room_after_results(L);
    return ok;
}

void raise_again(lua_State *L, const char *name) {
    const char *message = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "";
    if (strstr(message, LUA_YIELD_REFUSED))
        luaL_gsub(L, message, LUA_YIELD_REFUSED,
                  lua_pushfstring(L, "%s: the function cannot yield; yield between calls instead", name));
    lua_error(L);
    unreachable();
}

static int raise_from_lua(lua_State *L) {
    raise_error(L, "%s", luaL_checkstring(L, 1));
}

static int describe(lua_State *L) {
    lua_pushstring(L, describe_value(L, 1));
    return 1;
}

const luaL_Reg error_functions[] = {{"raise", raise_from_lua}, {"describe", describe}, {nullptr, nullptr}};
