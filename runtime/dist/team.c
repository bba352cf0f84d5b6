/* A team's life, and the one place that calls its transport. */
#include <stdio.h>

#include "kernels/layout.h"
#include "runtime/core/cores.h"
#include "runtime/core/heap.h"
#include "runtime/dist/agreement.h"

/* A count for each fits in a bucket. */
enum { MOST_RANKS = BUCKET_BYTES / sizeof(int64_t) };

static void release(neap_team *team) {
    neap_context_free(team->context);
    free(team->bucket);
    free(team->incoming);
    free(team->bounds);
    free(team);
}

static neap_status make_team(const neap_transport *transport, neap_team **out) {
    if (!transport->exchange)
        return invalid("the transport has no 'exchange'");
    if (transport->size > MOST_RANKS)
        return invalid("%d ranks are more than the %d that a team can have", transport->size, MOST_RANKS);
    if (transport->rank < 1 || transport->rank > transport->size)
        return invalid("rank %d is outside 1..%d", transport->rank, transport->size);
    neap_team *team = heap_alloc(1, sizeof *team);
    if (!team)
        return NEAP_NO_MEMORY;
    team->transport = *transport;
    neap_status status = neap_context_new(&team->context);
    if (!status &&
        !((team->bucket = heap_alloc(1, BUCKET_BYTES)) && (team->incoming = heap_alloc(1, BUCKET_BYTES)) &&
          (team->bounds = heap_alloc((size_t)transport->size + 1, sizeof *team->bounds))))
        status = NEAP_NO_MEMORY;
    if (!status)
        status = neap_set_threads(team->context, 1);
    if (status)
        release(team);
    else
        *out = team;
    return status;
}

neap_status neap_team_new(const neap_transport *transport, neap_team **out) {
    return error_in("team_new", make_team(transport, out));
}

void neap_team_free(neap_team *team) {
    if (!team)
        return;
    team_leave(team);
    release(team);
}

int team_rank(const neap_team *team) {
    return neap_team_rank(team) - 1;
}

int team_size(const neap_team *team) {
    return team ? team->transport.size : 1;
}

int neap_team_rank(const neap_team *team) {
    return team ? team->transport.rank : 1;
}

int neap_team_size(const neap_team *team) {
    return team_size(team);
}

int neap_team_threads(const neap_team *team) {
    const int64_t share = usable_cores() / max_i64(team ? team->transport.sharers : 1, 1);
    return (int)min_i64(max_i64(share, 1), NEAP_MAX_THREADS);
}

neap_status neap_team_agree(neap_team *team, const char *text) {
    return error_in("team_agree", team_agree(team, "%s", text));
}

neap_status team_end(neap_team *team, neap_status status) {
    (void)snprintf(team->why_ended.text, sizeof team->why_ended.text, "%s", neap_last_error_detail());
    return team->end = status;
}

/* Its place from 1, for the transport. */
static int peer_of(const neap_team *team, const message *m) {
    return (int)(((int64_t)m->peer + team_size(team)) % team_size(team)) + 1;
}

static size_t part_bytes(const message *m, int64_t done) {
    return min_i64(max_i64(m->bytes - done, 0), NEAP_MAX_MESSAGE);
}

static char *part_data(const message *m, int64_t done) {
    return done < m->bytes ? (char *)m->data + done : nullptr;
}

neap_status team_exchange(neap_team *team, message sent, message received) {
    if (team->end)
        return neap_fail(team->end, "%s", team->why_ended.text);
    const char *failure = nullptr;
    atomic_store_explicit(&team->is_exchanging, true, memory_order_relaxed);
    for (int64_t done = 0; !failure && done < max_i64(sent.bytes, received.bytes); done += NEAP_MAX_MESSAGE)
        failure = team->transport.exchange(team->transport.user, peer_of(team, &sent), part_data(&sent, done),
                                           part_bytes(&sent, done), peer_of(team, &received),
                                           part_data(&received, done), part_bytes(&received, done));
    atomic_store_explicit(&team->is_exchanging, false, memory_order_relaxed);
    return failure ? team_end(team, neap_fail(NEAP_IO, "the transport failed: %s", failure)) : NEAP_OK;
}
