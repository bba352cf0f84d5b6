/* Boosters through the C API: alone, short of memory, and with threads as ranks. */
#include <stdlib.h>
#include <string.h>

#include "runtime/core/heap.h"
#include "spec/c/ranks.h"

enum { ROWS = 90, COLUMNS = 3, CLASSES = 3, ROUNDS = 2 };

typedef struct lesson {
    float x[ROWS][COLUMNS], y[ROWS], expected[ROWS * CLASSES];
    double loss;
    long failing_allocation;
    atomic_int failures;
} lesson;

static void make_lesson(lesson *own) {
    *own = (lesson){};
    for (int i = 0; i < ROWS; i++) {
        for (int c = 0; c < COLUMNS; c++)
            own->x[i][c] = (float)((i * (7 + 4 * c)) % (23 + c));
        own->y[i] = (float)(1 + (own->x[i][0] > 11) + (own->x[i][2] > 17));
    }
}

static neap_boost_data rows_of(neap_context *context, const lesson *own, int first, int end) {
    neap_boost_data data = {};
    const int64_t shape[] = {end - first, COLUMNS};
    CHECK(neap_from_data(context, NEAP_FLOAT32, 2, shape, own->x + first, &data.x) == NEAP_OK);
    CHECK(neap_from_data(context, NEAP_FLOAT32, 1, shape, own->y + first, &data.y) == NEAP_OK);
    return data;
}

/* A failure must have changed nothing, so the same call is made again. */
static bool failed(lesson *own, neap_status status) {
    if (status &&
        !CHECK(status == NEAP_NO_MEMORY && error_has("out of memory") && ++own->failures <= MOST_TEST_RANKS))
        abort();
    return status != NEAP_OK;
}

/* Trains on this rank's share, which is empty for the second of several. Gives the scores of all rows. */
static double train(neap_context *context, neap_team *team, lesson *own, float *scores) {
    const int rank = neap_team_rank(team), size = neap_team_size(team);
    const int first = rank == 1 ? 0 : ROWS * (rank == 2 ? 1 : rank - 2) / (size - 1);
    const neap_boost_data all = rows_of(context, own, 0, ROWS),
                          share = rows_of(context, own, rank == 2 ? 0 : first,
                                          rank == 2   ? 0
                                          : size == 1 ? ROWS
                                                      : first + ROWS / (size - 1));
    neap_boost_options options = neap_boost_defaults();
    options.objective = NEAP_MULTICLASS;
    options.max_depth = 2;
    options.subsample = 0.8;
    options.seed = rank;
    options.team = team;
    options.names = (const char *const[]){"a", "b", "c"};
    CHECK(neap_barrier(context, team) == NEAP_OK);
    if (rank == 1)
        heap_failure_countdown = own->failing_allocation;
    neap_booster *booster;
    neap_forest *forest;
    neap_tensor *predicted;
    double loss;
    while (failed(own, neap_booster_new(context, &options, &share, &share, &booster))) {
    }
    for (int round = 0; round < ROUNDS; round++)
        while (failed(own, neap_booster_round(booster, nullptr, nullptr))) {
        }
    while (failed(own, neap_booster_loss(booster, NEAP_VALIDATION_SET, nullptr, &loss))) {
    }
    while (failed(own, neap_booster_forest(booster, ROUNDS, &forest))) {
    }
    while (failed(own, neap_forest_predict(context, forest, all.x, true, &predicted))) {
    }
    memcpy(scores, neap_layout_of(predicted)->data, sizeof own->expected);
    neap_tensor *made[] = {predicted, all.x, all.y, share.x, share.y};
    for (int i = 0; i < 5; i++)
        neap_release(made[i]);
    neap_forest_release(forest);
    neap_booster_release(booster);
    return loss;
}

static void repeat_lesson(test_rank *self) {
    lesson *own = self->user;
    float scores[ROWS * CLASSES];
    CHECK(__builtin_fabs(train(self->context, self->team, own, scores) - own->loss) < 1e-12);
    for (int i = 0; i < ROWS * CLASSES; i++)
        CHECK(scores[i] == own->expected[i]);
}

static void fail_allocations(neap_context *context, int ranks, int step) {
    static lesson own;
    make_lesson(&own);
    own.loss = train(context, nullptr, &own, own.expected);
    CHECK(own.loss < 0.7);
    for (own.failures = 1; own.failures > 0; heap_failure_countdown = 0) {
        own.failures = 0;
        own.failing_allocation += step;
        if (ranks > 1)
            run_ranks(ranks, repeat_lesson, &own);
        else
            repeat_lesson(&(test_rank){.context = context, .user = &own});
        CHECK(neap_live_bytes(context) == 0);
    }
    CHECK(own.failing_allocation > 100);
}

TEST(a_failed_allocation_changes_and_leaks_nothing_in_a_booster) {
    fail_allocations(context, 1, 1);
}

TEST(ranks_grow_the_forest_of_one_process_and_run_out_of_memory_together) {
    fail_allocations(context, 3, 37);
}

TEST(a_booster_takes_derivatives_only_for_an_own_loss) {
    static lesson own;
    make_lesson(&own);
    const neap_boost_data data = rows_of(context, &own, 0, ROWS);
    neap_boost_options options = neap_boost_defaults();
    neap_booster *built_in = nullptr, *custom = nullptr;
    neap_forest *forest;
    double loss;
    CHECK(neap_booster_new(context, &options, &data, nullptr, &built_in) == NEAP_OK);
    options.objective = NEAP_OWN_LOSS;
    CHECK(neap_booster_new(context, &options, &data, nullptr, &custom) == NEAP_OK);
    CHECK(neap_booster_round(built_in, data.y, data.y) == NEAP_INVALID && error_has("a loss of your own"));
    CHECK(neap_booster_round(custom, data.y, nullptr) == NEAP_INVALID && error_has("the hessians go with"));
    CHECK(neap_booster_round(custom, data.x, data.y) == NEAP_INVALID && error_has("must have shape {90}"));
    CHECK(neap_booster_round(custom, data.y, data.y) == NEAP_OK);
    CHECK(neap_booster_loss(custom, NEAP_VALIDATION_SET, data.y, &loss) == NEAP_INVALID);
    CHECK(neap_booster_forest(custom, 2, &forest) == NEAP_INVALID && error_has("outside 0..1"));
    neap_booster_release(built_in);
    neap_booster_release(custom);
    neap_release(data.x);
    neap_release(data.y);
}
