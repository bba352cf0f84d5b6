/* Collective calls, with threads as ranks. */
#include <lauxlib.h>
#include <lualib.h>
#include <string.h>

#include "kernels/kernel.h"
#include "runtime/core/heap.h"
#include "runtime/dist/links.h"
#include "spec/c/ranks.h"

static neap_tensor *cast_to(neap_context *context, neap_tensor *t, const char *dtype) {
    neap_tensor *result = must_call(context, "cast", ARGS(neap_arg(t), neap_string(dtype)));
    neap_release(t);
    return result;
}

/* Element i is factor * (i % 7), which every dtype holds. */
static neap_tensor *pattern(neap_context *context, int64_t count, int factor, const char *dtype) {
    neap_tensor *t = must_call(context, "zeros", ARGS(SHAPE(count)));
    float *data = neap_layout_of(t)->data;
    for (int64_t i = 0; i < count; i++)
        data[i] = (float)(factor * (i % 7));
    return cast_to(context, t, dtype);
}

/* It releases the tensor. */
static bool take_pattern(neap_context *context, neap_tensor *t, int factor) {
    const neap_layout *layout = neap_layout_of(t);
    neap_tensor *expected = pattern(context, layout->numel, factor, neap_dtype_name(layout->dtype));
    const size_t bytes = layout->numel * neap_dtype_size(layout->dtype);
    const bool same = memcmp(layout->data, neap_layout_of(expected)->data, bytes) == 0;
    neap_release(expected);
    neap_release(t);
    return same;
}

static neap_status sum(test_rank *self, neap_tensor *t) {
    return neap_all_reduce(self->context, self->team, &(neap_named_tensor){nullptr, t}, 1, NEAP_SUM);
}

static void check_still_works(test_rank *self) {
    neap_tensor *t = pattern(self->context, 9, 1, "int32");
    CHECK(sum(self, t) == NEAP_OK);
    CHECK(take_pattern(self->context, t, self->size));
}

static void sum_and_broadcast(test_rank *self) {
    static const int64_t counts[] = {0, 1, 2, 5, 1000};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        neap_tensor *t = pattern(self->context, counts[i], self->rank, "float64");
        CHECK(sum(self, t) == NEAP_OK);
        CHECK(take_pattern(self->context, t, self->size * (self->size + 1) / 2));
    }
    for (int root = 1; root <= self->size; root++) {
        neap_named_tensor named = {"t", pattern(self->context, 33, self->rank, "int8")};
        CHECK(neap_broadcast(self->context, self->team, &named, 1, root) == NEAP_OK);
        CHECK(take_pattern(self->context, named.tensor, root));
    }
    CHECK(neap_barrier(self->context, self->team) == NEAP_OK);
    CHECK(neap_team_rank(self->team) == self->rank && neap_team_size(self->team) == self->size);
}

TEST(teams_of_every_size_sum_and_broadcast) {
    for (int size = 1; size <= MOST_TEST_RANKS; size++)
        run_ranks(size, sum_and_broadcast, nullptr);
    sum_and_broadcast(&(test_rank){.context = context, .rank = 1, .size = 1});
}

static void sum_many(test_rank *self) {
    enum { COUNT = 200, SMALL = 7001, LARGE = BUCKET_BYTES / 2 + 5 };
    static const char *const dtypes[] = {"float32", "float16", "int64", "uint8"};
    neap_named_tensor tensors[COUNT];
    int64_t bytes = 0;
    for (int i = 0; i < COUNT; i++) {
        const int64_t count = i == 20 || i == 21 ? LARGE : SMALL;
        tensors[i] = (neap_named_tensor){nullptr, pattern(self->context, count, self->rank, dtypes[i % 4])};
        bytes += count * (int64_t[]){4, 4, 8, 1}[i % 4];
    }
    CHECK(neap_all_reduce(self->context, self->team, tensors, COUNT, NEAP_SUM) == NEAP_OK);
    for (int i = 0; i < COUNT; i++)
        CHECK(take_pattern(self->context, tensors[i].tensor, 6));
    /* Two of three blocks go out for the sum, and two for the others' copies. */
    CHECK(self->messages_sent < COUNT / 4 && llabs(self->bytes_sent - bytes * 4 / 3) < 1000);
}

TEST(many_tensors_travel_in_few_messages_and_large_ones_in_parts) {
    run_ranks(3, sum_many, nullptr);
}

static void average_noise(test_rank *self) {
    neap_tensor **results = self->user;
    neap_set_random_state(self->context, (neap_random_state){self->rank, 0});
    neap_named_tensor noise = {nullptr, must_call(self->context, "randn", ARGS(SHAPE(1001)))};
    CHECK(neap_all_reduce(self->context, self->team, &noise, 1, NEAP_MEAN) == NEAP_OK);
    results[self->rank - 1] = noise.tensor;
    CHECK(neap_barrier(self->context, self->team) == NEAP_OK);
    CHECK(memcmp(neap_layout_of(noise.tensor)->data, neap_layout_of(results[0])->data, 4004) == 0);
    CHECK(neap_barrier(self->context, self->team) == NEAP_OK);
    neap_release(noise.tensor);
}

TEST(every_rank_gets_the_same_bits) {
    run_ranks(7, average_noise, (neap_tensor *[7]){nullptr});
}

/* Rank r gives r - 1 units of rows, each filled with r. */
static void gather_rows(test_rank *self) {
    const int64_t unit = *(const int64_t *)self->user;
    const neap_value shape = SHAPE((self->rank - 1) * unit, 2);
    neap_tensor *own = must_call(self->context, "full", ARGS(shape, neap_real(self->rank))), *all = nullptr;
    if (CHECK(team_gather(self->context, self->team, own, &all) == NEAP_OK)) {
        const float *data = neap_layout_of(all)->data;
        bool is_in_order = neap_layout_of(all)->shape[0] == unit * self->size * (self->size - 1) / 2;
        for (int rank = 2; rank <= self->size && is_in_order; data += 2 * unit * (rank++ - 1))
            is_in_order = data[0] == (float)rank && data[2 * unit * (rank - 1) - 1] == (float)rank;
        CHECK(is_in_order);
    }
    neap_release(own);
    neap_release(all);
}

TEST(gathering_joins_rows_in_the_order_of_the_ranks) {
    for (int size = 1; size <= MOST_TEST_RANKS; size++)
        run_ranks(size, gather_rows, &(int64_t){3});
    run_ranks(2, gather_rows, &(int64_t){NEAP_MAX_MESSAGE / 8 + 1});
}

static void disagree(test_rank *self) {
    const bool is_odd_one = self->rank == 4;
    neap_tensor *t = pattern(self->context, is_odd_one ? 3 : 2, self->rank, "float32"), *all = nullptr;
    CHECK(sum(self, t) == NEAP_INVALID);
    CHECK(
        error_has("all_reduce: the ranks disagree: rank 1 has the tensor as float32 {2}, but rank 4 has the "
                  "tensor as float32 {3}"));
    CHECK(team_share_failure(self->team, team_sum(self->team, t)) == NEAP_INVALID && error_has("{3}"));
    CHECK(team_agree(self->team, "stamp %d", is_odd_one) && error_has("stamp 0, but rank 4 has stamp 1"));
    CHECK(is_odd_one ? neap_barrier(self->context, self->team)
                     : team_gather(self->context, self->team, t, &all));
    CHECK(error_has("rank 1 has rows of float32 {} to join, but rank 4 has a barrier") && !all);
    CHECK(take_pattern(self->context, t, self->rank));
    check_still_works(self);
}

TEST(ranks_that_disagree_all_fail_and_change_nothing) {
    run_ranks(5, disagree, nullptr);
}

static neap_status task(test_rank *self, neap_status own) {
    return team_share_failure(self->team,
                              own ? neap_fail(own, "bad luck") : team_agree(self->team, "a task"));
}

static void fail_alone(test_rank *self) {
    const bool fails = self->rank == 2;
    for (int repeat = 0; repeat < 2; repeat++) {
        CHECK(team_share_failure(self->team, task(self, fails ? NEAP_IO : NEAP_OK)) == NEAP_IO);
        CHECK(strcmp(neap_last_error(), fails ? "bad luck" : "rank 2 failed: bad luck") == 0);
    }
    CHECK(task(self, (neap_status[]){NEAP_NO_MEMORY, NEAP_OK, NEAP_DEVICE}[self->rank - 1]) == NEAP_DEVICE);
    CHECK(sum(self, nullptr) == NEAP_INVALID && error_has("is missing"));
    CHECK(neap_all_reduce(self->context, self->team, nullptr, fails ? -1 : 0, NEAP_SUM) &&
          error_has("is -1"));
    // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): that is the mistake to be refused
    CHECK(neap_all_reduce(self->context, self->team, nullptr, 0, fails ? 9 : 0) && error_has("9 is not a"));
    CHECK(neap_broadcast(self->context, self->team, nullptr, 0, fails ? 4 : 1) &&
          error_has("4 is outside 1..3"));
    check_still_works(self);
}

TEST(a_failure_of_one_rank_is_that_of_all_and_is_passed_on_once) {
    run_ranks(3, fail_alone, nullptr);
}

static void leave_early(test_rank *self) {
    for (int repeat = 0; repeat < 2 && self->rank != 2; repeat++)
        CHECK(neap_barrier(self->context, self->team) == NEAP_IO && error_has("barrier: rank 2 has ended"));
}

static void lose_the_network(test_rank *self) {
    self->is_cut_off = true;
    CHECK(neap_barrier(self->context, self->team) == NEAP_IO && error_has("failed: the cable is out"));
    self->is_cut_off = false;
    CHECK(neap_barrier(self->context, self->team) == NEAP_IO && self->messages_sent == 0);
}

TEST(a_team_ends_when_a_rank_leaves_or_its_transport_fails) {
    run_ranks(3, leave_early, nullptr);
    run_ranks(2, lose_the_network, nullptr);
}

static neap_status sum_overlapping(test_rank *self, neap_tensor *t, neap_tensor *part) {
    return neap_all_reduce(self->context, self->team, (neap_named_tensor[]){{"t", t}, {"part", part}}, 2,
                           NEAP_SUM);
}

/* Barriers allocate nothing, so the countdown runs out on whichever rank gets there. */
static void fail_each_allocation(test_rank *self) {
    int failures = 0;
    for (bool has_failed = true; has_failed; failures += has_failed) {
        neap_tensor *t = pattern(self->context, 100, 1, "float32"), *all = nullptr;
        neap_tensor *part =
            must_call(self->context, "slice", ARGS(neap_arg(t), neap_integer(1), neap_integer(2)));
        CHECK(neap_barrier(self->context, self->team) == NEAP_OK);
        if (self->rank == 1)
            heap_failure_countdown = failures + 1;
        CHECK(neap_barrier(self->context, self->team) == NEAP_OK);
        neap_status status = team_gather(self->context, self->team, t, &all);
        status = status ? status : sum_overlapping(self, t, part);
        heap_failure_countdown = 0;
        has_failed = status != NEAP_OK;
        CHECK(!has_failed || (status == NEAP_NO_MEMORY && error_has("out of memory")));
        CHECK(neap_barrier(self->context, self->team) == NEAP_OK);
        CHECK(take_pattern(self->context, t, has_failed ? 1 : self->size));
        neap_release(part);
        neap_release(all);
    }
    CHECK(failures >= 3 * self->size);
}

TEST(each_allocation_of_a_collective_call_can_fail) {
    run_ranks(2, fail_each_allocation, nullptr);
}

static void sum_in_lua(test_rank *self) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    neap_lua_set_team(L, self->team);
    neap_tensor *t = pattern(self->context, 5, self->rank, "float32");
    CHECK(luaL_loadstring(L, "local dist = require 'neap.dist' dist.all_reduce(...) return dist.rank()") ==
          0);
    neap_lua_push(L, t);
    CHECK(lua_pcall(L, 1, 1, 0) == 0 && lua_tointeger(L, -1) == self->rank);
    lua_close(L);
    CHECK(take_pattern(self->context, t, 3));
}

TEST(a_host_gives_its_own_team_to_a_lua_state) {
    run_ranks(2, sum_in_lua, nullptr);
}

static const char *refuse([[maybe_unused]] void *user, [[maybe_unused]] int to,
                          [[maybe_unused]] const void *sent, [[maybe_unused]] size_t sent_bytes,
                          [[maybe_unused]] int from, [[maybe_unused]] void *received,
                          [[maybe_unused]] size_t received_bytes) {
    return "nobody is there";
}

TEST(making_a_team_checks_its_transport_and_can_run_out_of_memory) {
    neap_team *team = nullptr;
    CHECK(neap_team_new(&(neap_transport){.rank = 1, .size = 2}, &team) && error_has("no 'exchange'"));
    CHECK(neap_team_new(&(neap_transport){0, 2, .exchange = refuse}, &team) &&
          error_has("0 is outside 1..2"));
    CHECK(neap_team_new(&(neap_transport){1, 262145, .exchange = refuse}, &team) &&
          error_has("more than the 262144"));
    long turn = 0;
    while (!team) {
        heap_failure_countdown = ++turn;
        const neap_status status = neap_team_new(&(neap_transport){1, 2, 1 << 20, refuse, nullptr}, &team);
        CHECK(status == (team ? NEAP_OK : NEAP_NO_MEMORY));
    }
    heap_failure_countdown = 0;
    CHECK(turn > 4 && neap_team_threads(team) == 1 && neap_team_threads(nullptr) == neap_threads(context));
    neap_team_free(team);
    CHECK(neap_team_world(&team) == NEAP_OK && team == nullptr);
}
