/* publish, lookup and unpublish. */
#include "bindings/object.h"

/* This handle may come to be the last, and then only this state's collector can free what another one made.
 */
static void adopt_shared(state *S, void *box, neap_object object) {
    object_adopt(S, box, object);
    collector_charge_shared(S, neap_object_bytes(object));
}

static int publish(lua_State *L) {
    state *S = check_permitted(L, NEAP_LUA_NAMES, "publish");
    take_arguments(L, 2, "publish");
    const char *name = check_text(L, 1, "publish", "the name");
    const neap_object_kind kind = to_object(L, 2, "publish").kind;
    if (kind == NEAP_OBJECT_NONE || (kind > NEAP_OBJECT_ACCUMULATOR && kind != NEAP_OBJECT_FOREST))
        raise_error(L,
                    "publish: the object must be a tensor, a list, a concat builder, an accumulator or a "
                    "forest, got %s",
                    describe_value(L, 2));
    void *box = object_push(L, S, kind);
    neap_object named;
    RUN_CHARGED(L, S, nullptr, neap_publish(S->context, name, to_object(L, 2, "publish"), &named))
    if (named.as.pointer == object_at(L, 2).as.pointer) {
        neap_object_release(named);
        lua_settop(L, 2);
    } else {
        adopt_shared(S, box, named);
    }
    return 1;
}

/* The userdata must be made before the reference is taken, but its kind is known only after. So it asks until
 * the two agree, which another thread could delay. */
static int lookup(lua_State *L) {
    state *S = check_permitted(L, NEAP_LUA_NAMES, "lookup");
    const char *name = check_text(L, 1, "lookup", "the name");
    void *box = nullptr;
    for (neap_object_kind kind = NEAP_OBJECT_NONE;;) {
        neap_object named;
        RUN_CHARGED(L, S, nullptr, neap_lookup(S->context, name, &named))
        if (named.kind == NEAP_OBJECT_NONE) {
            lua_pushnil(L);
            return 1;
        }
        if (named.kind == kind) {
            adopt_shared(S, box, named);
            return 1;
        }
        neap_object_release(named);
        lua_settop(L, 1);
        box = object_push(L, S, kind = named.kind);
    }
}

static int unpublish(lua_State *L) {
    check_permitted(L, NEAP_LUA_NAMES, "unpublish");
    lua_pushboolean(L, neap_unpublish(check_text(L, 1, "unpublish", "the name")));
    return 1;
}

const luaL_Reg name_functions[] = {
    {"publish", publish}, {"lookup", lookup}, {"unpublish", unpublish}, {nullptr, nullptr}};
