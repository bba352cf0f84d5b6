/* All that depends on the version of Lua: LuaJIT, or Lua 5.4. */
#ifndef NEAP_BINDINGS_COMPAT_H
#define NEAP_BINDINGS_COMPAT_H

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

/* What LuaJIT's lua_type gives for FFI objects; lua.h has no name for it. */
#define LUA_TCDATA 10

/* LuaJIT refuses larger arrays, and strings of this length. Lua 5.4 is held to the same. */
enum { LUA_MAX_ARRAY = 1 << 27, LUA_MAX_STRING = 0x7fffff00 };

/* Inside a finalizer, LuaJIT answers 0 and Lua 5.4 answers -1. */
static inline bool is_collector_running(lua_State *L) {
    return lua_gc(L, LUA_GCISRUNNING, 0) > 0;
}

#if LUA_VERSION_NUM == 504

static_assert(sizeof(lua_Integer) == 8 && sizeof(lua_Number) == 8, "neap needs Lua's 64-bit numbers");

enum { LUA_HAS_INTEGERS = true };

/* Lua 5.4 takes what it has just finalized for live when it sets the next pause, so each pause would be
 * longer than the last. It is told that a userdata with a finalizer is this many bytes larger. */
enum { LUA_FINALIZER_SURCHARGE = 128 };

#define LUA_YIELD_REFUSED "attempt to yield across a C-call boundary"

/* With no user value a userdata is smaller, and the collector need not look inside it. */
#undef lua_newuserdata
#define lua_newuserdata(L, size) lua_newuserdatauv(L, size, 0)

/* It needs two free places on the stack. */
static inline int lua_cpcall(lua_State *L, lua_CFunction function, void *argument) {
    lua_pushcfunction(L, function);
    lua_pushlightuserdata(L, argument);
    return lua_pcall(L, 1, 0, 0);
}

/* A call's results may fill the stack, and a push does not grow it. This never raises. */
static inline void make_room_after_results(lua_State *L) {
    (void)lua_checkstack(L, LUA_MINSTACK);
}

/* Does nothing to an incremental collector. Lua tells the mode only when it is changed, and going back to the
 * generational one is itself a major collection. Zeros keep the host's parameters. */
static inline void collect_old_generation(lua_State *L) {
    if (lua_gc(L, LUA_GCINC, 0, 0, 0) == LUA_GCGEN)
        lua_gc(L, LUA_GCGEN, 0, 0);
}

/* Lua 5.4 has no way to do that. */
#define put_off_collector(L) false

/* Pushes package.preload. */
static inline void push_preload_table(lua_State *L) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
}

#elif LUA_VERSION_NUM == 501 && defined LUA_GCISRUNNING

enum { LUA_HAS_INTEGERS = false, LUA_FINALIZER_SURCHARGE = 0 };

#define LUA_YIELD_REFUSED "attempt to yield across C-call boundary"

#define lua_rawlen lua_objlen
#define lua_isinteger(L, index) false
#define make_room_after_results(L) (void)(L)
#define collect_old_generation(L) (void)(L)

/* Until the next explicit step, or until the heap has grown as it may in a pause. False if it is stopped. */
static inline bool put_off_collector(lua_State *L) {
    return is_collector_running(L) && lua_gc(L, LUA_GCRESTART, -1) == 0;
}

static inline void push_preload_table(lua_State *L) {
    luaL_findtable(L, LUA_REGISTRYINDEX, "_PRELOAD", 1);
}

#else
#error "neap needs the headers of LuaJIT 2.1 or Lua 5.4"
#endif

#endif
