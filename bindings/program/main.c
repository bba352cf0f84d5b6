/* The neap executable: LuaJIT with the module built in. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bindings/program/program.h"

static const char usage[] = "usage: neap [-i] [-e CODE]... [SCRIPT [ARGUMENT]...]\n"
                            "With no arguments, neap starts a prompt.\n"
                            "  -i        start the prompt after CODE and SCRIPT, even on a pipe\n"
                            "  -e CODE   run CODE, with the module in the global `neap`\n"
                            "  -v        print the version, instruction set and thread count\n"
                            "  -h        print this text\n"
                            "  -         as SCRIPT, read standard input\n";

static const char set_global[] = "neap = require 'neap'";
static const char print_version[] = "local neap = require 'neap' print(('neap %s (%s, %d threads) on "
                                    "%s'):format(neap.version, neap.cpu(), neap.threads(), jit.version))";

typedef struct command {
    int argc;
    char **argv;
    int options_end, script; /* places in argv */
    bool interactive;
    int exit_code;
} command;

int add_traceback(lua_State *L) {
    if (!lua_isstring(L, 1) && !(luaL_callmeta(L, 1, "__tostring") && lua_isstring(L, -1)))
        lua_pushfstring(L, "(the error is %s)", describe_value(L, 1));
    luaL_traceback(L, L, lua_tostring(L, -1), 1);
    return 1;
}

/* Calls the chunk that a load left on the stack, with the arguments from `first` on. */
static void run_loaded(lua_State *L, int load_status, const command *c, int first) {
    if (load_status != 0)
        lua_error(L);
    const int chunk = lua_gettop(L);
    luaL_checkstack(L, c->argc + 1, "too many arguments");
    for (int i = first; i < c->argc; i++)
        lua_pushstring(L, c->argv[i]);
    if (!call_traced(L, lua_gettop(L) - chunk))
        lua_error(L);
    lua_settop(L, chunk - 1);
}

static void run_code(lua_State *L, const command *c, const char *code) {
    run_loaded(L, luaL_loadbuffer(L, code, strlen(code), "=(command line)"), c, c->argc);
}

void open_libraries(lua_State *L) {
    luaL_openlibs(L);
    push_preload_table(L);
    lua_pushcfunction(L, luaopen_neap);
    lua_setfield(L, -2, "neap");
    lua_pushcfunction(L, luaopen_neap_dist);
    lua_setfield(L, -2, "neap.dist");
    lua_pushcfunction(L, luaopen_neap_thread);
    lua_setfield(L, -2, "neap.thread");
    lua_pushcfunction(L, luaopen_neap_terminal);
    lua_setfield(L, -2, "neap.terminal");
    lua_pop(L, 1);
}

static bool is_option(const char *argument, const char *short_name, const char *long_name) {
    return strcmp(argument, short_name) == 0 || (long_name && strcmp(argument, long_name) == 0);
}

static void set_arguments(lua_State *L, const command *c) {
    lua_newtable(L);
    for (int i = 0; i < c->argc; i++) {
        lua_pushstring(L, c->argv[i]);
        lua_rawseti(L, -2, i - c->script);
    }
    lua_setglobal(L, "arg");
}

static int run_options_and_script(lua_State *L) {
    const command *c = lua_touserdata(L, 1);
    for (int i = 1; i < c->options_end; i++) {
        if (is_option(c->argv[i], "-e", nullptr)) {
            run_code(L, c, set_global);
            run_code(L, c, c->argv[++i]);
        } else if (is_option(c->argv[i], "-v", "--version")) {
            run_code(L, c, print_version);
        }
    }
    if (c->script < c->argc) {
        const char *path = c->argv[c->script];
        run_loaded(L, luaL_loadfile(L, strcmp(path, "-") == 0 ? nullptr : path), c, c->script + 1);
    }
    return 0;
}

static void report(lua_State *L) {
    (void)fprintf(stderr, "neap: %s\n", lua_tostring(L, -1));
}

/* Takes the text of the session from the top of the stack, or nil to read standard input as it comes. */
static void run_prompt(lua_State *L, command *c) {
    const int text = lua_gettop(L);
    run_code(L, c, set_global);
    if (lua_isnil(L, text))
        catch_interrupts(L);
    push_program_module(L, "repl"); /* first, since a script may replace the globals that it uses */
    /* What a script left behind when it failed is worth a look. */
    if (lua_cpcall(L, run_options_and_script, c) != 0) {
        report(L);
        lua_pop(L, 1);
    }
    lua_pushvalue(L, text);
    lua_call(L, 1, 1);
    c->exit_code = !lua_toboolean(L, -1);
}

static void run_piped(lua_State *L, command *c) {
    push_program_module(L, "repl.piped");
    lua_call(L, 0, 2);
    if (lua_toboolean(L, -2))
        run_prompt(L, c);
    else
        run_loaded(L, luaL_loadbuffer(L, lua_tostring(L, -1), lua_rawlen(L, -1), "=stdin"), c, c->argc);
}

static int run_command(lua_State *L) {
    command *c = lua_touserdata(L, 1);
    open_libraries(L);
    set_arguments(L, c);
    const bool names_nothing = c->options_end == 1 && c->script == c->argc;
    if (c->interactive || (names_nothing && isatty(STDIN_FILENO))) {
        lua_pushnil(L);
        run_prompt(L, c);
    } else if (names_nothing) {
        run_piped(L, c);
    } else {
        run_options_and_script(L);
    }
    return 0;
}

/* False if there is nothing to run. */
static bool parse(command *c) {
    int i = 1;
    for (; i < c->argc && c->argv[i][0] == '-' && !is_option(c->argv[i], "-", "--"); i++) {
        const char *option = c->argv[i];
        if (is_option(option, "-h", "--help")) {
            (void)fputs(usage, stdout);
            return false;
        }
        const bool is_code = is_option(option, "-e", nullptr);
        if (is_option(option, "-i", nullptr)) {
            c->interactive = true;
        } else if (is_code ? ++i == c->argc : !is_option(option, "-v", "--version")) {
            (void)fprintf(stderr, "neap: %s %s\n%s", option,
                          is_code ? "needs code to run" : "is not an option", usage);
            c->exit_code = 2;
            return false;
        }
    }
    c->options_end = i;
    c->script = i + (i < c->argc && strcmp(c->argv[i], "--") == 0);
    return true;
}

#ifdef __SANITIZE_ADDRESS__
/* The sanitizer cannot see inside LuaJIT's own arenas. */
static void *allocate([[maybe_unused]] void *user, void *block, [[maybe_unused]] size_t old_size,
                      size_t size) {
    if (size > 0)
        return realloc(block, size);
    free(block);
    return nullptr;
}
#define luaL_newstate() lua_newstate(allocate, nullptr)
#endif

lua_State *new_lua_state(void) {
    return luaL_newstate();
}

int main(int argc, char **argv) {
    command c = {.argc = argc, .argv = argv};
    if (!parse(&c))
        return c.exit_code;
    lua_State *L = new_lua_state();
    if (!L) {
        (void)fputs("neap: not enough memory to start Lua\n", stderr);
        return 1;
    }
    const bool failed = lua_cpcall(L, run_command, &c) != 0;
    if (failed)
        report(L);
    release_interrupts();
    lua_close(L);
    /* After a failure, threads may be waiting for something that will never come. */
    return failed || c.exit_code || !await_threads();
}
