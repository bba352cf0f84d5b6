/* require "neap.thread": runs a function in a Lua state of its own, on another thread.
 *
 * Only the executable has it. A host has its own threads, and a new state would give a script every library.
 */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bindings/program/program.h"

#define THREAD_TYPE "neap.Thread"

typedef struct worker {
    lua_State *L; /* its stack holds a message handler, then the call or its outcome */
    bool finished, failed, abandoned;
    bool joining; /* a finalizer could join it again while its results are copied */
} worker;

typedef struct thread_box {
    void *nothing;  /* as in a tensor's handle */
    worker *worker; /* NULL once joined */
} thread_box;

/* For the flags of every worker, and for these. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t one_finished = PTHREAD_COND_INITIALIZER;
static int running;
static bool lost_failure;

static bool is_plain(lua_State *L, int index) {
    const int type = lua_type(L, index);
    return type == LUA_TNIL || type == LUA_TBOOLEAN || type == LUA_TNUMBER || type == LUA_TSTRING;
}

static void check_plain(lua_State *L, int first, const char *what) {
    for (int i = first; i <= lua_gettop(L); i++)
        if (!is_plain(L, i))
            raise_error(L,
                        "thread: %s %d is %s, but only nil, booleans, numbers and strings can pass between "
                        "threads (neap.publish shares tensors and the like)",
                        what, i - first + 1, describe_value(L, i));
}

/* Only `to` allocates, so only it can raise. */
static void copy_plain(lua_State *from, int first, int last, lua_State *to) {
    luaL_checkstack(to, last - first + 1, "thread");
    for (int i = first; i <= last; i++) {
        switch (lua_type(from, i)) {
        case LUA_TBOOLEAN: lua_pushboolean(to, lua_toboolean(from, i)); break;
        case LUA_TNUMBER: lua_pushnumber(to, lua_tonumber(from, i)); break;
        case LUA_TSTRING: lua_pushlstring(to, lua_tostring(from, i), lua_rawlen(from, i)); break;
        default: lua_pushnil(to); break;
        }
    }
}

static void close_worker(worker *w) {
    if (w->L)
        lua_close(w->L);
    free(w);
}

/* For a finished worker that nobody will join. */
static void bury(worker *w) {
    if (w->failed) {
        (void)fprintf(stderr, "neap: in a thread that was never joined: %s\n", lua_tostring(w->L, -1));
        pthread_mutex_lock(&lock);
        lost_failure = true;
        pthread_mutex_unlock(&lock);
    }
    close_worker(w);
}

static int fetch_outcome(lua_State *L) {
    lua_State *finished = lua_touserdata(L, 1);
    copy_plain(finished, 1, lua_gettop(finished), L);
    return lua_gettop(L) - 1;
}

/* Moves the outcome to a bare state, so that what the thread made does not wait for a join that may never
 * come. */
static void keep_only_outcome(worker *w) {
    lua_State *bare = new_lua_state();
    if (!bare)
        return;
    lua_pushcfunction(bare, fetch_outcome);
    lua_pushlightuserdata(bare, w->L);
    const bool moved = lua_pcall(bare, 1, LUA_MULTRET, 0) == 0;
    lua_close(moved ? w->L : bare);
    w->L = moved ? bare : w->L;
}

static void *run_worker(void *own) {
    worker *w = own;
    const bool failed = lua_pcall(w->L, lua_gettop(w->L) - 2, LUA_MULTRET, 1) != 0;
    keep_only_outcome(w);
    pthread_mutex_lock(&lock);
    w->finished = true;
    w->failed = failed;
    if (w->abandoned) {
        pthread_mutex_unlock(&lock);
        bury(w);
        pthread_mutex_lock(&lock);
    }
    running--;
    pthread_cond_broadcast(&one_finished);
    pthread_mutex_unlock(&lock);
    return nullptr;
}

bool await_threads(void) {
    pthread_mutex_lock(&lock);
    while (running > 0)
        pthread_cond_wait(&one_finished, &lock);
    const bool all_well = !lost_failure;
    pthread_mutex_unlock(&lock);
    return all_well;
}

static const char *const search_paths[] = {"path", "cpath"};

/* Takes the function's bytecode, its arguments and the starter's search paths. */
static int call_function(lua_State *L) {
    open_libraries(L);
    for (int i = 1; i >= 0; i--) {
        lua_getglobal(L, "package");
        lua_insert(L, -2);
        lua_setfield(L, -2, search_paths[i]);
        lua_pop(L, 1);
    }
    if (luaL_loadbuffer(L, lua_tostring(L, 1), lua_rawlen(L, 1), "=thread") != 0)
        return lua_error(L);
    lua_replace(L, 1);
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    check_plain(L, 1, "result");
    return lua_gettop(L);
}

/* Runs protected in the new state. The starter's stack has the box, and then the arguments of call_function.
 */
static int fetch_call(lua_State *L) {
    lua_State *starter = lua_touserdata(L, 1);
    lua_pushcfunction(L, add_traceback);
    lua_pushcfunction(L, call_function);
    copy_plain(starter, 2, lua_gettop(starter), L);
    return lua_gettop(L) - 1;
}

static int append_bytecode([[maybe_unused]] lua_State *L, const void *bytes, size_t count, void *buffer) {
    luaL_addlstring(buffer, bytes, count);
    return 0;
}

static void replace_with_bytecode(lua_State *L, int index) {
    if (!lua_isfunction(L, index) || lua_iscfunction(L, index))
        raise_error(L, "start: 'fn' must be a Lua function, got %s", describe_value(L, index));
    const char *upvalue = lua_getupvalue(L, index, 1);
    if (upvalue)
        raise_error(L,
                    "start: the function uses the outer local '%s', which another Lua state cannot see (pass "
                    "it as an argument, or require it inside)",
                    upvalue);
    luaL_Buffer buffer;
    lua_pushvalue(L, index);
    luaL_buffinit(L, &buffer);
    lua_dump(L, append_bytecode, &buffer);
    luaL_pushresult(&buffer);
    lua_replace(L, index);
    lua_pop(L, 1);
}

static bool prepare(worker *w, lua_State *starter) {
    if (!w || !(w->L = new_lua_state()))
        return false;
    lua_pushcfunction(w->L, fetch_call);
    lua_pushlightuserdata(w->L, starter);
    return lua_pcall(w->L, 1, LUA_MULTRET, 0) == 0;
}

static void push_search_paths(lua_State *L) {
    lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
    lua_getfield(L, -1, "package");
    lua_remove(L, -2);
    const int package = lua_gettop(L);
    for (int i = 0; i < 2; i++)
        lua_getfield(L, package, search_paths[i]);
    lua_remove(L, package);
}

static int start(lua_State *L) {
    replace_with_bytecode(L, 1);
    check_plain(L, 2, "argument");
    push_search_paths(L);
    thread_box *box = lua_newuserdata(L, sizeof *box);
    *box = (thread_box){};
    luaL_setmetatable(L, THREAD_TYPE);
    lua_insert(L, 1);
    worker *w = calloc(1, sizeof *w);
    pthread_t thread;
    int failure = ENOMEM;
    if (prepare(w, L)) {
        pthread_mutex_lock(&lock);
        failure = pthread_create(&thread, nullptr, run_worker, w);
        running += !failure;
        pthread_mutex_unlock(&lock);
    }
    if (failure) {
        if (w)
            close_worker(w);
        raise_error(L, "start: the system refused another thread: %s", strerror(failure));
    }
    pthread_detach(thread);
    box->worker = w;
    lua_settop(L, 1);
    return 1;
}

static thread_box *check_thread(lua_State *L, const char *name) {
    thread_box *box = luaL_testudata(L, 1, THREAD_TYPE);
    if (!box)
        raise_error(L, "%s: expected a thread, got %s", name, describe_value(L, 1));
    return box;
}

/* False if Ctrl-C came first. A signal does not end a wait for a condition, so this wakes up to look. */
static bool await_worker(const worker *w) {
    enum { NAP_NANOSECONDS = 100000000, SECOND = 1000000000 };
    pthread_mutex_lock(&lock);
    while (!w->finished && !is_interrupted()) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        const long nanoseconds = until.tv_nsec + NAP_NANOSECONDS;
        until = (struct timespec){until.tv_sec + nanoseconds / SECOND, nanoseconds % SECOND};
        pthread_cond_timedwait(&one_finished, &lock, &until);
    }
    const bool finished = w->finished;
    pthread_mutex_unlock(&lock);
    return finished;
}

/* The box lets go of the worker only after the copy, which may raise. */
static int join(lua_State *L) {
    thread_box *box = check_thread(L, "join");
    worker *w = box->worker;
    if (!w || w->joining)
        raise_error(L, "join: the thread has already been joined");
    if (!await_worker(w))
        raise_error(L, "join: interrupted");
    w->joining = true;
    lua_settop(L, 1);
    copy_plain(w->L, 2, lua_gettop(w->L), L);
    const bool failed = w->failed;
    box->worker = nullptr;
    close_worker(w);
    return failed ? lua_error(L) : lua_gettop(L) - 1;
}

static int is_running(lua_State *L) {
    const worker *w = check_thread(L, "running")->worker;
    pthread_mutex_lock(&lock);
    const bool unfinished = w && !w->finished;
    pthread_mutex_unlock(&lock);
    lua_pushboolean(L, unfinished);
    return 1;
}

static int abandon(lua_State *L) {
    thread_box *box = check_thread(L, "thread");
    worker *w = box->worker;
    box->worker = nullptr;
    if (!w)
        return 0;
    pthread_mutex_lock(&lock);
    const bool finished = w->finished;
    w->abandoned = true;
    pthread_mutex_unlock(&lock);
    if (finished)
        bury(w);
    return 0;
}

static int sleep_for(lua_State *L) {
    const double seconds = lua_type(L, 1) == LUA_TNUMBER ? lua_tonumber(L, 1) : -1;
    if (!(seconds >= 0 && seconds <= INT32_MAX))
        raise_error(L, "sleep: the seconds must be a number from 0 to 2^31 - 1, got %s",
                    describe_value(L, 1));
    struct timespec left = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    while (nanosleep(&left, &left) != 0 && errno == EINTR && !is_interrupted()) {
    }
    return 0;
}

int luaopen_neap_thread(lua_State *L) {
    static const luaL_Reg methods[] = {{"join", join}, {"running", is_running}, {nullptr, nullptr}};
    static const luaL_Reg functions[] = {{"start", start}, {"sleep", sleep_for}, {nullptr, nullptr}};
    luaL_newmetatable(L, THREAD_TYPE);
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    lua_pushcfunction(L, abandon);
    lua_setfield(L, -2, "__gc");
    lua_pushliteral(L, THREAD_TYPE);
    lua_setfield(L, -2, "__metatable");
    luaL_newlib(L, functions);
    return 1;
}
