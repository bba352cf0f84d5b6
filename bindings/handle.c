/* The userdata that holds a tensor. */
#include "bindings/binding.h"

/* A tensor's header counts with its elements. */
enum { HEADER_BYTES = 320 };

handle *handle_push(lua_State *L, state *S) {
    collector_settle(L, S);
    handle *h = lua_newuserdata(L, sizeof *h);
    *h = (handle){.tag = HANDLE_TAG};
    lua_rawgeti(L, LUA_REGISTRYINDEX, S->metatables[NEAP_OBJECT_TENSOR]);
    lua_setmetatable(L, -2);
    if (S->scope && S->scope->coroutine == L)
        handle_move(h, S->scope);
    return h;
}

void handle_move(handle *h, scope *to) {
    if (h->scope) {
        *(h->previous ? &h->previous->next : &h->scope->first) = h->next;
        if (h->next)
            h->next->previous = h->previous;
    }
    h->scope = to;
    if (to) {
        h->previous = nullptr;
        h->next = to->first;
        if (h->next)
            h->next->previous = h;
        to->first = h;
    }
}

void handle_adopt(state *S, handle *h, neap_tensor *tensor) {
    h->tensor = tensor;
    const int64_t bytes = HEADER_BYTES + neap_owned_bytes(tensor);
    if (h->scope && bytes <= h->scope->allowance)
        h->scope->allowance -= bytes;
    else
        collector_charge(S, bytes);
}

void push_retained(lua_State *L, state *S, neap_tensor *tensor) {
    handle *h = handle_push(L, S);
    const int64_t bytes = neap_owned_bytes(tensor);
    handle_adopt(S, h, neap_retain(tensor));
    /* The caller's reference hid the elements from handle_adopt. */
    collector_charge(S, bytes - neap_owned_bytes(tensor));
}

void handle_free(handle *h) {
    neap_release(h->tensor);
    h->tensor = nullptr;
    h->length = 0;
    handle_move(h, nullptr);
}

handle *check_handle(lua_State *L, int index, const char *name) {
    handle *h = handle_at(L, index);
    if (!h)
        raise_error(L, "%s: expected a tensor, got %s", name, describe_value(L, index));
    return h;
}

/* Scripts cannot reach the metatable, so only Lua calls this, and only with a tensor. */
static int finalize(lua_State *L) {
    handle_free(lua_touserdata(L, 1));
    return 0;
}

static int free_tensor(lua_State *L) {
    handle *h = check_handle(L, 1, "free");
    if (h->tensor && !h->scope)
        collector_charge(lua_touserdata(L, lua_upvalueindex(1)), -neap_owned_bytes(h->tensor));
    handle_free(h);
    return 0;
}

/* rebind(t, other): from now on the userdata `t` is the tensor `other`, for all who hold it. */
static int rebind(lua_State *L) {
    handle *h = check_handle(L, 1, "to");
    neap_tensor *old = handle_tensor(L, h, "to");
    h->tensor = neap_retain(check_tensor(L, 2, "to"));
    h->length = 0;
    neap_release(old);
    return 0;
}

static int keep(lua_State *L) {
    check_tensor(L, 1, "keep");
    handle_move(handle_at(L, 1), nullptr);
    lua_settop(L, 1);
    return 1;
}

const luaL_Reg handle_functions[] = {
    {"free", free_tensor}, {"keep", keep}, {"rebind", rebind}, {"finalize", finalize}, {nullptr, nullptr}};
