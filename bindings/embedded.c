/* A private `require` for Lua that the build embeds. Its modules stay out of package.loaded. */
#include <string.h>

#include "bindings/binding.h"

bool push_embedded_chunk(lua_State *L, const lua_source *sources, const char *name) {
    while (sources->name && strcmp(sources->name, name) != 0)
        sources++;
    if (!sources->name)
        return false;
    if (luaL_loadbuffer(L, sources->text, sources->length, lua_pushfstring(L, LIBRARY_CHUNK "%s", name)) != 0)
        lua_error(L);
    return true;
}

/* Upvalue 1 holds the modules that have been loaded, and upvalue 2 finds the others. */
static int require_private(lua_State *L) {
    const char *name = luaL_checkstring(L, 1);
    lua_getfield(L, lua_upvalueindex(1), name);
    if (!lua_isnil(L, -1))
        return 1;
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_pushvalue(L, 1);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_call(L, 2, 1);
    lua_pushvalue(L, lua_upvalueindex(1));
    make_private_require(L, lua_tocfunction(L, lua_upvalueindex(2)));
    lua_call(L, 1, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, lua_upvalueindex(1), name);
    return 1;
}

void make_private_require(lua_State *L, lua_CFunction find_loader) {
    lua_pushcfunction(L, find_loader);
    lua_pushcclosure(L, require_private, 2);
}
