/* One Lua function for each op, driven by the op's own description of its parameters. */
#include "bindings/binding.h"

enum { STACK_TENSORS = 64 };

/* The upvalue of an op's function. */
typedef struct bound_op {
    state *S;
    const neap_op *op;
    neap_op_info info;
    int positional;
    const char *option_keys[NEAP_MAX_PARAMS];
} bound_op;

typedef struct arguments {
    neap_value values[NEAP_MAX_PARAMS];
    int places[NEAP_MAX_PARAMS]; /* on the Lua stack */
    bool ran_lua;                /* so tensors read so far may be gone */
    bool pushed;                 /* values above the results */
    int64_t integers[NEAP_MAX_PARAMS][NEAP_MAX_RANK];
    int tensors_used;
    neap_tensor *tensors[STACK_TENSORS];
} arguments;

static neap_value read_integer_table(lua_State *L, const bound_op *op, int i, arguments *args) {
    const char *name = op->info.name, *what = op->info.params[i].name;
    const int place = args->places[i];
    if (op->info.params[i].kind != NEAP_PARAM_INTEGERS || lua_rawlen(L, place) <= NEAP_MAX_RANK)
        return neap_integers(args->integers[i], check_shape(L, op->S, place, name, what, args->integers[i]));
    const int count = check_array(L, place, name, what);
    int64_t *integers = lua_newuserdata(L, count * sizeof *integers);
    read_integers(L, op->S, place, count, name, what, integers);
    return neap_integers(integers, count);
}

/* Only makes room: refresh_tensors fills it. */
static neap_value reserve_tensors(lua_State *L, const bound_op *op, int i, arguments *args) {
    const int count = check_array(L, args->places[i], op->info.name, op->info.params[i].name);
    if (count > STACK_TENSORS - args->tensors_used)
        return neap_tensors(lua_newuserdata(L, count * sizeof(void *)), count);
    args->tensors_used += count;
    return neap_tensors(args->tensors + args->tensors_used - count, count);
}

static bool read_table(lua_State *L, const bound_op *op, int i, arguments *args) {
    switch (op->info.params[i].kind) {
    case NEAP_PARAM_DIMS:
    case NEAP_PARAM_INTEGERS:
    case NEAP_PARAM_SIZES: args->values[i] = read_integer_table(L, op, i, args); return true;
    case NEAP_PARAM_TENSORS: args->values[i] = reserve_tensors(L, op, i, args); return true;
    case NEAP_PARAM_INDEX:
        args->values[i] = neap_arg(push_index_tensor(L, op->S, args->places[i], op->info.name)->tensor);
        args->values[i].kind = NEAP_POSITIONS;
        args->places[i] = lua_gettop(L);
        return true;
    default: return false;
    }
}

/* The runtime judges whether a value suits its parameter; this only refuses what it cannot be told about. */
static __attribute__((noinline)) void read_other_argument(lua_State *L, const bound_op *op, int i,
                                                          arguments *args) {
    const int place = args->places[i];
    const int type = lua_type(L, place);
    args->ran_lua |= type == LUA_TTABLE || type == LUA_TCDATA;
    if (type == LUA_TNIL)
        args->values[i] = neap_none();
    else if (type == LUA_TSTRING)
        args->values[i] = neap_string(lua_tostring(L, place));
    else if (type == LUA_TTABLE ? !read_table(L, op, i, args) : !to_number(L, op->S, place, &args->values[i]))
        raise_error(L, "%s: '%s' cannot be %s%s", op->info.name, op->info.params[i].name,
                    describe_value(L, place),
                    type == LUA_TTABLE && op->info.params[i].kind <= NEAP_PARAM_OPERAND
                        ? " (neap.tensor makes a tensor of it)"
                        : "");
}

static void read_argument(lua_State *L, const bound_op *op, int i, arguments *args) {
    const handle *h = handle_at(L, args->places[i]);
    if (h) {
        args->values[i].kind = NEAP_TENSOR;
        args->values[i].as.tensor = handle_tensor(L, h, op->info.name);
    } else {
        read_other_argument(L, op, i, args);
    }
}

static void refresh_tensors(lua_State *L, const bound_op *op, arguments *args) {
    for (int i = 0; i < op->info.param_count; i++) {
        neap_value *value = &args->values[i];
        if (value->kind == NEAP_TENSOR || value->kind == NEAP_POSITIONS)
            value->as.tensor = check_tensor(L, args->places[i], op->info.name);
        else if (value->kind == NEAP_TENSORS)
            read_tensors(L, args->places[i], value->count, op->info.name, op->info.params[i].name,
                         (neap_tensor **)value->as.tensors);
    }
}

/* The options follow the other arguments, or stand in for optional numbers, as in range(1, 5, {dtype = d}).
 */
static int find_options(lua_State *L, const bound_op *op, int given) {
    if (op->positional == op->info.param_count)
        return 0;
    if (given > op->positional)
        return op->positional + 1;
    const neap_param *last = given > 0 ? &op->info.params[given - 1] : nullptr;
    return last && last->optional && last->kind >= NEAP_PARAM_INTEGER && lua_istable(L, given) ? given : 0;
}

static void read_arguments(lua_State *L, const bound_op *op, int given, arguments *args) {
    const int options = find_options(L, op, given), positional = options ? options - 1 : given;
    for (int i = 0; given > op->positional && i < op->positional; i++)
        if (op->info.params[i].kind == NEAP_PARAM_SIZES && lua_type(L, i + 1) == LUA_TNUMBER)
            raise_error(L, "%s: '%s' must be one table, as in {2, 3}, got %s", op->info.name,
                        op->info.params[i].name, describe_value(L, i + 1));
    for (int extra = op->positional + 1 + (options > 0); extra <= given; extra++)
        if (!lua_isnil(L, extra))
            raise_error(L, "%s: argument %d (%s) is one too many", op->info.name, extra,
                        describe_value(L, extra));
    const int first_option = options ? lua_gettop(L) + 1 : 0;
    if (options)
        push_options(L, options, op->option_keys, op->info.param_count - op->positional, op->info.name);
    args->ran_lua = false;
    args->tensors_used = 0;
    args->values[0].kind = NEAP_NONE;
    for (int i = 0; i < op->info.param_count; i++) {
        const bool is_option = i >= op->positional;
        args->places[i] = is_option ? first_option + i - op->positional : i + 1;
        if (is_option ? options > 0 : i < positional)
            read_argument(L, op, i, args);
        else
            args->values[i] = neap_none();
    }
    args->pushed = args->ran_lua || options;
}

static neap_status apply(lua_State *L, const bound_op *op, arguments *args, neap_tensor **results) {
    if (args->ran_lua)
        refresh_tensors(L, op, args);
    args->ran_lua = true; /* for a second try, after a collection */
    return neap_apply(op->S->context, op->op, args->values, op->info.param_count, results);
}

/* Inside a graph the read is what runs the ops, so it can run out of memory too. */
static neap_status ask(lua_State *L, const bound_op *op, arguments *args, neap_value *answer) {
    neap_tensor *results[NEAP_MAX_RESULTS];
    neap_status status = apply(L, op, args, results);
    if (!status) {
        status = neap_read(results[0], 0, 1, answer);
        neap_release(results[0]);
    }
    return status;
}

static int call_op(lua_State *L) {
    const bound_op *op = lua_touserdata(L, lua_upvalueindex(1));
    const int given = lua_gettop(L), handle_count = op->info.question ? 0 : op->info.results;
    handle *handles[NEAP_MAX_RESULTS];
    for (int i = 0; i < handle_count; i++)
        handles[i] = handle_push(L, op->S);
    arguments args;
    read_arguments(L, op, given, &args);
    checked_state(L, op->S);
    if (op->info.question) {
        neap_value answer = neap_none();
        RUN(L, op->info.name, ask(L, op, &args, &answer))
        lua_pushboolean(L, answer.as.boolean);
        return 1;
    }
    neap_tensor *results[NEAP_MAX_RESULTS];
    RUN(L, nullptr, apply(L, op, &args, results))

    const neap_tensor *first = args.values[0].kind == NEAP_TENSOR ? args.values[0].as.tensor : nullptr;
    /* A write, and an op that had nothing to do, return the very userdata that they were given. */
    if (handle_count == 0 || results[0] == first) {
        neap_release(handle_count > 0 ? results[0] : nullptr);
        lua_settop(L, 1);
        return first != nullptr;
    }
    for (int i = 0; i < handle_count; i++)
        handle_adopt(op->S, handles[i], results[i]);
    if (args.pushed)
        lua_settop(L, given + handle_count);
    return handle_count;
}

static void set_string(lua_State *L, const char *key, const char *value) {
    lua_pushstring(L, value);
    lua_setfield(L, -2, key);
}

static void set_boolean(lua_State *L, const char *key, bool value) {
    lua_pushboolean(L, value);
    lua_setfield(L, -2, key);
}

static void push_params(lua_State *L, const neap_op_info *info) {
    static const char *const kinds[] = {"tensor", "operand", "index",    "tensors", "dim",  "dim",
                                        "dims",   "sizes",   "integers", "integer", "real", "scalar",
                                        "flag",   "dtype",   "device",   "choice"};
    static_assert(sizeof kinds / sizeof *kinds == NEAP_PARAM_CHOICE + 1, "a name for each kind");
    lua_createtable(L, info->param_count, 0);
    for (int i = 0; i < info->param_count; i++) {
        lua_createtable(L, 0, 4);
        set_string(L, "name", info->params[i].name);
        set_string(L, "kind", kinds[info->params[i].kind]);
        set_boolean(L, "optional", info->params[i].optional);
        set_boolean(L, "named", info->params[i].named);
        lua_rawseti(L, -2, i + 1);
    }
}

static const neap_op_info *push_function(lua_State *L, state *S, const neap_op *op) {
    bound_op *bound = lua_newuserdata(L, sizeof *bound);
    *bound = (bound_op){.S = S, .op = op};
    neap_op_describe(op, &bound->info);
    for (int i = 0; i < bound->info.param_count; i++) {
        if (bound->info.params[i].named)
            bound->option_keys[i - bound->positional] = bound->info.params[i].name;
        else
            bound->positional++;
    }
    lua_pushcclosure(L, call_op, 1);
    return &bound->info;
}

/* Made on demand, so that the descriptions add nothing to the heap that every collection walks. */
static int list_ops(lua_State *L) {
    static const char *const effects[] = {"pure", "view", "writes", "random"};
    state *S = state_of(L);
    lua_newtable(L);
    for (int i = 0; neap_op_at(i); i++) {
        lua_createtable(L, 0, 7);
        const neap_op_info *info = push_function(L, S, neap_op_at(i));
        lua_setfield(L, -2, "call");
        set_string(L, "name", info->name);
        set_string(L, "group", info->group);
        set_string(L, "effect", effects[info->effect]);
        set_boolean(L, "question", info->question);
        lua_pushinteger(L, info->results);
        lua_setfield(L, -2, "results");
        push_params(L, info);
        lua_setfield(L, -2, "params");
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

const luaL_Reg op_functions[] = {{"ops", list_ops}, {nullptr, nullptr}};
