/* Line editing and history, on libedit. It is opened at the first prompt, so that no script waits for it. */
#include <dlfcn.h>
#include <errno.h>
#include <histedit.h>
#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bindings/program/program.h"

enum { HISTORY_ENTRIES = 1000 };
/* The arguments of read_line. */
enum { PROMPT = 1, COMPLETER };

#define LIBEDIT_FUNCTIONS(X) \
    X(el_init) \
    X(el_set) X(el_gets) X(el_line) X(el_insertstr) X(el_source) X(history_init) X(history_end) X(history)

static struct {
#define DECLARE(name) typeof(name) *name;
    LIBEDIT_FUNCTIONS(DECLARE)
} libedit;

/* A process has one terminal, so these last as long as it does. */
static EditLine *editor;
static History *session_history;
static char history_path[PATH_MAX]; /* empty if there is nowhere to keep it */
static lua_State *reader;           /* the state that is in read_line */
static bool cancelled;

static bool load_libedit(void) {
    void *library = dlopen("libedit.so.2", RTLD_NOW);
    if (!library)
        library = dlopen("libedit.so.0", RTLD_NOW); /* its name outside Debian */
    bool complete = library;
#define RESOLVE(name) complete = complete && (libedit.name = dlsym(library, #name));
    LIBEDIT_FUNCTIONS(RESOLVE)
    return complete;
}

static void choose_history_path(void) {
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    const bool has_state = state && state[0] == '/';
    if (!has_state && !(home && home[0]))
        return;
    const int length = snprintf(history_path, sizeof history_path, "%s%s/neap/history",
                                has_state ? state : home, has_state ? "" : "/.local/state");
    if (length >= (int)sizeof history_path)
        history_path[0] = '\0';
}

static void make_history_folders(void) {
    for (char *slash = history_path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(history_path, S_IRWXU);
        *slash = '/';
    }
}

/* NULL if there is no memory. */
static History *load_history(void) {
    HistEvent event;
    History *loaded = libedit.history_init();
    if (loaded) {
        libedit.history(loaded, &event, H_SETSIZE, HISTORY_ENTRIES);
        libedit.history(loaded, &event, H_SETUNIQUE, 1);
        libedit.history(loaded, &event, H_LOAD, history_path);
    }
    return loaded;
}

/* Adds to what the file has now, since other sessions write to it too. A failure only loses the entry. */
static void save_entry(const char *entry) {
    History *saved = history_path[0] ? load_history() : nullptr;
    if (!saved)
        return;
    HistEvent event;
    char draft[sizeof history_path + 16];
    (void)snprintf(draft, sizeof draft, "%s.%d", history_path, (int)getpid());
    make_history_folders();
    libedit.history(saved, &event, H_ENTER, entry);
    if (libedit.history(saved, &event, H_SAVE, draft) < 0 || rename(draft, history_path) != 0)
        unlink(draft);
    libedit.history_end(saved);
}

static const char *current_prompt([[maybe_unused]] EditLine *line_editor) {
    return lua_tostring(reader, PROMPT);
}

static unsigned char cancel_line([[maybe_unused]] EditLine *line_editor, [[maybe_unused]] int key) {
    cancelled = true;
    return CC_NEWLINE;
}

/* Protected, since an error must not unwind libedit. */
static int ask_completer(lua_State *L) {
    const LineInfo *line = libedit.el_line(editor);
    lua_pushlstring(L, line->buffer, (size_t)(line->cursor - line->buffer));
    lua_call(L, 1, 2);
    return 2;
}

/* The completer gives the text to insert, or else a list to print. */
static unsigned char complete_word(EditLine *line_editor, [[maybe_unused]] int key) {
    lua_State *L = reader;
    unsigned char outcome = CC_REFRESH_BEEP;
    lua_pushvalue(L, COMPLETER + 1);
    lua_pushvalue(L, COMPLETER);
    if (lua_pcall(L, 1, 2, 0) == 0) {
        if (lua_isstring(L, -2) && libedit.el_insertstr(line_editor, lua_tostring(L, -2)) == 0)
            outcome = CC_REFRESH;
        else if (lua_isstring(L, -1) && printf("\n%s\n", lua_tostring(L, -1)) > 0)
            outcome = CC_REDISPLAY;
    }
    lua_settop(L, COMPLETER + 1);
    return outcome;
}

static void bind_keys(void) {
    libedit.el_set(editor, EL_EDITOR, "emacs");
    libedit.el_set(editor, EL_ADDFN, "neap-complete", "Complete a name", complete_word);
    libedit.el_set(editor, EL_ADDFN, "neap-cancel", "Drop the entry", cancel_line);
    static const char *const keys[][2] = {
        {"^I", "neap-complete"},           {"^C", "neap-cancel"},
        {"^R", "em-inc-search-prev"},      {"^W", "ed-delete-prev-word"},
        {"\\e[3~", "ed-delete-next-char"}, {"\\e[1~", "ed-move-to-beg"},
        {"\\e[4~", "ed-move-to-end"},      {"\\e[1;5D", "ed-prev-word"},
        {"\\e[1;5C", "em-next-word"},
    };
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        libedit.el_set(editor, EL_BIND, keys[i][0], keys[i][1], nullptr);
    /* While editing, Ctrl-C is a key: a signal would be missed if it came between two reads. */
    libedit.el_set(editor, EL_SETTY, "-d", "-intr", nullptr);
}

/* open_editor() gives false if this machine has no libedit. */
static int open_editor(lua_State *L) {
    /* In the C locale libedit drops every character beyond ASCII. */
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "ANSI_X3.4-1968") == 0)
        (void)setlocale(LC_CTYPE, "C.UTF-8");
    choose_history_path();
    if (load_libedit() && (session_history = load_history()))
        editor = libedit.el_init("neap", stdin, stdout, stderr);
    if (editor) {
        libedit.el_set(editor, EL_PROMPT, current_prompt);
        libedit.el_set(editor, EL_HIST, libedit.history, session_history);
        libedit.el_set(editor, EL_SIGNAL, 1);
        bind_keys();
        libedit.el_source(editor, nullptr);
    }
    lua_pushboolean(L, editor != nullptr);
    return 1;
}

/* read_line(prompt, completer) gives the line, false after Ctrl-C, or nil at the end of the input. */
static int read_line(lua_State *L) {
    luaL_checkstring(L, PROMPT);
    lua_settop(L, COMPLETER);
    lua_pushcfunction(L, ask_completer);
    reader = L;
    cancelled = false;
    int count = 0;
    /* Before the prompt shows, so that the terminal does not act on the first keys itself. */
    libedit.el_set(editor, EL_PREP_TERM, 1);
    const char *line = libedit.el_gets(editor, &count);
    if (cancelled || (count < 0 && errno == EINTR))
        lua_pushboolean(L, false);
    else if (line)
        lua_pushlstring(L, line, strlen(line) - (count > 0 && line[strlen(line) - 1] == '\n'));
    else
        lua_pushnil(L);
    return 1;
}

static int remember(lua_State *L) {
    HistEvent event;
    libedit.history(session_history, &event, H_ENTER, luaL_checkstring(L, 1));
    save_entry(lua_tostring(L, 1));
    return 0;
}

const luaL_Reg editor_functions[] = {
    {"open_editor", open_editor}, {"read_line", read_line}, {"remember", remember}, {nullptr, nullptr}};
