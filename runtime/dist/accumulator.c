/* Gives each rank's accumulator the sums of them all, in double precision and with the same bits. */
#include "runtime/resources/accumulator.h"

#include "runtime/dist/gather.h"
#include "runtime/graph/recorder.h"
#include "runtime/resources/object.h"

/* What each rank tells the others first. The shape is 0 unless its sums are dense. */
typedef struct holding {
    int64_t num_updates, first_partition, shape[3];
} holding;

static holding holding_of(const neap_accumulator *locked) {
    holding own = {locked->num_updates, locked->dense.first_partition, {}};
    if (locked->dense.sums)
        memcpy(own.shape, locked->dense.sums->layout.shape, sizeof own.shape);
    return own;
}

static bool are_dense_alike(const holding *a, const holding *b) {
    return a->shape[0] > 0 && a->first_partition == b->first_partition &&
           memcmp(a->shape, b->shape, sizeof a->shape) == 0;
}

/* A rank has each key once, so each key's terms are added in the order of the ranks. */
static void merge_tables(builder *b, neap_team *team, neap_accumulator *locked) {
    shared_account funds = shared_account_of(b->context);
    sum_table merged = {.width = locked->sums.width}, all = merged;
    if (!accumulator_make_sparse(locked, &funds))
        builder_check(b, shared_account_status(&funds));
    const neap_tensor *entries =
        team_gather_records(b, team, locked->sums.entries, locked->sums.count, sums_entry_bytes(&merged));
    if (!entries)
        return;
    all.entries = entries->layout.data;
    all.count = entries->layout.shape[0];
    if (sums_reserve(&merged, &funds, all.count)) {
        sums_merge(&merged, &all);
        sums_shrink(&merged, &funds);
    }
    /* No rank changes until all have the memory. */
    if (builder_check(b, shared_account_status(&funds)) && builder_check(b, team_agree(team, "merged sums")))
        sums_exchange(&locked->sums, &merged);
    sums_clear(&merged);
}

static void merge(builder *b, neap_team *team, neap_accumulator *locked) {
    const object_description kind = object_describe(neap_object_of(NEAP_OBJECT_ACCUMULATOR, locked));
    builder_check(b, team_agree(team, "%s at stamp %" PRId64, kind.text, locked->stamp));
    const holding own = holding_of(locked);
    const neap_tensor *holdings = team_gather_records(b, team, &own, 1, sizeof own);
    if (!holdings)
        return;
    bool is_dense = true;
    int64_t num_updates = 0;
    for (int rank = 0; rank < team_size(team); rank++) {
        const holding *other = (const holding *)holdings->layout.data + rank;
        is_dense &= are_dense_alike(&own, other);
        num_updates += min_i64(other->num_updates, MOST_UPDATES - num_updates);
    }
    if (is_dense)
        builder_check(b, team_sum(team, locked->dense.sums));
    else
        merge_tables(b, team, locked);
    if (!b->status)
        locked->num_updates = num_updates;
}

neap_status neap_accumulator_all_reduce(neap_context *context, neap_team *team,
                                        neap_accumulator *accumulator) {
    builder b;
    builder_start(&b, context);
    if (builder_check(&b, settle_all(context)) && team_size(team) > 1) {
        pthread_mutex_lock(&accumulator->lock);
        merge(&b, team, accumulator);
        pthread_mutex_unlock(&accumulator->lock);
    }
    return error_in("all_reduce", team_share_failure(team, builder_finish(&b, nullptr, nullptr)));
}
