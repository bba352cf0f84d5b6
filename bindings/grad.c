/* Gradients of Lua functions, and gradient rules written in Lua. scripts/neap/grad.lua adds nested tables. */
#include "bindings/binding.h"

typedef struct grad_job {
    state *S;
    neap_tape *tape;
    neap_tensor *result; /* a reference */
    neap_tensor **tensors;
} grad_job;

static neap_status begin_tape(lua_State *L, grad_job *job, int count) {
    read_tensors(L, 1, count, "grad", "wrt", job->tensors);
    return neap_tape_begin(job->S->context, job->tensors, count, &job->tape);
}

/* A rule in Lua that fails leaves its error on the stack. */
static neap_status walk_tape(lua_State *L, grad_job *job) {
    lua_State *outer = job->S->walking;
    job->S->walking = L;
    const neap_status status = neap_tape_gradients(job->tape, job->result, job->tensors);
    job->S->walking = outer;
    if (status == NEAP_CALLBACK)
        lua_error(L);
    return status;
}

/* Takes the job, the function and its arguments. Runs protected, since the caller holds the tape. */
static int call_and_walk(lua_State *L) {
    grad_job *job = lua_touserdata(L, 1);
    lua_call(L, lua_gettop(L) - 2, LUA_MULTRET);
    luaL_checkstack(L, LUA_MINSTACK, "grad");
    if (!handle_at(L, 2))
        raise_error(L, "grad: the function must return a tensor of one element first, got %s",
                    describe_value(L, 2));
    job->result = neap_retain(check_tensor(L, 2, "grad"));
    RUN(L, nullptr, walk_tape(L, job))
    return lua_gettop(L) - 1;
}

/* grad(tensors, fn, ...) returns an array of gradients and then the results of fn. */
static int grad(lua_State *L) {
    enum { WRT = 1, GRADS, BUFFER, PROTECTED, JOB };
    state *S = state_of(L);
    luaL_checktype(L, WRT, LUA_TTABLE);
    luaL_checkany(L, 2);
    check_nesting(L, S, "grad");
    const int count = check_array(L, WRT, "grad", "wrt");
    lua_createtable(L, count, 0);
    for (int i = 1; i <= count; i++) {
        handle_push(L, S);
        lua_rawseti(L, -2, i);
    }
    lua_insert(L, GRADS);
    grad_job job = {.S = S, .tensors = lua_newuserdata(L, count * sizeof(void *))};
    lua_insert(L, BUFFER);
    lua_pushcfunction(L, call_and_walk);
    lua_insert(L, PROTECTED);
    lua_pushlightuserdata(L, &job);
    lua_insert(L, JOB);
    RUN(L, nullptr, begin_tape(L, &job, count))

    S->gradient_calls++;
    S->watching_calls++;
    const bool failed = !call_enclosed(L, S, lua_gettop(L) - PROTECTED);
    S->watching_calls--;
    neap_tape_free(job.tape);
    neap_release(job.result);
    if (--S->gradient_calls == 0) {
        lua_pushboolean(L, false);
        lua_rawseti(L, LUA_REGISTRYINDEX, S->rules);
    }
    if (failed)
        raise_again(L, "grad");
    for (int i = 0; i < count; i++) {
        lua_rawgeti(L, GRADS, i + 1);
        handle_adopt(S, lua_touserdata(L, -1), job.tensors[i]);
        lua_pop(L, 1);
    }
    lua_remove(L, BUFFER);
    return lua_gettop(L) - 1;
}

/* The `user` of a rule in Lua. The table of rules keeps it alive, and maps its address to the function. That
 * table lasts until the outermost gradient call ends, which no tape outlives. */
typedef struct lua_rule {
    state *S;
} lua_rule;

typedef struct rule_call {
    lua_rule *rule;
    neap_tensor *grad, *output;
    neap_tensor *const *inputs;
    int count;
    neap_tensor **grads;
} rule_call;

static int call_rule(lua_State *L) {
    const rule_call *call = lua_touserdata(L, 1);
    state *S = call->rule->S;
    luaL_checkstack(L, call->count + LUA_MINSTACK, "custom_op");
    lua_rawgeti(L, LUA_REGISTRYINDEX, S->rules);
    lua_pushlightuserdata(L, call->rule);
    lua_rawget(L, -2);
    push_retained(L, S, call->grad);
    push_retained(L, S, call->output);
    for (int i = 0; i < call->count; i++)
        push_retained(L, S, call->inputs[i]);
    lua_call(L, call->count + 2, call->count);
    for (int i = 0, first = lua_gettop(L) - call->count + 1; i < call->count; i++)
        if (!lua_isnil(L, first + i))
            call->grads[i] = neap_retain(check_tensor(L, first + i, "custom_op: backward"));
    return 0;
}

static neap_status rule_backward(void *user, neap_tensor *grad, neap_tensor *output,
                                 neap_tensor *const *inputs, int count, neap_tensor **grads) {
    rule_call call = {user, grad, output, inputs, count, grads};
    if (lua_cpcall(call.rule->S->walking, call_rule, &call) != 0)
        return neap_fail(NEAP_CALLBACK, "a custom op's backward failed");
    return NEAP_OK;
}

/* Leaves the rule on the stack. */
static lua_rule *push_rule(lua_State *L, state *S, int function) {
    lua_rule *rule = lua_newuserdata(L, sizeof *rule);
    rule->S = S;
    if (S->gradient_calls == 0)
        return rule;
    lua_rawgeti(L, LUA_REGISTRYINDEX, S->rules);
    if (!lua_istable(L, -1)) {
        lua_newtable(L);
        lua_replace(L, -2);
        lua_pushvalue(L, -1);
        lua_rawseti(L, LUA_REGISTRYINDEX, S->rules);
    }
    lua_pushvalue(L, -2);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pushlightuserdata(L, rule);
    lua_pushvalue(L, function);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    return rule;
}

static neap_status attach(lua_State *L, lua_rule *rule, neap_tensor **inputs, int count, neap_tensor **out) {
    read_tensors(L, 2, count, "custom_op", "inputs", inputs);
    return neap_attach_rule(rule->S->context, check_tensor(L, 1, "custom_op: forward"), inputs, count,
                            (neap_custom_rule){.backward = rule_backward, .user = rule}, out);
}

/* attach_rule(value, inputs, backward) */
static int attach_rule(lua_State *L) {
    state *S = state_of(L);
    luaL_checktype(L, 2, LUA_TTABLE);
    lua_settop(L, 3);
    const int count = check_array(L, 2, "custom_op", "inputs");
    neap_tensor **inputs = lua_newuserdata(L, count * sizeof(void *)), *result;
    lua_rule *rule = push_rule(L, S, 3);
    handle *h = handle_push(L, S);
    RUN(L, nullptr, attach(L, rule, inputs, count, &result))
    handle_adopt(S, h, result);
    return 1;
}

const luaL_Reg grad_functions[] = {{"grad", grad}, {"attach_rule", attach_rule}, {nullptr, nullptr}};
