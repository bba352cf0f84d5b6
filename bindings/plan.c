/* Frozen plans and their jobs, on flat arrays of tensors. scripts/neap/graphs.lua adds nested tables. */
#include <string.h>

#include "bindings/object.h"

enum { STACK_TENSORS = 64 };

/* Room for pointers: the caller's, or a userdata that is left on the stack. */
static neap_tensor **room_for(lua_State *L, int count, neap_tensor **own) {
    return count <= STACK_TENSORS ? own : lua_newuserdata(L, count * sizeof(void *));
}

/* Pushes an array of empty handles. */
static int push_handles(lua_State *L, state *S, int count) {
    lua_createtable(L, count, 0);
    for (int i = 1; i <= count; i++) {
        handle_push(L, S);
        lua_rawseti(L, -2, i);
    }
    return lua_gettop(L);
}

static void adopt_all(lua_State *L, state *S, int array, neap_tensor *const *tensors, int count) {
    for (int i = 0; i < count; i++) {
        lua_rawgeti(L, array, i + 1);
        handle_adopt(S, lua_touserdata(L, -1), tensors[i]);
        lua_pop(L, 1);
    }
}

static int check_tensor_array(lua_State *L, int index, const char *name, const char *what) {
    if (!lua_istable(L, index))
        raise_error(L, "%s: '%s' must be an array of tensors, got %s", name, what, describe_value(L, index));
    return (int)lua_rawlen(L, index);
}

static neap_status begin_freezing(lua_State *L, state *S, neap_tensor **tensors, int count, neap_plan **out) {
    read_tensors(L, 1, count, "freeze", "examples", tensors);
    return neap_freeze_begin(S->context, tensors, count, tensors + count, out);
}

/* Takes the plan, the function and the stand-ins. Runs protected, since the caller must end the recording. */
static int record(lua_State *L) {
    lua_call(L, 1, 1);
    const int count = check_tensor_array(L, 2, "freeze", "results");
    neap_tensor *own[STACK_TENSORS], **results = room_for(L, count, own);
    read_tensors(L, 2, count, "freeze", "results", results);
    if (neap_freeze_end(lua_touserdata(L, 1), results, count))
        raise_failure(L, nullptr);
    return 0;
}

/* freeze(examples, fn): fn takes an array of stand-ins, and returns an array of results. */
static int freeze(lua_State *L) {
    state *S = state_of(L);
    lua_settop(L, 2);
    check_nesting(L, S, "freeze");
    const int count = check_tensor_array(L, 1, "freeze", "examples");
    neap_tensor *own[STACK_TENSORS], **tensors = room_for(L, 2 * count, own);
    void *box = object_push(L, S, NEAP_OBJECT_PLAN);
    const int result = lua_gettop(L);
    lua_pushcfunction(L, record);
    lua_pushlightuserdata(L, box);
    lua_pushvalue(L, 2);
    const int stand_ins = push_handles(L, S, count);
    neap_object made = {.kind = NEAP_OBJECT_PLAN};
    RUN(L, nullptr, begin_freezing(L, S, tensors, count, &made.as.plan))
    adopt_all(L, S, stand_ins, tensors + count, count);
    lua_pushlightuserdata(L, made.as.plan);
    lua_replace(L, result + 2);
    /* The ops of a finalizer would become part of the plan. */
    const bool was_collecting = is_collector_running(L);
    lua_gc(L, LUA_GCSTOP, 0);
    S->watching_calls++;
    const bool ok = call_enclosed(L, S, 3);
    S->watching_calls--;
    if (was_collecting)
        lua_gc(L, LUA_GCRESTART, 0);
    if (!ok) {
        neap_plan_release(made.as.plan);
        raise_again(L, "freeze");
    }
    object_adopt(S, box, made);
    lua_settop(L, result);
    return 1;
}

static neap_plan *check_plan(lua_State *L, const char *name) {
    return check_object(L, 1, NEAP_OBJECT_PLAN, name).as.plan;
}

/* `tensors` has room for the inputs and then the outputs, which the plan makes or else the caller gave. */
static neap_status run_with(lua_State *L, const state *S, neap_tensor **tensors, int inputs, int outputs,
                            bool makes_outputs) {
    const char *name = makes_outputs ? "plan" : "run";
    read_tensors(L, 2, inputs, name, "inputs", tensors);
    if (!makes_outputs)
        read_tensors(L, 3, outputs, name, "outputs", tensors + inputs);
    neap_plan *plan = check_plan(L, name);
    const neap_reclaimer outer = neap_set_reclaimer(S->context, (neap_reclaimer){collect_protected, L});
    const neap_status status = makes_outputs
                                   ? neap_plan_call(plan, tensors, inputs, tensors + inputs)
                                   : neap_plan_run(plan, tensors, inputs, tensors + inputs, outputs);
    neap_set_reclaimer(S->context, outer);
    return status;
}

/* plan_run(plan, inputs, outputs, room): `room` is from new_room, so that a long list allocates nothing
 * either. */
static int plan_run(lua_State *L) {
    const state *S = state_of(L);
    const int inputs = check_tensor_array(L, 2, "run", "inputs"),
              outputs = check_tensor_array(L, 3, "run", "outputs");
    neap_tensor *own[STACK_TENSORS];
    const bool fits = inputs + outputs > STACK_TENSORS && luaL_testudata(L, 4, "neap room") &&
                      lua_rawlen(L, 4) >= (inputs + outputs) * sizeof(void *);
    neap_tensor **tensors = fits ? lua_touserdata(L, 4) : room_for(L, inputs + outputs, own);
    RUN(L, "run", run_with(L, S, tensors, inputs, outputs, false))
    return 0;
}

static int new_room(lua_State *L) {
    const size_t bytes = (1 + luaL_checkinteger(L, 1)) * sizeof(void *);
    memset(lua_newuserdata(L, bytes), 0, bytes); /* a dead tensor's tag may lie here */
    luaL_newmetatable(L, "neap room");
    lua_setmetatable(L, -2);
    return 1;
}

/* plan_call(plan, inputs) returns an array of results. */
static int plan_call(lua_State *L) {
    state *S = state_of(L);
    const int inputs = check_tensor_array(L, 2, "plan", "inputs"),
              outputs = neap_plan_results(check_plan(L, "plan"));
    neap_tensor *own[STACK_TENSORS], **tensors = room_for(L, inputs + outputs, own);
    const int results = push_handles(L, S, outputs);
    RUN(L, nullptr, run_with(L, S, tensors, inputs, outputs, true))
    adopt_all(L, S, results, tensors + inputs, outputs);
    return 1;
}

static neap_status start_with(lua_State *L, neap_tensor **tensors, int inputs, neap_job **out) {
    read_tensors(L, 2, inputs, "start", "inputs", tensors);
    return neap_job_start(check_plan(L, "start"), tensors, inputs, out);
}

static int job_start(lua_State *L) {
    state *S = state_of(L);
    const int inputs = check_tensor_array(L, 2, "start", "inputs");
    neap_tensor *own[STACK_TENSORS], **tensors = room_for(L, inputs, own);
    void *box = object_push(L, S, NEAP_OBJECT_JOB);
    neap_object made = {.kind = NEAP_OBJECT_JOB};
    RUN_CHARGED(L, S, nullptr, start_with(L, tensors, inputs, &made.as.job))
    object_adopt(S, box, made);
    return 1;
}

static int job_step(lua_State *L) {
    state_of(L);
    if (lua_type(L, 2) != LUA_TNUMBER)
        raise_error(L, "step: the seconds must be a number, got %s", describe_value(L, 2));
    bool done;
    RUN(L, nullptr,
        neap_job_step(check_object(L, 1, NEAP_OBJECT_JOB, "step").as.job, lua_tonumber(L, 2), &done))
    lua_pushboolean(L, done);
    return 1;
}

static int job_result(lua_State *L) {
    state *S = state_of(L);
    const int count = neap_job_results(check_object(L, 1, NEAP_OBJECT_JOB, "result").as.job);
    neap_tensor *own[STACK_TENSORS], **tensors = room_for(L, count, own);
    const int results = push_handles(L, S, count);
    if (neap_job_result(check_object(L, 1, NEAP_OBJECT_JOB, "result").as.job, tensors))
        raise_failure(L, nullptr);
    adopt_all(L, S, results, tensors, count);
    return 1;
}

const luaL_Reg plan_functions[] = {
    {"freeze", freeze},       {"plan_run", plan_run}, {"new_room", new_room},     {"plan_call", plan_call},
    {"job_start", job_start}, {"job_step", job_step}, {"job_result", job_result}, {nullptr, nullptr}};
