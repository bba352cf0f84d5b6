/* The steps of neap.boost.train. Scripts never see a booster, and scripts/neap/boost/train.lua has checked
 * the types of its arguments. */
#include "bindings/object.h"

static const char *const name = "boost.train";

static neap_booster *check_booster(lua_State *L) {
    return check_object(L, 1, NEAP_OBJECT_BOOSTER, name).as.booster;
}

static neap_tensor *optional_tensor(lua_State *L, int index) {
    return lua_isnoneornil(L, index) ? nullptr : check_tensor(L, index, name);
}

static double number_field(lua_State *L, const char *key, double fallback) {
    lua_getfield(L, 1, key);
    const double value = lua_isnil(L, -1) ? fallback : lua_tonumber(L, -1);
    lua_pop(L, 1);
    return value;
}

static int64_t integer_field(lua_State *L, state *S, const char *key, int64_t fallback) {
    const int top = lua_gettop(L);
    const char *what = lua_pushfstring(L, "'%s'", key);
    lua_getfield(L, 1, key);
    const int64_t value = lua_isnil(L, -1) ? fallback : check_integer(L, S, top + 2, name, what);
    lua_settop(L, top);
    return value;
}

/* The table at `index` keeps the texts alive. */
static const char *const *push_names(lua_State *L, int index) {
    if (lua_isnil(L, index))
        return nullptr;
    const int count = (int)lua_rawlen(L, index);
    const char **names = lua_newuserdata(L, count * sizeof *names);
    for (int i = 0; i < count; i++) {
        lua_rawgeti(L, index, i + 1);
        names[i] = check_text(L, -1, name, "a column's name");
        lua_pop(L, 1);
    }
    return names;
}

static const neap_boost_data *read_data(lua_State *L, int first, neap_boost_data *out) {
    *out = (neap_boost_data){optional_tensor(L, first), optional_tensor(L, first + 1),
                             optional_tensor(L, first + 2)};
    return out->x ? out : nullptr;
}

/* new_booster(options, objective, names, is_distributed, x, y, weights, and those three for validation) */
static int new_booster(lua_State *L) {
    enum { OBJECTIVE = 2, NAMES, IS_DISTRIBUTED, TRAINING, VALIDATION = TRAINING + 3, END = VALIDATION + 3 };
    static const char *const objectives[] = {"regression", "binary", "multiclass", "own", nullptr};
    state *S = state_of(L);
    lua_settop(L, END - 1);
    neap_boost_options options = neap_boost_defaults();
    options.objective = luaL_checkoption(L, OBJECTIVE, nullptr, objectives);
    options.classes = integer_field(L, S, "classes", options.classes);
    options.max_depth = integer_field(L, S, "max_depth", options.max_depth);
    options.bins = integer_field(L, S, "bins", options.bins);
    options.seed = integer_field(L, S, "seed", 0);
    options.learning_rate = number_field(L, "learning_rate", options.learning_rate);
    options.lambda = number_field(L, "lambda", options.lambda);
    options.gamma = number_field(L, "gamma", options.gamma);
    options.min_child_weight = number_field(L, "min_child_weight", options.min_child_weight);
    options.subsample = number_field(L, "subsample", options.subsample);
    options.colsample_bytree = number_field(L, "colsample_bytree", options.colsample_bytree);
    options.base_score = number_field(L, "base_score", options.base_score);
    options.names = push_names(L, NAMES);
    options.team = lua_toboolean(L, IS_DISTRIBUTED) ? team_of(L, name) : nullptr;
    void *box = object_push(L, S, NEAP_OBJECT_BOOSTER);
    neap_object made = {.kind = NEAP_OBJECT_BOOSTER};
    neap_boost_data sets[2];
    RUN_CHARGED(L, S, name,
                neap_booster_new(S->context, &options, read_data(L, TRAINING, &sets[0]),
                                 read_data(L, VALIDATION, &sets[1]), &made.as.booster))
    object_adopt(S, box, made);
    return 1;
}

static int add_round(lua_State *L) {
    state_of(L);
    RUN(L, name, neap_booster_round(check_booster(L), optional_tensor(L, 2), optional_tensor(L, 3)))
    return 0;
}

static neap_boost_set set_at(lua_State *L, int index) {
    return lua_toboolean(L, index) ? NEAP_VALIDATION_SET : NEAP_TRAINING_SET;
}

/* scores(booster, of_validation) */
static int scores(lua_State *L) {
    state *S = state_of(L);
    const neap_boost_set set = set_at(L, 2);
    handle *h = handle_push(L, S);
    neap_tensor *made;
    RUN(L, name, neap_booster_scores(check_booster(L), set, &made))
    handle_adopt(S, h, made);
    return 1;
}

/* loss(booster, of_validation, losses) */
static int loss(lua_State *L) {
    state_of(L);
    double mean;
    RUN(L, name, neap_booster_loss(check_booster(L), set_at(L, 2), optional_tensor(L, 3), &mean))
    lua_pushnumber(L, mean);
    return 1;
}

static int forest(lua_State *L) {
    state *S = state_of(L);
    const int64_t rounds = check_integer(L, S, 2, name, "'rounds'");
    void *box = object_push(L, S, NEAP_OBJECT_FOREST);
    neap_object made = {.kind = NEAP_OBJECT_FOREST};
    RUN_CHARGED(L, S, name, neap_booster_forest(check_booster(L), rounds, &made.as.forest))
    object_adopt(S, box, made);
    return 1;
}

const luaL_Reg booster_functions[] = {{"new_booster", new_booster}, {nullptr, nullptr}};
const luaL_Reg booster_methods[] = {
    {"round", add_round}, {"scores", scores}, {"loss", loss}, {"forest", forest}, {nullptr, nullptr}};
