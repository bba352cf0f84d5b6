/* Tensor lists. */
#include <string.h>

#include "bindings/object.h"

static neap_list *check_list(lua_State *L, int index, const char *name) {
    return check_object(L, index, NEAP_OBJECT_LIST, name).as.list;
}

static const neap_list_type *check_type(lua_State *L, const char *name) {
    return neap_list_type_of(check_list(L, 1, name));
}

/* Returns the list that `call` stores in `made`. */
#define RETURN_LIST(L, S, call) \
    void *box = object_push(L, S, NEAP_OBJECT_LIST); \
    neap_list *made; \
    RUN_CHARGED(L, S, nullptr, call) \
    object_adopt(S, box, neap_object_of(NEAP_OBJECT_LIST, made)); \
    return 1

static int new_list(lua_State *L) {
    enum { DTYPE = 2, ELEMENT_SHAPE, DEVICE, SIZE };
    static const char *const keys[] = {"dtype", "element_shape", "device", "size"};
    state *S = state_of(L);
    take_arguments(L, 1, "list");
    push_options(L, 1, keys, 4, "list");
    neap_list_type type = {.device = check_device(L, DEVICE, "list"), .rank = NEAP_UNKNOWN};
    type.holds_lists = lua_type(L, DTYPE) == LUA_TSTRING && strcmp(lua_tostring(L, DTYPE), "list") == 0;
    if (!type.holds_lists)
        type.dtype = check_dtype(L, DTYPE, "list", NEAP_FLOAT32);
    if (!lua_isnil(L, ELEMENT_SHAPE))
        type.rank = check_shape(L, S, ELEMENT_SHAPE, "list", "element_shape", type.shape);
    const int64_t size = lua_isnil(L, SIZE) ? 0 : check_integer(L, S, SIZE, "list", "'size'");
    RETURN_LIST(L, S, neap_list_new(S->context, &type, size, &made));
}

static int from_tensor(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, 1, "list_from_tensor");
    RETURN_LIST(L, S, neap_list_from_tensor(S->context, check_tensor(L, 1, "list_from_tensor"), &made));
}

static int decode(lua_State *L) {
    static const char *const keys[] = {"device"};
    state *S = state_of(L);
    if (lua_type(L, 1) != LUA_TSTRING)
        raise_error(L, "list_decode: the bytes must be a string, got %s", describe_value(L, 1));
    take_arguments(L, 2, "list_decode");
    push_options(L, 2, keys, 1, "list_decode");
    const neap_device device = check_device(L, 3, "list_decode");
    RETURN_LIST(L, S, neap_list_decode(S->context, lua_tostring(L, 1), lua_rawlen(L, 1), device, &made));
}

static int derive(lua_State *L, const char *name,
                  neap_status (*call)(neap_context *context, const neap_list *list, neap_list **out)) {
    state *S = state_of(L);
    take_arguments(L, 1, name);
    RETURN_LIST(L, S, call(S->context, check_list(L, 1, name), &made));
}

static int clone(lua_State *L) {
    return derive(L, "clone", neap_list_clone);
}

static int zeros_like(lua_State *L) {
    return derive(L, "zeros_like", neap_list_zeros_like);
}

static int detach(lua_State *L) {
    return derive(L, "detach", neap_list_detach);
}

static int to(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, 2, "to");
    if (lua_isnil(L, 2))
        raise_error(L, "to: 'device' is missing");
    const neap_device device = check_device(L, 2, "to");
    RETURN_LIST(L, S, neap_list_to(S->context, check_list(L, 1, "to"), device, &made));
}

static int add(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, 2, "add");
    RETURN_LIST(L, S, neap_list_add(S->context, check_list(L, 1, "add"), check_list(L, 2, "add"), &made));
}

static neap_object check_element(lua_State *L, int index, const char *name) {
    const neap_object element = to_object(L, index, name);
    if (element.kind == NEAP_OBJECT_NONE)
        raise_error(L, "%s: an element must be a tensor, or a list in a list of lists, got %s", name,
                    describe_value(L, index));
    return element;
}

static int push(lua_State *L) {
    state *S = state_of(L);
    check_list(L, 1, "push");
    take_arguments(L, 2, "push");
    collector_settle(L, S);
    RUN_CHARGED(L, S, nullptr,
                neap_list_push(S->context, check_list(L, 1, "push"), check_element(L, 2, "push")))
    lua_settop(L, 1);
    return 1;
}

bool list_try_push(state *S, const object_box *list, const handle *element) {
    if (!S->context || !list->object.as.list || S->debt >= DEBT_DUE)
        return false;
    const int64_t before = neap_live_bytes(S->context);
    const neap_status status =
        neap_list_push(S->context, list->object.as.list, neap_object_of(NEAP_OBJECT_TENSOR, element->tensor));
    collector_charge(S, neap_live_bytes(S->context) - before);
    return status == NEAP_OK;
}

static int set(lua_State *L) {
    state *S = state_of(L);
    check_list(L, 1, "set");
    take_arguments(L, 3, "set");
    const int64_t position = check_integer(L, S, 2, "set", "the index");
    collector_settle(L, S);
    RUN_CHARGED(L, S, nullptr,
                neap_list_set(S->context, check_list(L, 1, "set"), position, check_element(L, 3, "set")))
    lua_settop(L, 1);
    return 1;
}

static void *push_element_box(lua_State *L, state *S, const char *name) {
    return object_push(L, S, check_type(L, name)->holds_lists ? NEAP_OBJECT_LIST : NEAP_OBJECT_TENSOR);
}

static int get(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, 2, "get");
    void *box = push_element_box(L, S, "get");
    const int64_t position = check_integer(L, S, 2, "get", "the index");
    neap_object element;
    RUN(L, nullptr, neap_list_get(S->context, check_list(L, 1, "get"), position, &element))
    object_adopt(S, box, element);
    return 1;
}

static int pop(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, 1, "pop");
    void *box = push_element_box(L, S, "pop");
    neap_object element;
    RUN_CHARGED(L, S, nullptr, neap_list_pop(S->context, check_list(L, 1, "pop"), &element))
    object_adopt(S, box, element);
    return 1;
}

static int stack(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, 2, "stack");
    const int64_t count = lua_isnil(L, 2) ? NEAP_UNKNOWN : check_integer(L, S, 2, "stack", "the count");
    if (count < 0 && !lua_isnil(L, 2))
        raise_error(L, "stack: the count cannot be negative, got %lld", (long long)count);
    handle *h = handle_push(L, S);
    neap_tensor *stacked;
    RUN(L, nullptr, neap_list_stack(S->context, check_list(L, 1, "stack"), count, &stacked))
    handle_adopt(S, h, stacked);
    return 1;
}

/* A handle that no script can reach holds the bytes while Lua copies them. */
static int encode(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, 1, "encode");
    handle *h = handle_push(L, S);
    RUN(L, nullptr, neap_list_encode(S->context, check_list(L, 1, "encode"), &h->tensor))
    push_bytes(L, h, "encode");
    return 1;
}

static int length(lua_State *L) {
    lua_pushinteger(L, neap_list_length(check_list(L, 1, "#")));
    return 1;
}

static int dtype(lua_State *L) {
    const neap_list_type *type = check_type(L, "dtype");
    lua_pushstring(L, type->holds_lists ? "list" : neap_dtype_name(type->dtype));
    return 1;
}

static int device(lua_State *L) {
    lua_pushstring(L, neap_device_name(check_type(L, "device")->device));
    return 1;
}

static int element_shape(lua_State *L) {
    const neap_list_type type = *check_type(L, "element_shape");
    if (type.rank == NEAP_UNKNOWN)
        lua_pushnil(L);
    else
        push_shape(L, type.shape, type.rank);
    return 1;
}

static int next_item(lua_State *L) {
    const int64_t position = check_integer(L, state_of(L), 2, "items", "the index");
    if (position >= neap_list_length(check_list(L, 1, "items")))
        return 0;
    lua_settop(L, 1);
    lua_pushinteger(L, position + 1);
    return 1 + get(L);
}

static int items(lua_State *L) {
    check_list(L, 1, "items");
    take_arguments(L, 1, "items");
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushcclosure(L, next_item, 1);
    lua_pushvalue(L, 1);
    lua_pushinteger(L, 0);
    return 3;
}

const luaL_Reg list_functions[] = {{"list", new_list},
                                   {"list_from_tensor", from_tensor},
                                   {"list_decode", decode},
                                   {"list_length", length},
                                   {nullptr, nullptr}};
const luaL_Reg list_methods[] = {{"push", push},     {"pop", pop},       {"get", get},
                                 {"set", set},       {"items", items},   {"clone", clone},
                                 {"stack", stack},   {"add", add},       {"zeros_like", zeros_like},
                                 {"detach", detach}, {"to", to},         {"encode", encode},
                                 {"dtype", dtype},   {"device", device}, {"element_shape", element_shape},
                                 {nullptr, nullptr}};
