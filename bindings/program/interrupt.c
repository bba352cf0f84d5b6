/* Ctrl-C: stops the op or the Lua code that is running, and keeps the process.
 *
 * An op watches a flag, and the interpreter calls a hook. Compiled code looks at neither, but while LuaJIT's
 * profiler samples by line, every trace tests for a pending sample at its start and at each line, and leaves
 * through an ordinary exit. So the profiler is started with its timer off, and Ctrl-C sends the one sample.
 */
#include <errno.h>
#include <luajit.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#include "bindings/program/program.h"

static lua_State *watched; /* NULL unless Ctrl-C is caught */
static pthread_t watched_thread;
static volatile sig_atomic_t running, requested;

static void leave_compiled_code(void) {
    (void)raise(SIGPROF);
}

/* It stays the hook until the call has ended, so a pcall in a loop cannot swallow the interruption. */
static void raise_interruption(lua_State *L, [[maybe_unused]] lua_Debug *event) {
    leave_compiled_code(); /* a resume can return straight into a trace */
    lua_pushliteral(L, "interrupted");
    lua_error(L);
}

static void on_interrupt(int number) {
    const int error = errno;
    if (!pthread_equal(pthread_self(), watched_thread)) {
        pthread_kill(watched_thread, number);
    } else if (running) {
        requested = 1;
        lua_sethook(watched, raise_interruption, LUA_MASKCOUNT, 1);
        leave_compiled_code();
    }
    errno = error;
}

static void ignore_signal([[maybe_unused]] int number) {
}

static void ignore_sample([[maybe_unused]] void *user, [[maybe_unused]] lua_State *L,
                          [[maybe_unused]] int samples, [[maybe_unused]] int activity) {
}

/* Without SA_RESTART, so that a read that is waiting returns. */
static void set_handler(int number, void (*handler)(int)) {
    sigaction(number, &(struct sigaction){.sa_handler = handler}, nullptr);
}

/* A script may have used the profiler itself. Stopping it puts back the handler that it found. */
static void make_traces_poll(lua_State *L) {
    struct sigaction current;
    if (sigaction(SIGPROF, nullptr, &current) != 0 || current.sa_handler != ignore_signal)
        return;
    luaJIT_profile_start(L, "l", ignore_sample, nullptr);
    setitimer(ITIMER_PROF, &(struct itimerval){}, nullptr);
}

void catch_interrupts(lua_State *L) {
    /* Each line now takes a snapshot, and a trace that has too many is not compiled. */
    if (luaL_dostring(L, "require('jit.opt').start 'maxsnap=2000'"))
        lua_error(L);
    neap_set_interrupt(neap_lua_context(L), &requested);
    watched = L;
    watched_thread = pthread_self();
    set_handler(SIGPROF, ignore_signal);
    set_handler(SIGINT, on_interrupt);
}

void release_interrupts(void) {
    if (watched)
        set_handler(SIGINT, SIG_DFL);
}

bool is_interrupted(void) {
    return watched && pthread_equal(pthread_self(), watched_thread) && requested;
}

bool call_traced(lua_State *L, int count) {
    const int handler = lua_gettop(L) - count;
    lua_pushcfunction(L, add_traceback);
    lua_insert(L, handler);
    if (watched)
        make_traces_poll(L);
    running = 1;
    const bool ok = lua_pcall(L, count, LUA_MULTRET, handler) == 0;
    running = 0;
    if (requested)
        lua_sethook(L, nullptr, 0, 0);
    requested = 0;
    lua_remove(L, handler);
    return ok;
}
