/* Graphs and frozen plans through the C API. */

#include "runtime/core/heap.h"
#include "spec/c/check.h"

enum { WIDTH = 96 };

static neap_tensor *replaced(neap_tensor *old, neap_tensor *made) {
    neap_release(old);
    return made;
}

/* One step of descent on `w`, with kernels that want working memory. Returns the loss. */
static neap_tensor *descend(neap_context *context, neap_tensor *w, neap_tensor *x) {
    neap_tape *tape;
    neap_tensor *grad;
    CHECK(neap_tape_begin(context, &w, 1, &tape) == NEAP_OK);
    neap_tensor *y = must_call(context, "linear", ARGS(neap_arg(x), neap_arg(w)));
    y = replaced(y, must_call(context, "tanh", ARGS(neap_arg(y))));
    y = replaced(y, must_call(context, "var", ARGS(neap_arg(y))));
    CHECK(neap_tape_gradients(tape, y, &grad) == NEAP_OK);
    neap_tape_free(tape);
    must_call(context, "sub_", ARGS(neap_arg(w), neap_arg(grad)));
    neap_release(grad);
    return y;
}

static neap_tensor *seeded_matrix(neap_context *context, uint64_t seed) {
    neap_set_random_state(context, (neap_random_state){seed, 0});
    return must_call(context, "randn", ARGS(SHAPE(WIDTH, WIDTH)));
}

/* The countdown ticks at every allocation of the runtime's, whether the C library or the cache serves it. */
TEST(a_frozen_run_allocates_nothing_once_warm) {
    neap_tensor *w = seeded_matrix(context, 1), *x = seeded_matrix(context, 2), *stand_in;
    neap_tensor *strided =
        must_call(context, "transpose", ARGS(neap_arg(x), neap_integer(1), neap_integer(2)));
    neap_tensor *loss = must_call(context, "zeros", ARGS(neap_integers(nullptr, 0)));
    neap_plan *plan;
    CHECK(neap_freeze_begin(context, &x, 1, &stand_in, &plan) == NEAP_OK);
    stand_in = replaced(stand_in, descend(context, w, stand_in));
    CHECK(neap_freeze_end(plan, &stand_in, 1) == NEAP_OK);
    for (int run = 0; run < 20; run++) {
        heap_failure_countdown = 1000;
        CHECK(neap_plan_run(plan, &strided, 1, &loss, 1) == NEAP_OK);
        CHECK((heap_failure_countdown == 1000) == (run >= 2));
    }
    heap_failure_countdown = 0;
    neap_plan_release(plan);
    CHECK(take_real(loss) > 0);
    neap_release(stand_in);
    neap_release(strided);
    neap_release(w);
    neap_release(x);
}

/* The sum of the weights after a step whose run, or else the making of its plan, lost its `nth` allocation.
 */
static double compiled_step(neap_context *context, long nth, bool *failed) {
    neap_tensor *w = seeded_matrix(context, 1), *x = seeded_matrix(context, 2);
    neap_graph *graph;
    CHECK(neap_graph_new(context, &graph) == NEAP_OK && neap_graph_begin(graph) == NEAP_OK);
    neap_tensor *loss = descend(context, w, x);
    CHECK(neap_is_pending(loss));
    heap_failure_countdown = nth;
    const neap_status status = neap_graph_end(graph);
    heap_failure_countdown = 0;
    if ((*failed = status != NEAP_OK))
        CHECK(status == NEAP_NO_MEMORY && neap_graph_end(graph) == NEAP_OK);
    neap_graph_release(graph);
    const double sum = take_real(loss) + take_real(must_call(context, "sum", ARGS(neap_arg(w))));
    neap_release(w);
    neap_release(x);
    return sum;
}

TEST(a_graph_that_runs_out_of_memory_goes_on_from_where_it_stopped) {
    bool failed;
    const double expected = compiled_step(context, 0, &failed);
    long nth = 0;
    do
        CHECK(compiled_step(context, ++nth, &failed) == expected && neap_live_bytes(context) == 0);
    while (failed);
    CHECK(nth > 6);
}

TEST(a_pending_tensor_gets_its_data_when_it_is_settled_or_never) {
    neap_graph *graph;
    CHECK(neap_graph_new(context, &graph) == NEAP_OK && neap_graph_begin(graph) == NEAP_OK);
    CHECK(neap_graph_begin(graph) == NEAP_INVALID && neap_mode_of(context) == NEAP_COMPILING);
    neap_tensor *early = must_call(context, "full", ARGS(SHAPE(100), neap_real(7)));
    CHECK(neap_settle(early) == NEAP_OK && ((const float *)neap_layout_of(early)->data)[99] == 7);
    neap_tensor *late = must_call(context, "neg", ARGS(neap_arg(early)));
    neap_graph_release(graph);
    CHECK(neap_mode_of(context) == NEAP_EAGER && neap_settle(late) == NEAP_INVALID &&
          error_has("has no value"));
    neap_release(early);
    neap_release(late);
}
