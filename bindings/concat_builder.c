/* Concat builders. */
#include "bindings/object.h"

static neap_concat_builder *check_builder(lua_State *L, const char *name) {
    return check_object(L, 1, NEAP_OBJECT_CONCAT_BUILDER, name).as.concat_builder;
}

static int new_builder(lua_State *L) {
    static const char *const keys[] = {"dtype", "device"}, *const name = "concat_builder";
    state *S = state_of(L);
    int64_t shape[NEAP_MAX_RANK];
    const int rank = check_shape(L, S, 1, name, "shape", shape);
    take_arguments(L, 2, name);
    push_options(L, 2, keys, 2, name);
    const neap_dtype dtype = check_dtype(L, 3, name, NEAP_FLOAT32);
    const neap_device device = check_device(L, 4, name);
    void *box = object_push(L, S, NEAP_OBJECT_CONCAT_BUILDER);
    neap_object made = {.kind = NEAP_OBJECT_CONCAT_BUILDER};
    RUN_CHARGED(L, S, nullptr,
                neap_concat_builder_new(S->context, dtype, device, rank, shape, &made.as.concat_builder))
    object_adopt(S, box, made);
    return 1;
}

static int update(lua_State *L) {
    state *S = state_of(L);
    check_builder(L, "update");
    take_arguments(L, 3, "update");
    const int64_t row = check_integer(L, S, 2, "update", "the row");
    RUN(L, nullptr,
        neap_concat_builder_update(S->context, check_builder(L, "update"), row, check_tensor(L, 3, "update")))
    lua_settop(L, 1);
    return 1;
}

static int finish(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, 1, "finish");
    handle *h = handle_push(L, S);
    neap_tensor *result;
    RUN(L, nullptr, neap_concat_builder_finish(S->context, check_builder(L, "finish"), &result))
    handle_adopt(S, h, result);
    return 1;
}

static int shape(lua_State *L) {
    const neap_layout layout = *neap_concat_builder_layout(check_builder(L, "shape"));
    push_shape(L, layout.shape, layout.rank);
    return 1;
}

static int dtype(lua_State *L) {
    lua_pushstring(L, neap_dtype_name(neap_concat_builder_layout(check_builder(L, "dtype"))->dtype));
    return 1;
}

static int device(lua_State *L) {
    lua_pushstring(L, neap_device_name(neap_concat_builder_layout(check_builder(L, "device"))->device));
    return 1;
}

const luaL_Reg concat_builder_functions[] = {{"concat_builder", new_builder}, {nullptr, nullptr}};
const luaL_Reg concat_builder_methods[] = {{"update", update}, {"finish", finish}, {"shape", shape},
                                           {"dtype", dtype},   {"device", device}, {nullptr, nullptr}};
