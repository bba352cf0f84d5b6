/* neap.dist. An error raised on one rank alone would leave the others waiting, so scripts/neap/dist.lua
 * checks the arguments and shares its failures, and what is left is for the runtime to refuse. */
#include <stdatomic.h>

#include "bindings/object.h"

/* Two states would take turns in an order that differs from rank to rank. */
static _Atomic(const state *) world_holder;

void team_join(lua_State *L, state *S) {
    if (S->has_team)
        return;
    neap_team *world = nullptr;
    RUN(L, "neap.dist", neap_team_world(&world))
    const state *nobody = nullptr;
    if (world && !atomic_compare_exchange_strong(&world_holder, &nobody, S))
        raise_error(L, "neap.dist: another Lua state of this process has it, and only one at a time may");
    S->team = world;
    S->has_team = true;
    const int share = neap_team_threads(world);
    if (world && share < neap_threads(S->context) && neap_set_threads(S->context, share))
        raise_failure(L, "neap.dist");
}

void team_let_go(const state *S) {
    atomic_compare_exchange_strong(&world_holder, &S, nullptr);
}

neap_team *team_of(lua_State *L, const char *name) {
    const state *S = check_permitted(L, NEAP_LUA_DIST, name);
    if (!S->has_team)
        raise_error(L, "%s: there is no team of ranks yet (require \"neap.dist\" first)", name);
    return S->team;
}

static int rank(lua_State *L) {
    lua_pushinteger(L, neap_team_rank(team_of(L, "rank")));
    return 1;
}

static int size(lua_State *L) {
    lua_pushinteger(L, neap_team_size(team_of(L, "size")));
    return 1;
}

static int barrier(lua_State *L) {
    neap_team *team = team_of(L, "barrier");
    RUN(L, nullptr, neap_barrier(state_of(L)->context, team))
    return 0;
}

/* agree(name, text) */
static int agree(lua_State *L) {
    const char *name = luaL_checkstring(L, 1), *text = luaL_checkstring(L, 2);
    neap_team *team = team_of(L, name);
    RUN(L, name, neap_team_agree(team, text))
    return 0;
}

/* share_failure(name, message): takes the place of a collective call that this rank cannot make. */
static int share_failure(lua_State *L) {
    neap_team *team = team_of(L, luaL_checkstring(L, 1));
    neap_team_share_failure(team, neap_fail(NEAP_INVALID, "%s", luaL_checkstring(L, 2)));
    return 0;
}

/* The first argument is one tensor, or an array in which each name is followed by its tensor. */
typedef struct tensor_room {
    neap_named_tensor few[16], *many;
    int count;
} tensor_room;

static void make_room(lua_State *L, tensor_room *room) {
    room->count = lua_istable(L, 1) ? (int)(lua_rawlen(L, 1) / 2) : 1;
    const size_t bytes = room->count * sizeof *room->few;
    room->many = bytes > sizeof room->few ? lua_newuserdata(L, bytes) : nullptr;
}

static const neap_named_tensor *read_named(lua_State *L, tensor_room *room) {
    neap_named_tensor *tensors = room->many ? room->many : room->few;
    if (!lua_istable(L, 1)) {
        *tensors = (neap_named_tensor){nullptr, neap_lua_to(L, 1)};
        return tensors;
    }
    for (int i = 0; i < room->count; i++) {
        lua_rawgeti(L, 1, 2 * i + 1);
        lua_rawgeti(L, 1, 2 * i + 2);
        tensors[i] = (neap_named_tensor){lua_tostring(L, -2), neap_lua_to(L, -1)};
        lua_pop(L, 2);
    }
    return tensors;
}

/* broadcast(tensors, root) */
static int broadcast(lua_State *L) {
    neap_team *team = team_of(L, "broadcast");
    const int64_t root = luaL_checkinteger(L, 2);
    tensor_room room;
    make_room(L, &room);
    RUN(L, nullptr, neap_broadcast(state_of(L)->context, team, read_named(L, &room), room.count, root))
    return 0;
}

/* all_reduce(tensors, is_mean) */
static int all_reduce(lua_State *L) {
    neap_team *team = team_of(L, "all_reduce");
    const neap_reduction reduction = lua_toboolean(L, 2) ? NEAP_MEAN : NEAP_SUM;
    tensor_room room;
    make_room(L, &room);
    RUN(L, nullptr, neap_all_reduce(state_of(L)->context, team, read_named(L, &room), room.count, reduction))
    return 0;
}

static neap_status merge(lua_State *L, const state *S, neap_team *team) {
    const neap_object given = object_at(L, 1);
    if (given.kind == NEAP_OBJECT_ACCUMULATOR && given.as.accumulator)
        return neap_accumulator_all_reduce(S->context, team, given.as.accumulator);
    return neap_team_share_failure(team, neap_fail(NEAP_INVALID, "the accumulator has been freed"));
}

static int all_reduce_accumulator(lua_State *L) {
    neap_team *team = team_of(L, "all_reduce");
    state *S = state_of(L);
    RUN_CHARGED(L, S, "all_reduce", merge(L, S, team))
    return 0;
}

const luaL_Reg dist_functions[] = {{"team_rank", rank},
                                   {"team_size", size},
                                   {"barrier", barrier},
                                   {"agree", agree},
                                   {"share_failure", share_failure},
                                   {"broadcast", broadcast},
                                   {"all_reduce", all_reduce},
                                   {"all_reduce_accumulator", all_reduce_accumulator},
                                   {nullptr, nullptr}};
