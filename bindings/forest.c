/* Forests. */
#include <string.h>

#include "bindings/formats.h"
#include "bindings/object.h"

enum { STACK_FLOATS = 1024 };

static neap_forest *check_forest(lua_State *L, const char *name) {
    return check_object(L, 1, NEAP_OBJECT_FOREST, name).as.forest;
}

/* A copy, whose numbers outlast any finalizer. Its `objective` lasts for ever. */
static neap_forest_info check_info(lua_State *L, const char *name) {
    return *neap_forest_info_of(check_forest(L, name));
}

/* The last argument is an optional table whose one option is a flag. */
static bool check_flag_option(lua_State *L, int index, const char *key, const char *name) {
    take_arguments(L, index, name);
    push_options(L, index, &key, 1, name);
    if (!lua_isnil(L, -1) && !lua_isboolean(L, -1))
        raise_error(L, "%s: '%s' must be true or false, got %s", name, key, describe_value(L, -1));
    return lua_toboolean(L, -1);
}

/* Of the row at index 2. */
static float check_column(lua_State *L, state *S, int column) {
    lua_rawgeti(L, 2, column);
    neap_value value;
    if (lua_type(L, -1) == LUA_TNUMBER) {
        value = neap_real(lua_tonumber(L, -1));
    } else if (!to_number(L, S, lua_gettop(L), &value)) {
        const char *advice = lua_istable(L, -1) ? "several rows go in a tensor" : "a missing value is 0/0";
        raise_error(L, "predict: column %d of the row must be a number, got %s (%s)", column,
                    describe_value(L, -1), advice);
    }
    lua_pop(L, 1);
    return value.kind == NEAP_REAL      ? (float)value.as.real
           : value.kind == NEAP_INTEGER ? (float)value.as.integer
                                        : (float)value.as.boolean;
}

/* Gives a number, or an array for several outputs. Unless the row is very long, nothing else is allocated. */
static int predict_row(lua_State *L, state *S, bool raw) {
    const int outputs = (int)check_info(L, "predict").outputs;
    const size_t columns = lua_rawlen(L, 2), floats = outputs + columns;
    float on_stack[STACK_FLOATS];
    float *scores = floats <= STACK_FLOATS ? on_stack : lua_newuserdata(L, floats * sizeof *scores);
    memset(scores, 0, outputs * sizeof *scores);
    for (int c = 0; c < (int)columns; c++)
        scores[outputs + c] = check_column(L, S, c + 1);
    RUN(L, nullptr,
        neap_forest_predict_row(S->context, check_forest(L, "predict"), scores + outputs, (int64_t)columns,
                                raw, scores))
    if (outputs == 1) {
        lua_pushnumber(L, scores[0]);
        return 1;
    }
    lua_createtable(L, outputs, 0);
    for (int k = 0; k < outputs; k++) {
        lua_pushnumber(L, scores[k]);
        lua_rawseti(L, -2, k + 1);
    }
    return 1;
}

static int predict(lua_State *L) {
    state *S = state_of(L);
    check_forest(L, "predict");
    const bool raw = check_flag_option(L, 3, "raw", "predict");
    if (lua_istable(L, 2))
        return predict_row(L, S, raw);
    if (!handle_at(L, 2))
        raise_error(L, "predict: x must be a tensor, or a table of numbers for one row, got %s",
                    describe_value(L, 2));
    handle *h = handle_push(L, S);
    neap_tensor *result;
    RUN(L, nullptr,
        neap_forest_predict(S->context, check_forest(L, "predict"), check_tensor(L, 2, "predict"), raw,
                            &result))
    handle_adopt(S, h, result);
    return 1;
}

static int importance(lua_State *L) {
    state *S = state_of(L);
    check_forest(L, "importance");
    take_arguments(L, 2, "importance");
    const char *kind = lua_isnil(L, 2) ? "gain" : check_text(L, 2, "importance", "the kind");
    handle *h = handle_push(L, S);
    neap_tensor *result;
    RUN(L, nullptr, neap_forest_importance(S->context, check_forest(L, "importance"), kind, &result))
    handle_adopt(S, h, result);
    return 1;
}

static int columns(lua_State *L) {
    lua_pushinteger(L, check_info(L, "columns").columns);
    return 1;
}

static int outputs(lua_State *L) {
    lua_pushinteger(L, check_info(L, "outputs").outputs);
    return 1;
}

static int trees(lua_State *L) {
    lua_pushinteger(L, check_info(L, "trees").trees);
    return 1;
}

static int objective(lua_State *L) {
    lua_pushstring(L, check_info(L, "objective").objective);
    return 1;
}

/* Each name goes through a buffer of Lua's, since making a string may run a finalizer that frees the forest.
 */
static int names(lua_State *L) {
    const neap_forest_info info = check_info(L, "names");
    if (!info.names) {
        lua_pushnil(L);
        return 1;
    }
    size_t longest = 0;
    for (int c = 0; c < info.columns; c++)
        longest = strlen(info.names[c]) > longest ? strlen(info.names[c]) : longest;
    char *buffer = lua_newuserdata(L, longest + 1);
    lua_createtable(L, (int)info.columns, 0);
    for (int c = 0; c < info.columns; c++) {
        const char *name = check_info(L, "names").names[c];
        lua_pushstring(L, memcpy(buffer, name, strlen(name) + 1));
        lua_rawseti(L, -2, c + 1);
    }
    return 1;
}

static int save(lua_State *L) {
    const state *S = check_permitted(L, NEAP_LUA_FILES, "save");
    check_forest(L, "save");
    take_arguments(L, 2, "save");
    const char *path = check_text(L, 2, "save", "the path");
    RUN(L, nullptr, neap_forest_save(S->context, path, check_forest(L, "save")))
    return 0;
}

static int encode(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, 1, "encode");
    handle *h = handle_push(L, S);
    RUN(L, nullptr, neap_forest_encode(S->context, check_forest(L, "encode"), &h->tensor))
    push_bytes(L, h, "encode");
    return 1;
}

static int push_forest(lua_State *L, input from, const char *name) {
    state *S = state_of(L);
    const bool all_rounds = check_flag_option(L, 2, "all_rounds", name);
    void *box = object_push(L, S, NEAP_OBJECT_FOREST);
    neap_object made = {.kind = NEAP_OBJECT_FOREST};
    RUN(L, nullptr,
        from.path ? neap_forest_load(S->context, from.path, all_rounds, &made.as.forest)
                  : neap_forest_decode(S->context, from.bytes, from.count, all_rounds, &made.as.forest))
    object_adopt(S, box, made);
    collector_charge(S, neap_object_bytes(made));
    return 1;
}

static int load(lua_State *L) {
    return push_forest(L, check_path(L, "load"), "load");
}

static int decode(lua_State *L) {
    return push_forest(L, check_bytes(L, "decode"), "decode");
}

const luaL_Reg forest_functions[] = {{"load_forest", load}, {"decode_forest", decode}, {nullptr, nullptr}};
const luaL_Reg forest_methods[] = {
    {"predict", predict}, {"importance", importance}, {"columns", columns}, {"outputs", outputs},
    {"trees", trees},     {"objective", objective},   {"names", names},     {"save", save},
    {"encode", encode},   {nullptr, nullptr}};
