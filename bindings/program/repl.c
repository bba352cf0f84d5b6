/* Loads the Lua of the prompt, which only the executable embeds, and gives it what must be done in C. */
#include <sys/ioctl.h>
#include <unistd.h>

#include "bindings/program/program.h"

/* size() gives the columns and rows of standard output, or nothing if that is not a terminal. */
static int terminal_size(lua_State *L) {
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
        return 0;
    lua_pushinteger(L, size.ws_col ? size.ws_col : 80);
    lua_pushinteger(L, size.ws_row ? size.ws_row : 24);
    return 2;
}

int luaopen_neap_terminal(lua_State *L) {
    static const luaL_Reg functions[] = {{"size", terminal_size}, {nullptr, nullptr}};
    luaL_newlib(L, functions);
    return 1;
}

static int input_is_terminal(lua_State *L) {
    lua_pushboolean(L, isatty(STDIN_FILENO));
    return 1;
}

/* run(fn, ...) gives nothing, or the error with its traceback. */
static int run(lua_State *L) {
    return call_traced(L, lua_gettop(L) - 1) ? 0 : 1;
}

static int open_host(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"run", run}, {"input_is_terminal", input_is_terminal}, {nullptr, nullptr}};
    luaL_newlib(L, functions);
    luaL_setfuncs(L, editor_functions, 0);
    return 1;
}

/* These modules have a private `require`, since their names must not hide a user's. */
static int find_program_loader(lua_State *L) {
    const char *name = lua_tostring(L, 1);
    if (push_embedded_chunk(L, program_library, name)) {
        lua_getfield(L, 2, "_G");
        lua_setfenv(L, -2);
    } else {
        push_preload_table(L);
        lua_getfield(L, -1, name);
    }
    return 1;
}

/* The prompt keeps its own, since a user may well name a variable `type` or `next`. */
static void push_copy_of_globals(lua_State *L) {
    lua_newtable(L);
    for (lua_pushnil(L); lua_next(L, LUA_GLOBALSINDEX);) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
        lua_rawset(L, -4);
    }
}

void push_program_module(lua_State *L, const char *name) {
    if (luaL_newmetatable(L, "neap program modules")) {
        open_host(L);
        lua_setfield(L, -2, "repl.host");
        push_copy_of_globals(L);
        lua_setfield(L, -2, "_G");
    }
    make_private_require(L, find_program_loader);
    lua_pushstring(L, name);
    lua_call(L, 1, 1);
}
