/* neap.compile: calls a function while a graph records, and then runs the graph. */
#include "bindings/object.h"

/* Pending tensors take no memory, unless a break finds their dead handles uncollected. */
enum { UNCHARGED_PENDING_BYTES = 64 << 20 };

static neap_graph *check_graph(lua_State *L, const char *name) {
    return check_object(L, 1, NEAP_OBJECT_GRAPH, name).as.graph;
}

static int new_graph(lua_State *L) {
    state *S = state_of(L);
    void *box = object_push(L, S, NEAP_OBJECT_GRAPH);
    neap_object made = {.kind = NEAP_OBJECT_GRAPH};
    RUN_CHARGED(L, S, nullptr, neap_graph_new(S->context, &made.as.graph))
    object_adopt(S, box, made);
    return 1;
}

/* What was recorded before an error still runs, as it would have without a graph; a failure there came first.
 */
static neap_status end_graph(lua_State *L, neap_graph *graph) {
    neap_status status = neap_graph_end(graph);
    if (status == NEAP_NO_MEMORY) {
        collect_protected(L);
        status = neap_graph_end(graph);
    }
    neap_graph_abandon(graph);
    return status;
}

/* call_graph(graph, fn, ...). Inside another graph or a freeze, fn is simply part of that. */
static int call_graph(lua_State *L) {
    state *S = state_of(L);
    neap_graph *graph = check_graph(L, "compile");
    check_nesting(L, S, "compile");
    luaL_checkstack(L, LUA_MINSTACK, "compile");
    const bool is_outermost = neap_mode_of(S->context) == NEAP_EAGER;
    if (is_outermost && neap_graph_begin(graph))
        raise_failure(L, nullptr);
    scope own = {.allowance = UNCHARGED_PENDING_BYTES, .frees_only_pending = true};
    S->watching_calls++;
    const bool ok = is_outermost ? call_in_scope(L, S, &own, 2) : call_enclosed(L, S, lua_gettop(L) - 2);
    const neap_status status = is_outermost ? end_graph(L, graph) : NEAP_OK;
    S->watching_calls--;
    if (is_outermost)
        charge_survivors(S, &own);
    if (status)
        raise_failure(L, nullptr);
    if (!ok)
        raise_again(L, "compile");
    return lua_gettop(L) - 1;
}

static int stats(lua_State *L) {
    const neap_graph_counts counts = neap_graph_stats(check_graph(L, "stats"));
    lua_createtable(L, 0, 4);
    set_count(L, "compiles", counts.compiles);
    set_count(L, "hits", counts.hits);
    set_count(L, "breaks", counts.breaks);
    set_count(L, "kernels", counts.kernels);
    return 1;
}

static neap_status describe(neap_object object, neap_plan_format format, neap_tensor **out) {
    return object.kind == NEAP_OBJECT_GRAPH ? neap_graph_describe(object.as.graph, format, out)
                                            : neap_plan_describe(object.as.plan, format, out);
}

/* describe_plan(graph or plan, as_dot) */
static int describe_plan(lua_State *L) {
    state *S = state_of(L);
    const bool as_dot = lua_toboolean(L, 2);
    const char *name = as_dot ? "dot" : "explain";
    const neap_object_kind kind =
        object_at(L, 1).kind == NEAP_OBJECT_GRAPH ? NEAP_OBJECT_GRAPH : NEAP_OBJECT_PLAN;
    handle *h = handle_push(L, S);
    neap_tensor *text;
    RUN(L, name, describe(check_object(L, 1, kind, name), as_dot ? NEAP_PLAN_DOT : NEAP_PLAN_TEXT, &text))
    handle_adopt(S, h, text);
    lua_pushlstring(L, neap_layout_of(text)->data, neap_layout_of(text)->numel);
    handle_free(h);
    return 1;
}

static int is_freezing(lua_State *L) {
    lua_pushboolean(L, neap_mode_of(state_of(L)->context) == NEAP_FREEZING);
    return 1;
}

const luaL_Reg graph_functions[] = {{"new_graph", new_graph},     {"call_graph", call_graph},
                                    {"graph_stats", stats},       {"describe_plan", describe_plan},
                                    {"is_freezing", is_freezing}, {nullptr, nullptr}};
