/* neap.cuda, and waiting for the GPU: synchronize and read-backs. */
#include "bindings/object.h"

static int available(lua_State *L) {
    const neap_status status = neap_cuda_available();
    lua_pushboolean(L, !status);
    if (status)
        lua_pushstring(L, neap_last_error_detail());
    return status ? 2 : 1;
}

static int name(lua_State *L) {
    const char *found = neap_cuda_name();
    if (!found)
        raise_failure(L, "name");
    lua_pushstring(L, found);
    return 1;
}

static int stats(lua_State *L) {
    const neap_cuda_counts counts = neap_cuda_stats();
    lua_createtable(L, 0, 4);
    set_count(L, "compiled", counts.compiled);
    set_count(L, "cache_hits", counts.cache_hits);
    set_count(L, "launches", counts.launches);
    set_count(L, "replays", counts.replays);
    return 1;
}

static int synchronize(lua_State *L) {
    RUN(L, nullptr, neap_synchronize(state_of(L)->context))
    return 0;
}

static int readback(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, 1, "readback");
    void *box = object_push(L, S, NEAP_OBJECT_READBACK);
    neap_object made = {.kind = NEAP_OBJECT_READBACK};
    RUN_CHARGED(L, S, nullptr,
                neap_readback_start(S->context, check_tensor(L, 1, "readback"), &made.as.readback))
    object_adopt(S, box, made);
    return 1;
}

static int ready(lua_State *L) {
    bool is_ready;
    if (neap_readback_ready(check_object(L, 1, NEAP_OBJECT_READBACK, "ready").as.readback, &is_ready))
        raise_failure(L, nullptr);
    lua_pushboolean(L, is_ready);
    return 1;
}

static int result(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, 1, "result");
    handle *h = handle_push(L, S);
    neap_tensor *tensor;
    RUN(L, nullptr,
        neap_readback_result(check_object(L, 1, NEAP_OBJECT_READBACK, "result").as.readback, &tensor))
    handle_adopt(S, h, tensor);
    return 1;
}

const luaL_Reg cuda_functions[] = {{"cuda_available", available}, {"cuda_name", name},
                                   {"cuda_stats", stats},         {"synchronize", synchronize},
                                   {"readback", readback},        {nullptr, nullptr}};
const luaL_Reg readback_methods[] = {{"ready", ready}, {"result", result}, {nullptr, nullptr}};
