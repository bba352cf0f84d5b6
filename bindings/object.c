/* The userdata of every object but a tensor. */
#include "bindings/object.h"

constexpr uint32_t OBJECT_TAG = 0x7b3c95e2;

static object_box *box_at(lua_State *L, int index) {
    object_box *box = lua_touserdata(L, index);
    return box && lua_rawlen(L, index) == sizeof *box && box->tag == OBJECT_TAG ? box : nullptr;
}

neap_object object_at(lua_State *L, int index) {
    const handle *h = handle_at(L, index);
    if (h)
        return neap_object_of(NEAP_OBJECT_TENSOR, h->tensor);
    const object_box *box = box_at(L, index);
    return box ? box->object : neap_object_of(NEAP_OBJECT_NONE, nullptr);
}

void *object_push(lua_State *L, state *S, neap_object_kind kind) {
    if (kind == NEAP_OBJECT_TENSOR)
        return handle_push(L, S);
    collector_settle(L, S);
    object_box *box = lua_newuserdata(L, sizeof *box);
    *box = (object_box){.tag = OBJECT_TAG, .object.kind = kind};
    lua_rawgeti(L, LUA_REGISTRYINDEX, S->metatables[kind]);
    lua_setmetatable(L, -2);
    return box;
}

void object_adopt(state *S, void *box, neap_object object) {
    if (object.kind == NEAP_OBJECT_TENSOR)
        handle_adopt(S, box, object.as.tensor);
    else
        ((object_box *)box)->object = object;
}

static neap_object unless_freed(lua_State *L, neap_object object, const char *name) {
    if (!object.as.pointer)
        raise_error(L, "%s: got %s that has been freed", name, neap_object_kind_name(object.kind));
    return object;
}

neap_object to_object(lua_State *L, int index, const char *name) {
    const handle *h = handle_at(L, index);
    if (h)
        return neap_object_of(NEAP_OBJECT_TENSOR, handle_tensor(L, h, name));
    const object_box *box = box_at(L, index);
    return box ? unless_freed(L, box->object, name) : neap_object_of(NEAP_OBJECT_NONE, nullptr);
}

neap_object check_object(lua_State *L, int index, neap_object_kind kind, const char *name) {
    const object_box *box = box_at(L, index);
    if (!box || box->object.kind != kind)
        raise_error(L, "%s: expected %s, got %s", name, neap_object_kind_name(kind),
                    describe_value(L, index));
    return unless_freed(L, box->object, name);
}

/* Also the finalizer. */
static int free_object(lua_State *L) {
    object_box *box = box_at(L, 1);
    if (!box)
        raise_error(L, "free: expected an object of neap's, got %s", describe_value(L, 1));
    neap_object_release(box->object);
    box->object.as.pointer = nullptr;
    return 0;
}

/* Each lookup makes a new userdata for the same object. */
static int same_object(lua_State *L) {
    const void *first = object_at(L, 1).as.pointer;
    lua_pushboolean(L, first && first == object_at(L, 2).as.pointer);
    return 1;
}

/* A table key that all the userdata of one object share. */
static int identity(lua_State *L) {
    void *object = object_at(L, 1).as.pointer;
    lua_pushlightuserdata(L, object ? object : lua_touserdata(L, 1));
    return 1;
}

const luaL_Reg object_functions[] = {
    {"identity", identity}, {"free_object", free_object}, {"same_object", same_object}, {nullptr, nullptr}};
