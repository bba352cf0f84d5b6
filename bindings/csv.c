/* read_csv and decode_csv. */
#include "bindings/formats.h"

/* Where each option is on the stack, after the two arguments. */
enum {
    DTYPE = 3,
    DEVICE,
    SEPARATOR,
    DECIMAL,
    THOUSANDS,
    HEADER,
    KEEP_EMPTY_ROWS,
    SKIP,
    ROWS,
    COLUMNS,
    MISSING
};

static const char *const keys[] = {"dtype",           "device", "separator", "decimal", "thousands", "header",
                                   "keep_empty_rows", "skip",   "rows",      "columns", "missing"};

[[noreturn]] static void refuse(lua_State *L, int option, const char *wanted, const char *name) {
    raise_error(L, "%s: '%s' must be %s, got %s", name, keys[option - DTYPE], wanted,
                describe_value(L, option));
}

static char read_character(lua_State *L, int option, const char *name) {
    if (lua_isnil(L, option))
        return 0;
    if (lua_type(L, option) != LUA_TSTRING || lua_rawlen(L, option) != 1 || !*lua_tostring(L, option))
        refuse(L, option, "one character", name);
    return *lua_tostring(L, option);
}

static neap_choice read_choice(lua_State *L, int option, const char *name) {
    if (lua_isnil(L, option))
        return NEAP_DETECT;
    if (!lua_isboolean(L, option))
        refuse(L, option, "true or false", name);
    return lua_toboolean(L, option) ? NEAP_YES : NEAP_NO;
}

static int64_t read_count(lua_State *L, state *S, int option, int64_t least, const char *name) {
    if (lua_isnil(L, option))
        return 0;
    const int64_t count = check_integer(L, S, option, name, keys[option - DTYPE]);
    if (count < least)
        refuse(L, option, least ? "1 or more" : "0 or more", name);
    return count;
}

/* Pushes the values, and a table that keeps their strings alive whatever a finalizer does to the option. */
static const neap_value *push_values(lua_State *L, int option, const char *name, size_t *count) {
    if (lua_isnil(L, option))
        return nullptr;
    if (!lua_istable(L, option))
        refuse(L, option, "an array", name);
    const int length = check_array(L, option, name, keys[option - DTYPE]);
    if (length == 0 && option == COLUMNS)
        raise_error(L, "%s: 'columns' is empty", name);
    neap_value *values = lua_newuserdata(L, length * sizeof *values);
    lua_createtable(L, length, 0);
    for (int i = 0; i < length; i++) {
        lua_rawgeti(L, option, i + 1);
        values[i] =
            lua_type(L, -1) == LUA_TNUMBER
                ? neap_real(lua_tonumber(L, -1))
                : neap_string(check_text(L, -1, name, option == COLUMNS ? "a name" : "a missing value"));
        lua_rawseti(L, -2, i + 1);
    }
    *count = length;
    return values;
}

static neap_csv_options read_options(lua_State *L, state *S, const char *name) {
    take_arguments(L, 2, name);
    luaL_checkstack(L, MISSING + LUA_MINSTACK, name);
    push_options(L, 2, keys, sizeof keys / sizeof *keys, name);
    neap_csv_options options = {
        .dtype = neap_dtype_name(check_dtype(L, DTYPE, name, NEAP_FLOAT32)),
        .device = check_device(L, DEVICE, name),
        .separator = read_character(L, SEPARATOR, name),
        .decimal = read_character(L, DECIMAL, name),
        .thousands = lua_isnil(L, THOUSANDS) ? nullptr : check_text(L, THOUSANDS, name, "'thousands'"),
        .header = read_choice(L, HEADER, name),
        .keep_empty_rows = read_choice(L, KEEP_EMPTY_ROWS, name),
        .skip = read_count(L, S, SKIP, 0, name),
        .rows = read_count(L, S, ROWS, 1, name)};
    options.columns = push_values(L, COLUMNS, name, &options.column_count);
    options.missing = push_values(L, MISSING, name, &options.missing_count);
    return options;
}

static int push_csv(lua_State *L, input from, const char *name) {
    state *S = state_of(L);
    const neap_csv_options options = read_options(L, S, name);
    holder *held = holder_push(L);
    RUN(L, nullptr,
        from.path ? neap_read_csv(S->context, from.path, &options, &held->csv)
                  : neap_decode_csv(S->context, from.bytes, from.count, &options, &held->csv))
    const neap_csv *csv = held->csv;
    push_retained(L, S, csv->matrix);
    const int count = csv->names ? (int)neap_layout_of(csv->matrix)->shape[1] : 0;
    if (csv->names)
        lua_createtable(L, count, 0);
    else
        lua_pushnil(L);
    for (int i = 0; i < count; i++) {
        lua_pushstring(L, csv->names[i]);
        lua_rawseti(L, -2, i + 1);
    }
    holder_free(held);
    return 2;
}

static int read_csv(lua_State *L) {
    return push_csv(L, check_path(L, "read_csv"), "read_csv");
}

static int decode_csv(lua_State *L) {
    return push_csv(L, check_bytes(L, "decode_csv"), "decode_csv");
}

const luaL_Reg csv_functions[] = {{"read_csv", read_csv}, {"decode_csv", decode_csv}, {nullptr, nullptr}};
