/* What the bindings of the file formats share, and JSON and IDX, which need no more. */
#include "bindings/formats.h"

input check_path(lua_State *L, const char *name) {
    check_permitted(L, NEAP_LUA_FILES, name);
    return (input){.path = check_text(L, 1, name, "the path")};
}

input check_bytes(lua_State *L, const char *name) {
    if (lua_type(L, 1) != LUA_TSTRING)
        raise_error(L, "%s: the bytes must be a string, got %s", name, describe_value(L, 1));
    return (input){.bytes = lua_tostring(L, 1), .count = lua_rawlen(L, 1)};
}

void holder_free(holder *held) {
    neap_archive_free(held->archive);
    neap_csv_free(held->csv);
    neap_json_free(held->json);
    *held = (holder){};
}

static int finalize_holder(lua_State *L) {
    holder_free(lua_touserdata(L, 1));
    return 0;
}

holder *holder_push(lua_State *L) {
    collector_settle(L, state_of(L));
    holder *held = lua_newuserdata(L, sizeof *held);
    *held = (holder){};
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, finalize_holder);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    return held;
}

/* `null` is the index of what stands for null. */
static void push_json(lua_State *L, state *S, const neap_json *node, int null) {
    luaL_checkstack(L, 4, "decode_json");
    if (node->kind != NEAP_JSON_SCALAR) {
        const bool is_array = node->kind == NEAP_JSON_ARRAY;
        lua_createtable(L, is_array ? (int)node->count : 0, is_array ? 0 : (int)node->count);
        for (size_t i = 0; i < node->count; i++) {
            push_json(L, S, &node->items[i], null);
            if (is_array)
                lua_rawseti(L, -2, (int)i + 1);
            else
                lua_setfield(L, -2, node->items[i].key);
        }
    } else if (node->value.kind == NEAP_NONE) {
        lua_pushvalue(L, null);
    } else if (node->value.kind == NEAP_STRING) {
        lua_pushlstring(L, node->value.as.string, node->count);
    } else {
        push_number(L, S, node->value);
    }
}

static int decode_json(lua_State *L) {
    static const char *const keys[] = {"null"};
    state *S = state_of(L);
    const input text = check_bytes(L, "decode_json");
    take_arguments(L, 2, "decode_json");
    push_options(L, 2, keys, 1, "decode_json");
    holder *held = holder_push(L);
    RUN(L, nullptr, neap_decode_json(text.bytes, text.count, &held->json))
    push_json(L, S, held->json, 3);
    holder_free(held);
    return 1;
}

static int read_idx(lua_State *L) {
    state *S = state_of(L);
    const char *path = check_path(L, "read_idx").path;
    handle *h = handle_push(L, S);
    neap_tensor *tensor;
    RUN(L, nullptr, neap_read_idx(S->context, path, &tensor))
    handle_adopt(S, h, tensor);
    return 1;
}

const luaL_Reg format_functions[] = {
    {"decode_json", decode_json}, {"read_idx", read_idx}, {nullptr, nullptr}};
