/* What the parts of the Lua module share. They use the runtime through neap.h alone.
 *
 * Two rules hold throughout. A Lua error unwinds C frames, so nothing is raised while a reference is held.
 * Any Lua allocation can run a finalizer that frees a tensor, so operands are read after the last of them. */
#ifndef NEAP_BINDINGS_BINDING_H
#define NEAP_BINDINGS_BINDING_H

#include "bindings/compat.h"
#include "neap.h"

/* A tensor's userdata. scripts/neap/access.lua declares it again, as far as `length`, for the FFI. */
typedef struct handle {
    void *nothing; /* LÖVE takes the first word of any userdata for a pointer, and refuses it if NULL */
    uint32_t tag;
    /* A vector's elements, for compiled code. `length` is 0 until the first t[i], and once freed. */
    int32_t dtype;
    void *data;
    int32_t stride, length;
    neap_tensor *tensor; /* NULL once freed */
    struct scope *scope; /* that will free it, if any */
    struct handle *previous, *next;
} handle;

typedef struct scope {
    struct scope *outer;
    lua_State *coroutine; /* tensors that another one makes are not this scope's */
    handle *first;
    int64_t allowance;       /* bytes that it may still make without the collector hearing of them */
    bool frees_only_pending; /* for a graph */
    int64_t first_allowance, live_before;
} scope;

typedef struct frame_pacing {
    bool is_wanted; /* going by the last scope */
    double seconds_per_byte, added_in_cycle;
} frame_pacing;

/* One for each Lua state. It is the first upvalue of every function. */
typedef struct state {
    void *nothing;
    neap_context *context;                  /* NULL while the Lua state closes */
    int metatables[NEAP_OBJECT_KIND_COUNT]; /* these and the next three are places in the registry */
    int is_int64, new_int64, rules;
    int gradient_calls,
        nesting;        /* calls of grad, and of anything that encloses a function, that are under way */
    int watching_calls; /* calls of grad, compile or freeze, which must see every read and write */
    int spare_contents; /* a function, in the registry */
    lua_State *walking; /* the coroutine whose backward pass is running */
    frame_pacing pacing;
    unsigned withheld; /* of neap_lua_power */
    neap_team *team;
    bool has_team; /* which may be NULL, for one rank */
    scope *scope;
    const neap_op *select, *copy; /* behind t[i] */
    double debt, debt_per_byte;   /* owed to the collector, in bytes of Lua heap */
    int64_t least_live;           /* tensor bytes, since the collector last looked at old objects */
} state;

/* errors.c */

/* Raises "file:line: message", with the nearest line that is not in neap's own Lua library. */
[[noreturn]] void raise_error(lua_State *L, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Raises the runtime's last failure, under `name` unless that is NULL. */
[[noreturn]] void raise_failure(lua_State *L, const char *name);
/* A value as a message shows it. The text may be left on the stack. */
const char *describe_value(lua_State *L, int index);

/* Calls the function under `count` arguments, protected, for grad and scope. Lua cannot yield across that,
 * so neither a tape nor a scope outlives the C frame that holds it. On failure the error is on top. */
bool call_enclosed(lua_State *L, state *S, int count);
/* Raises that error again. */
[[noreturn]] void raise_again(lua_State *L, const char *name);
/* Raises if one more such call could overflow the C stack. */
void check_nesting(lua_State *L, const state *S, const char *name);

/* collector.c */

/* The least that tensors may grow by for each cycle of the collector. */
enum { LEAST_BUDGET = 8 << 20, DEBT_DUE = 16 << 10 };

void collector_step(lua_State *L, state *S);

/* Call it before making something, which can then reuse what this frees. It may run finalizers. */
static inline void collector_settle(lua_State *L, state *S) {
    if (LUA_FINALIZER_SURCHARGE > 0)
        S->debt += LUA_FINALIZER_SURCHARGE;
    if (S->debt >= DEBT_DUE)
        collector_step(L, S);
}

/* Tells the collector of tensor bytes that only it can free, or, if negative, that it need not. */
static inline void collector_charge(state *S, int64_t bytes) {
    const double debt = S->debt + (double)bytes * S->debt_per_byte;
    S->debt = debt > 0 ? debt : 0;
}

/* The same, for bytes that another Lua state's account holds. */
static inline void collector_charge_shared(state *S, int64_t bytes) {
    collector_charge(S, bytes);
    S->least_live -= bytes;
}

/* Collects all garbage, and never raises. It takes a lua_State. */
void collect_protected(void *L);

/* After a call that ran out of memory for the first time, collects all garbage and returns true. Any other
 * failure is raised. */
bool collect_or_raise(lua_State *L, neap_status status, const char *name, bool *collected);

/* Runs `call`, an expression that reads its operands and returns a status, and raises if it fails. */
#define RUN(L, name, call) \
    for (bool collected = false, again = true; again;) { \
        neap_status outcome = (call); \
        again = outcome && collect_or_raise(L, outcome, name, &collected); \
    }

/* handle.c */

constexpr uint32_t HANDLE_TAG = 0xe5a9f3d1;

static inline state *checked_state(lua_State *L, state *S) {
    if (!S->context)
        raise_error(L, "neap: the Lua state is closing");
    return S;
}

static inline state *state_of(lua_State *L) {
    return checked_state(L, lua_touserdata(L, lua_upvalueindex(1)));
}

/* NULL if the value is not a tensor. */
static inline handle *handle_at(lua_State *L, int index) {
    handle *h = lua_touserdata(L, index);
    return h && lua_rawlen(L, index) == sizeof *h && h->tag == HANDLE_TAG ? h : nullptr;
}

/* Pushes a handle that has no tensor yet, in the current scope. */
handle *handle_push(lua_State *L, state *S);
/* Gives it a reference. This never allocates or raises. */
void handle_adopt(state *S, handle *h, neap_tensor *tensor);
/* Pushes a handle with a new reference to `tensor`. */
void push_retained(lua_State *L, state *S, neap_tensor *tensor);
void handle_free(handle *h);
void handle_move(handle *h, scope *to);
/* These raise, under `name`, for what is not a tensor or has been freed. */
handle *check_handle(lua_State *L, int index, const char *name);

static inline neap_tensor *handle_tensor(lua_State *L, const handle *h, const char *name) {
    if (!h->tensor)
        raise_error(L,
                    "%s: the tensor has been freed, by free, the end of its scope or the collector, or "
                    "because a compiled function neither returned nor kept it",
                    name);
    return h->tensor;
}

static inline neap_tensor *check_tensor(lua_State *L, int index, const char *name) {
    return handle_tensor(L, check_handle(L, index, name), name);
}

/* frames.c: around a scope. The end may run finalizers. */

typedef struct frame {
    double heap; /* Lua's, in bytes; 0 inside another scope */
    bool puts_off;
} frame;

frame frame_begin(lua_State *L, const state *S);
void frame_end(lua_State *L, state *S, frame ended);

/* host.c */

/* The state's place in the registry. */
#define STATE_KEY "neap " NEAP_VERSION " state"

/* Raises if the host has withheld it. */
state *check_permitted(lua_State *L, neap_lua_power power, const char *name);

/* dist.c */

/* NULL for one rank. Raises unless neap.dist has been required. */
neap_team *team_of(lua_State *L, const char *name);
/* Gives the state mpirun's team, unless it has one. */
void team_join(lua_State *L, state *S);
/* Lets another state have mpirun's team. */
void team_let_go(const state *S);

/* scope.c */

/* Calls the function at `index` with the values above it, protected, in a scope whose allowance and kind are
 * set. Its results, or its error, take their place. */
bool call_in_scope(lua_State *L, state *S, scope *own, int index);
/* Tells the collector of what that call left alive. */
void charge_survivors(state *S, const scope *ended);
int spare_contents(lua_State *L);

/* object.c: the kind is NEAP_OBJECT_NONE for any other value, and the pointer is NULL once it is freed. */
neap_object object_at(lua_State *L, int index);

/* values.c */

/* Leaves `count` arguments, and raises for one more that is not nil. */
void take_arguments(lua_State *L, int count, const char *name);

/* False unless it is a number, a boolean or 64-bit cdata. Only cdata can run Lua code. */
bool to_number(lua_State *L, state *S, int index, neap_value *out);
int64_t check_integer(lua_State *L, state *S, int index, const char *name, const char *what);
void push_number(lua_State *L, state *S, neap_value number);
/* The length of a table that must be an array. */
int check_array(lua_State *L, int index, const char *name, const char *what);
void read_integers(lua_State *L, state *S, int index, int count, const char *name, const char *what,
                   int64_t *out);
/* Reads an array of `count` tensors. This never allocates, except to raise. */
void read_tensors(lua_State *L, int index, int count, const char *name, const char *what, neap_tensor **out);
/* Pushes the value of each of `keys` in an options table, which may be absent. Any other key raises. */
void push_options(lua_State *L, int index, const char *const *keys, int count, const char *name);
neap_device check_device(lua_State *L, int index, const char *name);
neap_dtype check_dtype(lua_State *L, int index, const char *name, neap_dtype fallback);
/* Returns the rank. */
int check_shape(lua_State *L, state *S, int index, const char *name, const char *what, int64_t *shape);
void push_shape(lua_State *L, const int64_t *shape, int rank);
/* Pushes the elements of a uint8 tensor as a string, and frees the handle. */
void push_bytes(lua_State *L, handle *h, const char *name);
/* Sets a field of the table on top. */
void set_count(lua_State *L, const char *key, int64_t count);
/* A string that C can use whole. */
const char *check_text(lua_State *L, int index, const char *name, const char *what);

/* tables.c: pushes an int64 tensor made from nested tables of positions. */
handle *push_index_tensor(lua_State *L, state *S, int index, const char *name);

extern const luaL_Reg host_functions[], pointer_functions[], error_functions[], op_functions[],
    handle_functions[], table_functions[], tensor_functions[], grad_functions[], scope_functions[],
    system_functions[], object_functions[], name_functions[], list_functions[], concat_builder_functions[],
    accumulator_functions[], cuda_functions[], cuda_kernel_functions[], graph_functions[], plan_functions[],
    profile_functions[], format_functions[], tensor_file_functions[], csv_functions[];
extern const luaL_Reg dist_functions[];
extern const luaL_Reg booster_functions[], booster_methods[];
extern const luaL_Reg list_methods[], concat_builder_methods[], accumulator_methods[], readback_methods[],
    cuda_kernel_methods[];
extern const luaL_Reg forest_functions[], forest_methods[];

/* The Lua library, which the build embeds. It ends with a NULL name. */
typedef struct lua_source {
    const char *name, *text;
    size_t length;
} lua_source;

extern const lua_source lua_library[];

/* Chunks of the library are named with this and their module's name, which is how errors skip them. */
#define LIBRARY_CHUNK "=[neap] "

/* embedded.c */

/* False if there is no such module. */
bool push_embedded_chunk(lua_State *L, const lua_source *sources, const char *name);
/* Replaces the table of loaded modules on top with a `require` that fills it. `find_loader` gets a name and
 * that table, and returns the function that makes the module. */
void make_private_require(lua_State *L, lua_CFunction find_loader);

#endif
