/* The public C interface, as a host uses it. */
#include <string.h>

#include "spec/c/check.h"

static neap_tensor *one_two_three(neap_context *context) {
    neap_tensor *t = nullptr;
    CHECK(neap_from_data(context, NEAP_FLOAT32, 1, (int64_t[]){3}, (float[]){1, 2, 3}, &t) == NEAP_OK);
    return t;
}

TEST(ops_run_by_name_with_defaults_and_options) {
    neap_tensor *t = one_two_three(context), *sorted[2];
    neap_tensor *picked =
        must_call(context, "index_select", ARGS(neap_arg(t), neap_integer(1), SHAPE(3, 3, 1)));
    CHECK(neap_call(context, "sort", ARGS(neap_arg(picked)), sorted) == NEAP_OK);
    CHECK(memcmp(neap_layout_of(sorted[1])->data, (int64_t[]){3, 1, 2}, 3 * sizeof(int64_t)) == 0);
    CHECK(neap_call(context, "mul_", ARGS(neap_arg(picked), neap_real(0.5)), nullptr) == NEAP_OK);
    CHECK(take_real(must_call(context, "sum", ARGS(neap_arg(picked), neap_none()))) == 3.5);
    neap_tensor *bytes = must_call(context, "ones", ARGS(SHAPE(2, 5), neap_string("uint8")));
    CHECK(neap_layout_of(bytes)->dtype == NEAP_UINT8 && neap_layout_of(bytes)->strides[0] == 5);
    neap_tensor *all[] = {t, picked, sorted[0], sorted[1], bytes};
    for (int i = 0; i < 5; i++)
        neap_release(all[i]);
}

TEST(bad_calls_return_a_status_and_a_message) {
    neap_tensor *t = one_two_three(context), *out = nullptr;
    CHECK(neap_call(context, "sum", ARGS(neap_arg(t), neap_integer(0)), &out) == NEAP_INVALID);
    CHECK(error_has("sum: dimension 0 is outside 1..1 for shape {3}"));
    CHECK(neap_call(context, "nonsense", nullptr, 0, &out) == NEAP_INVALID && error_has("'nonsense'"));
    CHECK(neap_call(context, "exp", ARGS(neap_arg(nullptr)), &out) == NEAP_INVALID &&
          error_has("null pointer"));
    CHECK(neap_call(context, "exp", ARGS(neap_arg(t), neap_arg(t)), &out) == NEAP_INVALID &&
          error_has("at most 1"));
    CHECK(neap_empty(context, NEAP_DTYPE_COUNT, NEAP_CPU, 0, nullptr, &out) == NEAP_INVALID);
    CHECK(neap_empty(context, NEAP_INT8, NEAP_CPU, 9, nullptr, &out) == NEAP_INVALID);
    CHECK(neap_read(t, 2, 2, (neap_value[2]){}) == NEAP_INVALID);
    CHECK(neap_write(context, t, 0, 2, (neap_value[]){neap_real(9), neap_string("x")}) == NEAP_INVALID);
    CHECK(out == nullptr && *(float *)neap_layout_of(t)->data == 1);
    neap_release(t);
}

TEST(null_may_be_retained_and_released) {
    neap_tensor *none = neap_retain(nullptr);
    CHECK(none == nullptr);
    neap_release(none);
}

TEST(a_tensor_outlives_its_context) {
    neap_context *other = nullptr;
    CHECK(neap_context_new(&other) == NEAP_OK);
    neap_tensor *t = must_call(other, "ones", ARGS(SHAPE(1000)));
    neap_context_free(other);
    CHECK(take_real(must_call(context, "sum", ARGS(neap_arg(t)))) == 1000);
    neap_release(t);
}

static neap_status triple(void *user, neap_tensor *grad, neap_tensor *output, neap_tensor *const *inputs,
                          int count, neap_tensor **grads) {
    CHECK(count == 1 && inputs[0] && output);
    return neap_call(user, "mul", ARGS(neap_arg(grad), neap_real(3)), grads);
}

static int releases;

static void count_release(void *user) {
    releases += user != nullptr;
}

TEST(a_tape_uses_a_rule_of_the_host_and_releases_it_once) {
    neap_tensor *x = one_two_three(context), *y = nullptr, *grad = nullptr;
    neap_tape *tape = nullptr;
    CHECK(neap_tape_begin(context, &x, 1, &tape) == NEAP_OK);
    neap_tensor *value = must_call(context, "detach", ARGS(neap_arg(x)));
    CHECK(neap_attach_rule(context, value, &x, 1, (neap_custom_rule){triple, count_release, context}, &y) ==
          NEAP_OK);
    neap_tensor *loss = must_call(context, "matmul", ARGS(neap_arg(y), neap_arg(value)));
    CHECK(releases == 0 && neap_tape_gradients(tape, loss, &grad) == NEAP_OK);
    CHECK(take_real(must_call(context, "sum", ARGS(neap_arg(grad)))) == 18);
    CHECK(neap_tape_gradients(tape, loss, &grad) == NEAP_INVALID);
    neap_tape_free(tape);
    CHECK(releases == 1);
    neap_tensor *all[] = {x, y, value, loss, grad};
    for (int i = 0; i < 5; i++)
        neap_release(all[i]);
}
