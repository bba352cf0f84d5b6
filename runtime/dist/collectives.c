/* The collective calls: each rank prepares alone, then all agree, and only then is anything written. */
#include <stdio.h>

#include "runtime/dist/buckets.h"
#include "runtime/dist/rounds.h"
#include "runtime/graph/recorder.h"

static neap_status finish(neap_team *team, const char *name, neap_status status) {
    return error_in(name, team_share_failure(team, status));
}

neap_status neap_barrier(neap_context *context, neap_team *team) {
    return finish(team, "barrier", agree_on_text(team, settle_all(context), "a barrier"));
}

static neap_status ship(neap_context *context, neap_team *team, cargo *load, neap_status status) {
    if (team && !status)
        status = cargo_pack(context, team, load);
    proposal own = team && !status ? cargo_proposal(load) : (proposal){.status = status};
    status = agree_on(team, &own);
    /* Also where nothing changes, so that a script which runs on one rank runs on many. */
    for (int i = 0; i < load->count && !status; i++)
        tensor_mark_written(load->tensors[i].tensor);
    if (team && !status) {
        status = cargo_deliver(team, load);
        if (own.may_fail_later)
            status = agree_on_text(team, status, "");
    }
    cargo_release(load);
    return status;
}

neap_status neap_broadcast(neap_context *context, neap_team *team, const neap_named_tensor *tensors,
                           int count, int64_t root) {
    if (root < 1 || root > team_size(team))
        return finish(team, "broadcast", invalid("root %" PRId64 " is outside 1..%d", root, team_size(team)));
    cargo load = {ERRAND_BROADCAST, (int)root - 1, tensors, count, nullptr};
    return finish(team, "broadcast", ship(context, team, &load, cargo_check(context, &load)));
}

neap_status neap_all_reduce(neap_context *context, neap_team *team, const neap_named_tensor *tensors,
                            int count, neap_reduction reduction) {
    if (reduction != NEAP_SUM && reduction != NEAP_MEAN)
        return finish(team, "all_reduce", invalid("%d is not a reduction", (int)reduction));
    cargo load = {reduction == NEAP_SUM ? ERRAND_SUM : ERRAND_MEAN, 0, tensors, count, nullptr};
    return finish(team, "all_reduce", ship(context, team, &load, cargo_check(context, &load)));
}

neap_status team_sum(neap_team *team, neap_tensor *terms) {
    if (!team)
        return NEAP_OK;
    cargo load = {ERRAND_SUM, 0, &(neap_named_tensor){nullptr, terms}, 1, nullptr};
    return ship(team->context, team, &load, neap_settle(terms));
}

/* Sets team->bounds for the rows of all ranks, and gives the layout of the whole. */
static neap_status count_rows(neap_team *team, neap_layout *layout) {
    const int64_t row_bytes = layout_span(layout, 1, layout->rank) * dtype_size(layout->dtype);
    int64_t *rows = (int64_t *)team->incoming;
    rows[team_rank(team)] = layout->shape[0];
    split_evenly(team, team_size(team), sizeof *rows);
    TRY(gather_blocks(team, rows));
    layout->shape[0] = 0;
    for (int r = 0; r < team_size(team); r++) {
        layout->shape[0] += rows[r];
        team->bounds[r + 1] = layout->shape[0] * row_bytes;
    }
    return NEAP_OK;
}

neap_status team_gather(neap_context *context, neap_team *team, neap_tensor *own, neap_tensor **all) {
    if (!team) {
        *all = neap_retain(own);
        return NEAP_OK;
    }
    neap_layout whole = own->layout;
    phrase rows;
    (void)snprintf(rows.text, sizeof rows.text, "rows of %s %s to join", neap_dtype_name(whole.dtype),
                   sizes_text(whole.shape + 1, whole.rank - 1).text);
    TRY(agree_on_text(team, settle_for_reading(own), rows.text));
    TRY(count_rows(team, &whole));
    neap_tensor *joined = nullptr;
    neap_status status = agree_on_text(team, tensor_new(context, &whole, &joined), rows.text);
    if (joined && !status) {
        if (own->layout.numel > 0)
            memcpy((char *)joined->layout.data + team->bounds[team_rank(team)], own->layout.data,
                   layout_bytes(&own->layout));
        status = gather_blocks(team, joined->layout.data);
    }
    if (status)
        neap_release(joined);
    else
        *all = joined;
    return status;
}
