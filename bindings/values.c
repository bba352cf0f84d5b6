/* Plain Lua values as arguments and results. */
#include <stdio.h>
#include <string.h>

#include "bindings/binding.h"

/* Beyond this a double cannot hold every integer. */
constexpr int64_t LARGEST_EXACT = (int64_t)1 << 53;

void take_arguments(lua_State *L, int count, const char *name) {
    const int given = lua_gettop(L);
    for (int extra = count + 1; extra <= given; extra++)
        if (!lua_isnil(L, extra))
            raise_error(L, "%s: argument %d (%s) is one too many", name, extra, describe_value(L, extra));
    if (given != count)
        lua_settop(L, count);
}

static bool cdata_to_integer(lua_State *L, state *S, int index, neap_value *out) {
    lua_pushvalue(L, index);
    lua_rawgeti(L, LUA_REGISTRYINDEX, S->is_int64);
    lua_pushvalue(L, -2);
    lua_call(L, 1, 1);
    const bool is_int64 = lua_toboolean(L, -1);
    if (is_int64)
        *out = neap_integer(*(const int64_t *)lua_topointer(L, -2));
    lua_pop(L, 2);
    return is_int64;
}

static bool fits_double(int64_t integer) {
    return integer >= -LARGEST_EXACT && integer <= LARGEST_EXACT;
}

/* A script means the same by 2 and 2.0, on every Lua. Only an integer that would be rounded is an int64. */
static neap_value read_lua_number(lua_State *L, int index) {
    if (lua_isinteger(L, index) && !fits_double(lua_tointeger(L, index)))
        return neap_integer(lua_tointeger(L, index));
    return neap_real(lua_tonumber(L, index));
}

bool to_number(lua_State *L, state *S, int index, neap_value *out) {
    switch (lua_type(L, index)) {
    case LUA_TNUMBER: *out = read_lua_number(L, index); return true;
    case LUA_TBOOLEAN: *out = neap_boolean(lua_toboolean(L, index)); return true;
    case LUA_TCDATA: return cdata_to_integer(L, S, index, out);
    default: return false;
    }
}

static bool to_integer(lua_State *L, state *S, int index, int64_t *out) {
    neap_value number = neap_none();
    to_number(L, S, index, &number);
    const double real = number.kind == NEAP_REAL ? number.as.real : 0.5;
    if (number.kind != NEAP_INTEGER && (!(real >= -0x1p63 && real < 0x1p63) || real != (double)(int64_t)real))
        return false;
    *out = number.kind == NEAP_INTEGER ? number.as.integer : (int64_t)real;
    return true;
}

int64_t check_integer(lua_State *L, state *S, int index, const char *name, const char *what) {
    int64_t integer;
    if (!to_integer(L, S, index, &integer))
        raise_error(L, "%s: %s must be a whole number, got %s", name, what, describe_value(L, index));
    return integer;
}

void push_number(lua_State *L, state *S, neap_value number) {
    if (number.kind == NEAP_BOOLEAN) {
        lua_pushboolean(L, number.as.boolean);
    } else if (number.kind == NEAP_REAL) {
        /* LuaJIT keeps its other types in the payloads of NaNs; lua_pushnumber drops any payload. */
        lua_pushnumber(L, number.as.real);
    } else if (LUA_HAS_INTEGERS || fits_double(number.as.integer)) {
        lua_pushinteger(L, number.as.integer);
    } else {
        lua_rawgeti(L, LUA_REGISTRYINDEX, S->new_int64);
        lua_call(L, 0, 1);
        *(int64_t *)lua_topointer(L, -1) = number.as.integer;
    }
}

/* Any other key is most likely an option in the wrong table, or a position 0. Lua lists the array part of a
 * table first, so in a long one the walk skips the middle. */
int check_array(lua_State *L, int index, const char *name, const char *what) {
    enum { KEYS_BEFORE_SKIP = 16 };
    const size_t length = lua_rawlen(L, index);
    if (length > LUA_MAX_ARRAY)
        raise_error(L, "%s: '%s' has gaps, but must be an array", name, what);
    const int table = index > 0 ? index : lua_gettop(L) + index + 1;
    lua_pushnil(L);
    for (size_t seen = 1; lua_next(L, table); seen++) {
        const double key = lua_type(L, -2) == LUA_TNUMBER ? lua_tonumber(L, -2) : 0;
        if (!(key >= 1 && key <= (double)length && key == (int)key))
            raise_error(L, "%s: '%s' must be an array from 1 with no gaps, but has the key %s", name, what,
                        describe_value(L, -2));
        lua_pop(L, 1);
        if (seen == KEYS_BEFORE_SKIP) {
            lua_pop(L, 1);
            lua_pushinteger(L, (lua_Integer)length);
        }
    }
    return (int)length;
}

void read_integers(lua_State *L, state *S, int index, int count, const char *name, const char *what,
                   int64_t *out) {
    for (int i = 0; i < count; i++) {
        lua_rawgeti(L, index, i + 1);
        if (!to_integer(L, S, -1, &out[i]))
            raise_error(L, "%s: item %d of '%s' must be a whole number, got %s", name, i + 1, what,
                        describe_value(L, -1));
        lua_pop(L, 1);
    }
}

void read_tensors(lua_State *L, int index, int count, const char *name, const char *what, neap_tensor **out) {
    for (int i = 0; i < count; i++) {
        lua_rawgeti(L, index, i + 1);
        const handle *h = handle_at(L, -1);
        if (!h)
            raise_error(L, "%s: item %d of '%s' must be a tensor, got %s", name, i + 1, what,
                        describe_value(L, -1));
        out[i] = handle_tensor(L, h, name);
        lua_pop(L, 1);
    }
}

[[noreturn]] static void refuse_option(lua_State *L, const char *const *keys, int count, const char *name) {
    char known[256] = "";
    for (size_t i = 0, length = 0; i < (size_t)count && length < sizeof known; i++)
        length += snprintf(known + length, sizeof known - length, "%s%s", i ? ", " : "", keys[i]);
    raise_error(L, "%s: unknown option %s (the options are: %s)", name, describe_value(L, -2), known);
}

void push_options(lua_State *L, int index, const char *const *keys, int count, const char *name) {
    const bool absent = index == 0 || lua_isnoneornil(L, index);
    if (!absent && !lua_istable(L, index))
        raise_error(L, "%s: the options must be a table, got %s", name, describe_value(L, index));
    const int first = lua_gettop(L) + 1;
    luaL_checkstack(L, count + LUA_MINSTACK, name);
    lua_settop(L, first - 1 + count);
    if (absent)
        return;
    for (lua_pushnil(L); lua_next(L, index);) {
        const char *key = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
        int known = 0;
        while (known < count && strcmp(key, keys[known]) != 0)
            known++;
        if (known == count)
            refuse_option(L, keys, count, name);
        lua_replace(L, first + known);
    }
}

neap_device check_device(lua_State *L, int index, const char *name) {
    neap_device device = NEAP_CPU;
    if (lua_isnoneornil(L, index))
        return device;
    if (lua_type(L, index) != LUA_TSTRING)
        raise_error(L, "%s: 'device' must be a string, got %s", name, describe_value(L, index));
    if (neap_device_parse(lua_tostring(L, index), &device))
        raise_failure(L, name);
    return device;
}

neap_dtype check_dtype(lua_State *L, int index, const char *name, neap_dtype fallback) {
    if (lua_isnoneornil(L, index))
        return fallback;
    if (lua_type(L, index) != LUA_TSTRING)
        raise_error(L, "%s: 'dtype' must be a string, got %s", name, describe_value(L, index));
    neap_dtype dtype;
    if (neap_dtype_parse(lua_tostring(L, index), &dtype))
        raise_failure(L, name);
    return dtype;
}

int check_shape(lua_State *L, state *S, int index, const char *name, const char *what, int64_t *shape) {
    if (!lua_istable(L, index))
        raise_error(L, "%s: '%s' must be one table, as in {2, 3}, got %s", name, what,
                    describe_value(L, index));
    const int rank = check_array(L, index, name, what);
    if (rank > NEAP_MAX_RANK)
        raise_error(L, "%s: '%s' has %d dimensions, but a tensor has at most %d", name, what, rank,
                    NEAP_MAX_RANK);
    read_integers(L, S, index, rank, name, what, shape);
    return rank;
}

void push_shape(lua_State *L, const int64_t *shape, int rank) {
    lua_createtable(L, rank, 0);
    for (int d = 0; d < rank; d++) {
        lua_pushinteger(L, shape[d]);
        lua_rawseti(L, -2, d + 1);
    }
}

void push_bytes(lua_State *L, handle *h, const char *name) {
    const neap_layout *bytes = neap_layout_of(h->tensor);
    const int64_t count = bytes->numel;
    if (count < LUA_MAX_STRING)
        lua_pushlstring(L, bytes->data, count);
    handle_free(h);
    if (count >= LUA_MAX_STRING)
        raise_error(L, "%s: %lld bytes are too many for a Lua string", name, (long long)count);
}

const char *check_text(lua_State *L, int index, const char *name, const char *what) {
    const char *text = lua_type(L, index) == LUA_TSTRING ? lua_tostring(L, index) : nullptr;
    if (!text || strlen(text) != lua_rawlen(L, index))
        raise_error(L, "%s: %s must be a string with no zero byte, got %s", name, what,
                    describe_value(L, index));
    return text;
}

void set_count(lua_State *L, const char *key, int64_t count) {
    lua_pushinteger(L, count);
    lua_setfield(L, -2, key);
}
