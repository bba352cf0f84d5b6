/* neap.cuda.kernel: a user's own CUDA C. */
#include "bindings/object.h"

static int new_kernel(lua_State *L) {
    static const char *const keys[] = {"source", "name"};
    state *S = check_permitted(L, NEAP_LUA_KERNELS, "kernel");
    take_arguments(L, 1, "kernel");
    push_options(L, 1, keys, 2, "kernel");
    const char *source = check_text(L, 2, "kernel", "'source'"), *name = check_text(L, 3, "kernel", "'name'");
    void *box = object_push(L, S, NEAP_OBJECT_CUDA_KERNEL);
    neap_object made = {.kind = NEAP_OBJECT_CUDA_KERNEL};
    RUN_CHARGED(L, S, nullptr, neap_cuda_kernel_new(S->context, source, name, &made.as.cuda_kernel))
    object_adopt(S, box, made);
    return 1;
}

static void read_sizes(lua_State *L, state *S, int index, const char *what, int64_t *sizes) {
    sizes[1] = sizes[2] = 1;
    if (!lua_istable(L, index)) {
        sizes[0] = check_integer(L, S, index, "launch", lua_pushfstring(L, "'%s'", what));
        return;
    }
    const int count = check_array(L, index, "launch", what);
    if (count < 1 || count > 3)
        raise_error(L, "launch: '%s' must have 1 to 3 sizes, got %d", what, count);
    read_integers(L, S, index, count, "launch", what, sizes);
}

enum { FIRST_ARGUMENT = 3 };

static neap_status launch_with(lua_State *L, state *S, const neap_cuda_launch *shape, neap_value *args,
                               int count) {
    for (int i = 0; i < count; i++)
        if (handle_at(L, FIRST_ARGUMENT + i))
            args[i] = neap_arg(check_tensor(L, FIRST_ARGUMENT + i, "launch"));
    return neap_cuda_kernel_launch(
        S->context, check_object(L, 1, NEAP_OBJECT_CUDA_KERNEL, "launch").as.cuda_kernel, shape, args, count);
}

static int launch(lua_State *L) {
    static const char *const keys[] = {"grid", "block", "shared"};
    state *S = check_permitted(L, NEAP_LUA_KERNELS, "launch");
    check_object(L, 1, NEAP_OBJECT_CUDA_KERNEL, "launch");
    const int top = lua_gettop(L), count = top - (FIRST_ARGUMENT - 1);
    if (!lua_istable(L, 2))
        raise_error(L, "launch: needs {grid = ..., block = ...} first, got %s", describe_value(L, 2));
    if (count > NEAP_MAX_KERNEL_ARGUMENTS)
        raise_error(L, "launch: got %d arguments, but the limit is %d", count, NEAP_MAX_KERNEL_ARGUMENTS);
    neap_cuda_launch shape;
    push_options(L, 2, keys, 3, "launch");
    read_sizes(L, S, top + 1, "grid", shape.grid);
    read_sizes(L, S, top + 2, "block", shape.block);
    shape.shared = lua_isnil(L, top + 3) ? 0 : check_integer(L, S, top + 3, "launch", "'shared'");
    neap_value args[NEAP_MAX_KERNEL_ARGUMENTS];
    for (int i = 0; i < count; i++)
        if (!handle_at(L, FIRST_ARGUMENT + i) && !to_number(L, S, FIRST_ARGUMENT + i, &args[i]))
            raise_error(L, "launch: argument %d must be a tensor or a number, got %s", i + 1,
                        describe_value(L, FIRST_ARGUMENT + i));
    RUN(L, nullptr, launch_with(L, S, &shape, args, count))
    return 0;
}

const luaL_Reg cuda_kernel_functions[] = {{"cuda_kernel", new_kernel}, {nullptr, nullptr}};
const luaL_Reg cuda_kernel_methods[] = {{"launch", launch}, {nullptr, nullptr}};
