/* What the parts of the neap executable share. */
#ifndef NEAP_BINDINGS_PROGRAM_PROGRAM_H
#define NEAP_BINDINGS_PROGRAM_PROGRAM_H

#include "bindings/binding.h"

/* main.c */

/* NULL if there is no memory. */
lua_State *new_lua_state(void);
/* Opens Lua's libraries, and lets `require` find neap's. It may raise. */
void open_libraries(lua_State *L);
/* A message handler for lua_pcall. */
int add_traceback(lua_State *L);

/* interrupt.c */

/* From now on Ctrl-C ends a call_traced with an error, not the process. The state must have loaded neap. */
void catch_interrupts(lua_State *L);
void release_interrupts(void);
/* For C that waits: whether the calling thread should stop. */
bool is_interrupted(void);
/* Calls the function under `count` arguments, protected. On failure the error is on top, with a traceback. */
bool call_traced(lua_State *L, int count);

/* editor.c */

extern const luaL_Reg editor_functions[];

/* repl.c */

/* The Lua of the prompt and the reference, which the build embeds. It ends with a NULL name. */
extern const lua_source program_library[];

/* Pushes one of those modules. It may raise. */
void push_program_module(lua_State *L, const char *name);
int luaopen_neap_terminal(lua_State *L);

/* thread.c */

int luaopen_neap_thread(lua_State *L);
/* Waits for every thread. False if one failed and nobody joined it. */
bool await_threads(void);

#endif
