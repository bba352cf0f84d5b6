/* Nested Lua tables to tensors, and back. */
#include <string.h>

#include "bindings/binding.h"

enum { CHUNK = 256 };

/* Elements cross in chunks, in row-major order. */
typedef struct transfer {
    lua_State *L;
    state *S;
    const char *name;
    handle *h;
    int rank;
    int64_t shape[NEAP_MAX_RANK];
    int64_t done;
    int used, filled;
    neap_dtype dtype;
    bool may_widen, widened, refuses_booleans;
    neap_value chunk[CHUNK];
} transfer;

static void measure(transfer *t, int index) {
    lua_State *L = t->L;
    lua_pushvalue(L, index);
    for (t->rank = 0; lua_istable(L, -1); lua_replace(L, -2)) {
        if (t->rank == NEAP_MAX_RANK)
            raise_error(L, "%s: tables are nested deeper than the %d dimensions that a tensor can have",
                        t->name, NEAP_MAX_RANK);
        t->shape[t->rank++] = check_array(L, -1, t->name, "data");
        lua_rawgeti(L, -1, 1);
    }
    if (t->may_widen)
        t->dtype = lua_isboolean(L, -1) ? NEAP_BOOL : NEAP_FLOAT32;
    lua_pop(L, 1);
}

static void flush(transfer *t) {
    if (neap_write(t->S->context, t->h->tensor, t->done, t->used, t->chunk))
        raise_failure(t->L, t->name);
    t->done += t->used;
    t->used = 0;
}

/* Takes the value on top of the stack. A number among booleans, or an int64 among numbers, needs a wider
 * dtype than the first element suggested: then filling stops, to start again. */
static void take_element(transfer *t) {
    neap_value *element = &t->chunk[t->used];
    if (!to_number(t->L, t->S, -1, element)) {
        const char *advice = lua_istable(t->L, -1) ? " (the data is ragged)"
                             : handle_at(t->L, -1) ? " (use stack or clone)"
                                                   : "";
        raise_error(t->L, "%s: element %lld must be a number or a boolean, got %s%s", t->name,
                    (long long)t->done + t->used + 1, describe_value(t->L, -1), advice);
    }
    if (t->refuses_booleans && element->kind == NEAP_BOOLEAN)
        raise_error(t->L, "%s: a position must be a whole number, got %s", t->name, describe_value(t->L, -1));
    if (t->may_widen && t->dtype != NEAP_INT64 && element->kind != NEAP_BOOLEAN) {
        const neap_dtype needed = element->kind == NEAP_INTEGER ? NEAP_INT64 : NEAP_FLOAT32;
        t->widened = needed != t->dtype;
        t->dtype = needed;
    }
    if (++t->used == CHUNK)
        flush(t);
}

static void take_table(transfer *t, int dim) {
    lua_State *L = t->L;
    if (dim == t->rank) {
        take_element(t);
        return;
    }
    const int length = lua_istable(L, -1) ? check_array(L, -1, t->name, "data") : -1;
    if (length != t->shape[dim])
        raise_error(L, "%s: the data is ragged: dimension %d has %d items at first, and later %s", t->name,
                    dim + 1, (int)t->shape[dim],
                    length < 0 ? describe_value(L, -1) : lua_pushfstring(L, "%d", length));
    for (int i = 1; i <= length && !t->widened; i++) {
        lua_rawgeti(L, -1, i);
        take_table(t, dim + 1);
        lua_pop(L, 1);
    }
}

static void start_transfer(transfer *t, lua_State *L, state *S, const char *name) {
    luaL_checkstack(L, NEAP_MAX_RANK + LUA_MINSTACK, name);
    t->L = L;
    t->S = S;
    t->name = name;
    t->done = t->used = t->filled = 0;
    memset(t->shape, 0, sizeof t->shape);
}

/* NEAP_DTYPE_COUNT lets the data choose. */
static handle *push_tensor_of(lua_State *L, state *S, int index, neap_dtype dtype, bool is_index,
                              const char *name) {
    transfer t;
    start_transfer(&t, L, S, name);
    t.dtype = dtype;
    t.refuses_booleans = is_index;
    t.may_widen = dtype == NEAP_DTYPE_COUNT;
    measure(&t, index);
    t.h = handle_push(L, S);
    lua_pushvalue(L, index);
    do {
        neap_tensor *tensor;
        neap_release(t.h->tensor);
        t.h->tensor = nullptr;
        RUN(L, name, neap_empty(S->context, t.dtype, NEAP_CPU, t.rank, t.shape, &tensor))
        handle_adopt(S, t.h, tensor);
        t.done = t.used = 0;
        t.widened = false;
        take_table(&t, 0);
    } while (t.widened);
    flush(&t);
    lua_pop(L, 1);
    return t.h;
}

handle *push_index_tensor(lua_State *L, state *S, int index, const char *name) {
    return push_tensor_of(L, S, index, NEAP_INT64, true, name);
}

/* Pushes the tensor of a handle as it is on another device, or a copy if that is its own. */
static handle *push_moved(lua_State *L, state *S, const handle *from, neap_device device, const char *name) {
    handle *h = handle_push(L, S);
    neap_tensor *moved;
    const bool is_copy = neap_layout_of(handle_tensor(L, from, name))->device == device;
    RUN(L, name,
        neap_call(
            S->context, is_copy ? "clone" : "to",
            (neap_value[]){neap_arg(handle_tensor(L, from, name)), neap_string(neap_device_name(device))},
            is_copy ? 1 : 2, &moved))
    handle_adopt(S, h, moved);
    return h;
}

static int tensor_from_data(lua_State *L) {
    static const char *const keys[] = {"dtype", "device"};
    state *S = state_of(L);
    lua_settop(L, 2);
    push_options(L, 2, keys, 2, "tensor");
    const neap_dtype dtype = check_dtype(L, 3, "tensor", NEAP_DTYPE_COUNT);
    const neap_device device = check_device(L, 4, "tensor");
    handle *on_cpu = push_tensor_of(L, S, 1, dtype, false, "tensor");
    /* A frozen plan must start from this data at each run, whatever it then writes to the tensor. */
    if (device != NEAP_CPU || neap_mode_of(S->context) == NEAP_FREEZING) {
        push_moved(L, S, on_cpu, device, "tensor");
        handle_free(on_cpu);
    }
    return 1;
}

/* The tensor is fetched anew for each chunk, because making a table may have freed it. */
static neap_value next_element(transfer *t) {
    if (t->used == t->filled) {
        const neap_tensor *tensor = handle_tensor(t->L, t->h, t->name);
        const int64_t left = neap_layout_of(tensor)->numel - t->done;
        t->filled = left < CHUNK ? (int)left : CHUNK;
        RUN(t->L, t->name, neap_read(handle_tensor(t->L, t->h, t->name), t->done, t->filled, t->chunk))
        t->done += t->filled;
        t->used = 0;
    }
    return t->chunk[t->used++];
}

static void push_table(transfer *t, int dim) {
    if (dim == t->rank) {
        push_number(t->L, t->S, next_element(t));
        return;
    }
    lua_createtable(t->L, (int)t->shape[dim], 0);
    for (int i = 1; i <= t->shape[dim]; i++) {
        push_table(t, dim + 1);
        lua_rawseti(t->L, -2, i);
    }
}

static int totable(lua_State *L) {
    transfer t;
    start_transfer(&t, L, state_of(L), "totable");
    t.h = check_handle(L, 1, t.name);
    const neap_layout *layout = neap_layout_of(handle_tensor(L, t.h, t.name));
    t.rank = layout->rank;
    int64_t items = 1;
    for (int d = 0; d < t.rank; d++) {
        items *= t.shape[d] = layout->shape[d];
        if (items > LUA_MAX_ARRAY)
            raise_error(L, "totable: the tensor has more than the %d items that Lua tables are limited to",
                        LUA_MAX_ARRAY);
    }
    const bool is_copy = layout->device != NEAP_CPU;
    if (is_copy)
        t.h = push_moved(L, t.S, t.h, NEAP_CPU, t.name);
    push_table(&t, 0);
    if (is_copy)
        handle_free(t.h);
    return 1;
}

/* new_table(items, fields): growing a small table by doubling costs more than filling it. */
static int new_table(lua_State *L) {
    lua_createtable(L, (int)luaL_checkinteger(L, 1), (int)luaL_checkinteger(L, 2));
    return 1;
}

const luaL_Reg table_functions[] = {
    {"new_table", new_table}, {"tensor", tensor_from_data}, {"totable", totable}, {nullptr, nullptr}};
