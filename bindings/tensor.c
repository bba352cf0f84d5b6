/* The methods of a tensor that give plain Lua values, or take them. */
#include "bindings/binding.h"

static const neap_layout *check_layout(lua_State *L, const char *name) {
    return neap_layout_of(check_tensor(L, 1, name));
}

static int shape(lua_State *L) {
    const neap_layout layout = *check_layout(L, "shape");
    push_shape(L, layout.shape, layout.rank);
    return 1;
}

static int size(lua_State *L) {
    const int64_t dim = check_integer(L, state_of(L), 2, "size", "the dimension");
    int64_t found;
    if (neap_size(check_tensor(L, 1, "size"), dim, &found))
        raise_failure(L, nullptr);
    lua_pushinteger(L, found);
    return 1;
}

static int length(lua_State *L) {
    const neap_layout *layout = check_layout(L, "#");
    if (layout->rank == 0)
        raise_error(L, "#: a tensor of shape {} has no length (item gives its value)");
    lua_pushinteger(L, layout->shape[0]);
    return 1;
}

static int ndim(lua_State *L) {
    lua_pushinteger(L, check_layout(L, "ndim")->rank);
    return 1;
}

static int numel(lua_State *L) {
    lua_pushinteger(L, check_layout(L, "numel")->numel);
    return 1;
}

static int dtype(lua_State *L) {
    lua_pushstring(L, neap_dtype_name(check_layout(L, "dtype")->dtype));
    return 1;
}

static int device(lua_State *L) {
    lua_pushstring(L, neap_device_name(check_layout(L, "device")->device));
    return 1;
}

static int push_element(lua_State *L, int64_t skip, const char *name) {
    neap_value element;
    RUN(L, name, neap_read(check_tensor(L, 1, name), skip, 1, &element))
    push_number(L, state_of(L), element);
    return 1;
}

static int item(lua_State *L) {
    const int64_t count = check_layout(L, "item")->numel;
    if (count != 1)
        raise_error(L, "item: needs a tensor of one element, got %lld (use get or totable)",
                    (long long)count);
    return push_element(L, 0, "item");
}

/* The element after a number of others, whether or not it is being differentiated. For printing. */
static int peek(lua_State *L) {
    return push_element(L, check_integer(L, state_of(L), 2, "peek", "the offset"), "peek");
}

static void read_positions(lua_State *L, int count, const char *name, int64_t *positions) {
    if (count > NEAP_MAX_RANK)
        raise_error(L, "%s: got %d positions, but a tensor has at most %d dimensions", name, count,
                    NEAP_MAX_RANK);
    for (int i = 0; i < count; i++)
        positions[i] = check_integer(L, state_of(L), i + 2, name, "a position");
}

static int get_as(lua_State *L, const char *name) {
    const int count = lua_gettop(L) - 1;
    int64_t positions[NEAP_MAX_RANK];
    read_positions(L, count, name, positions);
    neap_value element;
    state *S = state_of(L);
    RUN(L, name, neap_get(S->context, check_tensor(L, 1, name), positions, count, &element))
    push_number(L, S, element);
    return 1;
}

static int get(lua_State *L) {
    return get_as(L, "get");
}

/* Pushes the view at the leading positions. */
static handle *push_selected(lua_State *L, const int64_t *positions, int count, const char *name) {
    state *S = state_of(L);
    int from = 1;
    for (int i = 0; i < count; i++, from = lua_gettop(L)) {
        handle *h = handle_push(L, S);
        neap_tensor *view;
        RUN(L, name,
            neap_apply(S->context, S->select,
                       (neap_value[]){neap_arg(check_tensor(L, from, name)), neap_integer(1),
                                      neap_integer(positions[i])},
                       3, &view))
        handle_adopt(S, h, view);
    }
    return handle_at(L, from);
}

/* A number goes straight into an element. Anything else is a copy into a view. */
static void assign(lua_State *L, int count, const char *name) {
    state *S = state_of(L);
    int64_t positions[NEAP_MAX_RANK];
    read_positions(L, count, name, positions);
    const int source = count + 2;
    neap_value number = neap_none();
    const bool is_number = to_number(L, S, source, &number);
    if (!is_number && !handle_at(L, source))
        raise_error(L, "%s: the value must be a number, a boolean or a tensor, got %s", name,
                    describe_value(L, source));
    neap_tensor *tensor = check_tensor(L, 1, name);
    if (is_number && count >= neap_layout_of(tensor)->rank) {
        RUN(L, name, neap_set(S->context, check_tensor(L, 1, name), positions, count, number))
        return;
    }
    /* A row of an expanded view looks like any other, so the whole is checked. */
    if (neap_check_writable(tensor))
        raise_failure(L, name);
    const handle *part = push_selected(L, positions, count, name);
    RUN(L, name,
        neap_apply(S->context, S->copy,
                   (neap_value[]){neap_arg(handle_tensor(L, part, name)),
                                  is_number ? number : neap_arg(check_tensor(L, source, name))},
                   2, nullptr))
}

static int set(lua_State *L) {
    const int rank = check_layout(L, "set")->rank;
    if (lua_gettop(L) != rank + 2)
        raise_error(L, "set: needs %d positions and a value, got %d arguments", rank, lua_gettop(L) - 1);
    assign(L, rank, "set");
    lua_settop(L, 1);
    return 1;
}

/* Lets compiled code do the next t[i] by itself, if the tensor is a plain vector. It could not see a loan
 * end. */
static void expose_elements(lua_State *L, const char *name) {
    const neap_layout *layout = check_layout(L, name);
    if (layout->rank != 1 || neap_is_lent(check_tensor(L, 1, name)) ||
        neap_mode_of(state_of(L)->context) != NEAP_EAGER || neap_settle(check_tensor(L, 1, name)) ||
        layout->device != NEAP_CPU || layout->numel > INT32_MAX || layout->strides[0] < 1 ||
        layout->strides[0] > INT32_MAX)
        return;
    handle *h = lua_touserdata(L, 1);
    h->dtype = layout->dtype;
    h->data = layout->data;
    h->stride = (int32_t)layout->strides[0];
    h->length = (int32_t)layout->numel;
}

static int get_index(lua_State *L) {
    lua_settop(L, 2);
    expose_elements(L, "t[i]");
    if (check_layout(L, "t[i]")->rank <= 1)
        return get_as(L, "t[i]");
    int64_t position;
    read_positions(L, 1, "t[i]", &position);
    push_selected(L, &position, 1, "t[i]");
    return 1;
}

static int set_index(lua_State *L) {
    lua_settop(L, 3);
    expose_elements(L, "t[i] = v");
    assign(L, 1, "t[i] = v");
    return 0;
}

static int check_writable(lua_State *L) {
    const char *name = luaL_checkstring(L, 2);
    if (neap_check_writable(check_tensor(L, 1, name)))
        raise_failure(L, name);
    return 0;
}

const luaL_Reg tensor_functions[] = {{"check_writable", check_writable},
                                     {"shape", shape},
                                     {"size", size},
                                     {"length", length},
                                     {"ndim", ndim},
                                     {"numel", numel},
                                     {"dtype", dtype},
                                     {"device", device},
                                     {"item", item},
                                     {"peek", peek},
                                     {"get", get},
                                     {"set", set},
                                     {"get_index", get_index},
                                     {"set_index", set_index},
                                     {nullptr, nullptr}};
