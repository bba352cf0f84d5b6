/* Stats accumulators. */
#include <stdio.h>

#include "bindings/object.h"

enum { COLUMNS = 4 };

/* The fields of a serialized state. A summary has the first four or five. */
static const char *const fields[] = {"partition_ids", "feature_ids", "gradients",
                                     "hessians",      "num_updates", "stamp"};

static neap_accumulator *check_accumulator(lua_State *L, int index, const char *name) {
    return check_object(L, index, NEAP_OBJECT_ACCUMULATOR, name).as.accumulator;
}

static int new_accumulator(lua_State *L) {
    enum { STAMP = 2, GRADIENT_SHAPE, HESSIAN_SHAPE };
    static const char *const keys[] = {"stamp", "gradient_shape", "hessian_shape"}, *const name =
                                                                                        "accumulator";
    state *S = state_of(L);
    take_arguments(L, 1, name);
    push_options(L, 1, keys, 3, name);
    const int64_t stamp = lua_isnil(L, STAMP) ? 0 : check_integer(L, S, STAMP, name, "'stamp'");
    neap_slot_shapes shapes = {};
    if (!lua_isnil(L, GRADIENT_SHAPE))
        shapes.gradient_rank = check_shape(L, S, GRADIENT_SHAPE, name, keys[1], shapes.gradient);
    if (!lua_isnil(L, HESSIAN_SHAPE))
        shapes.hessian_rank = check_shape(L, S, HESSIAN_SHAPE, name, keys[2], shapes.hessian);
    void *box = object_push(L, S, NEAP_OBJECT_ACCUMULATOR);
    neap_object made = {.kind = NEAP_OBJECT_ACCUMULATOR};
    RUN_CHARGED(L, S, nullptr, neap_accumulator_new(S->context, &shapes, stamp, &made.as.accumulator))
    object_adopt(S, box, made);
    return 1;
}

/* Reads four tensors from `first` on. This never allocates, except to raise. */
static void read_columns(lua_State *L, int first, const char *name, const char *const *names,
                         neap_tensor **columns) {
    for (int i = 0; i < COLUMNS; i++) {
        if (!handle_at(L, first + i))
            raise_error(L, "%s: '%s' must be a tensor, got %s", name, names[i], describe_value(L, first + i));
        columns[i] = check_tensor(L, first + i, name);
    }
}

static const neap_stats *read_stats(lua_State *L, int first, const char *name, neap_stats *out) {
    neap_tensor *columns[COLUMNS];
    read_columns(L, first, name, fields, columns);
    *out = (neap_stats){columns[0], columns[1], columns[2], columns[3]};
    return out;
}

static neap_status add_one(lua_State *L, state *S, int64_t stamp, neap_addition *addition) {
    addition->accumulator = check_accumulator(L, 1, "add");
    read_stats(L, 3, "add", &addition->batch);
    return neap_accumulate(S->context, stamp, addition, 1);
}

/* Returns the stamp. */
static int64_t start_adding(lua_State *L, state *S, const char *name) {
    check_accumulator(L, 1, name);
    take_arguments(L, 2 + COLUMNS, name);
    const int64_t stamp = check_integer(L, S, 2, name, "the stamp");
    collector_settle(L, S);
    return stamp;
}

static int add(lua_State *L) {
    state *S = state_of(L);
    const int64_t stamp = start_adding(L, S, "add");
    neap_addition addition;
    RUN_CHARGED(L, S, "add", add_one(L, S, stamp, &addition))
    lua_pushboolean(L, addition.accepted);
    return 1;
}

static neap_status add_binned_batch(lua_State *L, state *S, int64_t stamp, bool *accepted) {
    static const char *const names[] = {"partition_ids", "bins", "gradients", "hessians"};
    neap_tensor *columns[COLUMNS];
    read_columns(L, 3, "add_binned", names, columns);
    return neap_accumulate_binned(S->context, check_accumulator(L, 1, "add_binned"), stamp,
                                  &(neap_binned_stats){columns[0], columns[1], columns[2], columns[3]},
                                  accepted);
}

static int add_binned(lua_State *L) {
    state *S = state_of(L);
    const int64_t stamp = start_adding(L, S, "add_binned");
    bool accepted;
    RUN_CHARGED(L, S, nullptr, add_binned_batch(L, S, stamp, &accepted))
    lua_pushboolean(L, accepted);
    return 1;
}

static neap_status add_many(lua_State *L, state *S, int64_t stamp, neap_addition *additions, int count) {
    const int top = lua_gettop(L);
    for (int i = 0; i < count; i++) {
        lua_rawgeti(L, 2, i + 1);
        if (!lua_istable(L, -1) || lua_rawlen(L, -1) != 1 + COLUMNS)
            raise_error(
                L,
                "accumulate: batch %d must be {accumulator, partition_ids, feature_ids, gradients, hessians}",
                i + 1);
        for (int item = 1; item <= 1 + COLUMNS; item++)
            lua_rawgeti(L, top + 1, item);
        char name[32] = "accumulate";
        if (count > 1)
            (void)snprintf(name, sizeof name, "accumulate: batch %d", i + 1);
        additions[i].accumulator = check_accumulator(L, top + 2, name);
        read_stats(L, top + 3, name, &additions[i].batch);
        lua_settop(L, top);
    }
    return neap_accumulate(S->context, stamp, additions, count);
}

static int accumulate(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, 2, "accumulate");
    const int64_t stamp = check_integer(L, S, 1, "accumulate", "the stamp");
    if (!lua_istable(L, 2))
        raise_error(L, "accumulate: 'batches' must be a table, got %s", describe_value(L, 2));
    const int count = check_array(L, 2, "accumulate", "batches");
    neap_addition *additions = lua_newuserdata(L, count * sizeof *additions);
    lua_createtable(L, count, 0);
    collector_settle(L, S);
    RUN_CHARGED(L, S, nullptr, add_many(L, S, stamp, additions, count))
    for (int i = 0; i < count; i++) {
        lua_pushboolean(L, additions[i].accepted);
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

/* Pushes a summary's table with all that it needs, so that nothing can fail between a flush and its result.
 */
static void push_summary(lua_State *L, state *S, int field_count, handle **columns) {
    lua_createtable(L, 0, field_count);
    for (int i = 0; i < field_count; i++) {
        if (i < COLUMNS)
            columns[i] = handle_push(L, S);
        else
            lua_pushinteger(L, 0);
        lua_setfield(L, -2, fields[i]);
    }
}

static int fill_summary(lua_State *L, state *S, int field_count, handle **columns, const neap_stats *summary,
                        const neap_accumulator_counts *counts) {
    neap_tensor *tensors[] = {summary->partition_ids, summary->feature_ids, summary->gradients,
                              summary->hessians};
    for (int i = 0; i < COLUMNS; i++)
        handle_adopt(S, columns[i], tensors[i]);
    for (int i = COLUMNS; i < field_count; i++) {
        push_number(L, S, neap_integer(i == COLUMNS ? counts->num_updates : counts->stamp));
        lua_setfield(L, -2, fields[i]);
    }
    return 1;
}

static int flush(lua_State *L) {
    state *S = state_of(L);
    check_accumulator(L, 1, "flush");
    take_arguments(L, 3, "flush");
    const int64_t stamp = check_integer(L, S, 2, "flush", "the stamp");
    const int64_t next_stamp = check_integer(L, S, 3, "flush", "the next stamp");
    handle *columns[COLUMNS];
    neap_stats summary;
    neap_accumulator_counts counts;
    push_summary(L, S, COLUMNS + 1, columns);
    RUN_CHARGED(L, S, nullptr,
                neap_accumulator_flush(S->context, check_accumulator(L, 1, "flush"), stamp, next_stamp,
                                       &summary, &counts))
    return fill_summary(L, S, COLUMNS + 1, columns, &summary, &counts);
}

static int serialize(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, 1, "serialize");
    handle *columns[COLUMNS];
    neap_stats summary;
    neap_accumulator_counts counts;
    push_summary(L, S, COLUMNS + 2, columns);
    RUN(L, nullptr,
        neap_accumulator_serialize(S->context, check_accumulator(L, 1, "serialize"), &summary, &counts))
    return fill_summary(L, S, COLUMNS + 2, columns, &summary, &counts);
}

static int make_summary(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, COLUMNS, "make_summary");
    handle *columns[COLUMNS];
    neap_stats batch, summary;
    push_summary(L, S, COLUMNS, columns);
    RUN(L, nullptr, neap_make_summary(S->context, read_stats(L, 1, "make_summary", &batch), &summary))
    return fill_summary(L, S, COLUMNS, columns, &summary, nullptr);
}

static int deserialize(lua_State *L) {
    enum { FIRST_COLUMN = 3, NUM_UPDATES = FIRST_COLUMN + COLUMNS, STAMP };
    const char *name = "deserialize";
    state *S = state_of(L);
    check_accumulator(L, 1, name);
    take_arguments(L, 2, name);
    if (!lua_istable(L, 2))
        raise_error(L, "deserialize: the state must be a table from serialize, got %s", describe_value(L, 2));
    push_options(L, 2, fields, COLUMNS + 2, name);
    const int64_t num_updates = check_integer(L, S, NUM_UPDATES, name, "'num_updates'");
    const int64_t stamp = check_integer(L, S, STAMP, name, "'stamp'");
    collector_settle(L, S);
    neap_stats summary;
    RUN_CHARGED(L, S, nullptr,
                neap_accumulator_deserialize(S->context, check_accumulator(L, 1, name),
                                             read_stats(L, FIRST_COLUMN, name, &summary), stamp, num_updates))
    lua_settop(L, 1);
    return 1;
}

static neap_accumulator_counts check_counts(lua_State *L, const char *name) {
    return neap_accumulator_counts_of(check_accumulator(L, 1, name));
}

static int stamp(lua_State *L) {
    push_number(L, state_of(L), neap_integer(check_counts(L, "stamp").stamp));
    return 1;
}

static int num_updates(lua_State *L) {
    push_number(L, state_of(L), neap_integer(check_counts(L, "num_updates").num_updates));
    return 1;
}

static int length(lua_State *L) {
    lua_pushinteger(L, check_counts(L, "#").keys);
    return 1;
}

static int slot_shapes(lua_State *L) {
    const neap_slot_shapes shapes = *neap_accumulator_shapes(check_accumulator(L, 1, "slot_shapes"));
    push_shape(L, shapes.gradient, shapes.gradient_rank);
    push_shape(L, shapes.hessian, shapes.hessian_rank);
    return 2;
}

const luaL_Reg accumulator_functions[] = {{"accumulator", new_accumulator},
                                          {"accumulate", accumulate},
                                          {"make_summary", make_summary},
                                          {"accumulator_length", length},
                                          {nullptr, nullptr}};
const luaL_Reg accumulator_methods[] = {{"add", add},
                                        {"add_binned", add_binned},
                                        {"flush", flush},
                                        {"serialize", serialize},
                                        {"deserialize", deserialize},
                                        {"stamp", stamp},
                                        {"num_updates", num_updates},
                                        {"slot_shapes", slot_shapes},
                                        {nullptr, nullptr}};
