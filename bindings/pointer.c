/* neap.pointer: all that touches raw memory. scripts/neap/pointer.lua turns cdata into addresses and back. */
#include <stdatomic.h>
#include <stdlib.h>

#include "bindings/binding.h"

/* Keeps the Lua value that owns wrapped memory, while any view or plan uses that. A loan may end on any
 * thread, where Lua cannot be called, so a userdata that nothing holds looks at each collection, and leaves
 * another. */
typedef struct anchor {
    void *nothing;
    atomic_int *holders; /* the anchor and the loan */
    int owner;           /* in the registry */
} anchor;

static void let_go(void *holders) {
    if (atomic_fetch_sub((atomic_int *)holders, 1) == 1)
        free(holders);
}

static anchor *push_anchor(lua_State *L);

static int finalize_anchor(lua_State *L) {
    const anchor *old = lua_touserdata(L, 1);
    if (old->holders && *old->holders > 1 && neap_lua_context(L)) {
        *push_anchor(L) = *old;
        return 0;
    }
    luaL_unref(L, LUA_REGISTRYINDEX, old->owner);
    if (old->holders)
        let_go(old->holders);
    return 0;
}

static anchor *push_anchor(lua_State *L) {
    anchor *made = lua_newuserdata(L, sizeof *made);
    *made = (anchor){.owner = LUA_NOREF};
    if (luaL_newmetatable(L, "neap anchor")) {
        lua_pushcfunction(L, finalize_anchor);
        lua_setfield(L, -2, "__gc");
    }
    lua_setmetatable(L, -2);
    return made;
}

static neap_status lend_anchored(state *S, neap_loan loan, anchor *held, neap_tensor **out) {
    if (held && !held->holders && !(held->holders = malloc(sizeof *held->holders)))
        return neap_fail(NEAP_NO_MEMORY, "out of memory");
    if (held) {
        loan.give_back = let_go;
        loan.user = held->holders;
    }
    const neap_status status = neap_lend(S->context, &loan, out);
    if (held)
        *held->holders = status ? 1 : 2;
    return status;
}

static void *check_address(lua_State *L, state *S) {
    if (lua_islightuserdata(L, 1))
        return lua_touserdata(L, 1);
    neap_value number;
    if (!to_number(L, S, 1, &number))
        raise_error(L, "wrap: the pointer must be cdata, a light userdata or an address, got %s",
                    describe_value(L, 1));
    const uintptr_t address = check_integer(L, S, 1, "wrap", "the address");
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

/* wrap(address, shape, options, owner) */
static int wrap(lua_State *L) {
    enum { OWNER = 4, DTYPE, DEVICE, STRIDES, NAMED_OWNER };
    static const char *const keys[] = {"dtype", "device", "strides", "owner"};
    state *S = check_permitted(L, NEAP_LUA_POINTER, "wrap");
    lua_settop(L, OWNER);
    push_options(L, 3, keys, 4, "wrap");
    int64_t shape[NEAP_MAX_RANK], strides[NEAP_MAX_RANK];
    const neap_loan loan = {.data = check_address(L, S),
                            .dtype = check_dtype(L, DTYPE, "wrap", NEAP_FLOAT32),
                            .rank = check_shape(L, S, 2, "wrap", "shape", shape),
                            .shape = shape,
                            .strides = lua_isnil(L, STRIDES) ? nullptr : strides,
                            .device = check_device(L, DEVICE, "wrap")};
    if (loan.strides && check_shape(L, S, STRIDES, "wrap", "strides", strides) != loan.rank)
        raise_error(L, "wrap: 'strides' must have one for each of the %d dimensions", loan.rank);
    anchor *held = lua_isnil(L, OWNER) && lua_isnil(L, NAMED_OWNER) ? nullptr : push_anchor(L);
    if (held) {
        lua_createtable(L, 2, 0);
        for (int i = 1; i <= 2; i++) {
            lua_pushvalue(L, i == 1 ? OWNER : NAMED_OWNER);
            lua_rawseti(L, -2, i);
        }
        held->owner = luaL_ref(L, LUA_REGISTRYINDEX);
    }
    handle *h = handle_push(L, S);
    neap_tensor *tensor = nullptr;
    RUN(L, "wrap", lend_anchored(S, loan, held, &tensor))
    handle_adopt(S, h, tensor);
    return 1;
}

static int revoke(lua_State *L) {
    check_permitted(L, NEAP_LUA_POINTER, "revoke");
    RUN(L, nullptr, neap_revoke(check_tensor(L, 1, "revoke")))
    return 0;
}

static int address(lua_State *L) {
    check_permitted(L, NEAP_LUA_POINTER, "address");
    void *data = nullptr;
    RUN(L, nullptr, neap_address(check_tensor(L, 1, "address"), &data))
    lua_pushlightuserdata(L, data);
    return 1;
}

const luaL_Reg pointer_functions[] = {
    {"wrap", wrap}, {"revoke", revoke}, {"address", address}, {nullptr, nullptr}};
