/* Blocks lie on a circle. A rank that has parts of the `span` blocks from its own on passes the far half to
 * the rank where that half begins, until only its own is left. Gathering is the same in reverse. Each element
 * is thus summed by one rank alone, and all get its bits. */
#include "runtime/dist/rounds.h"

#include "runtime/dist/runs.h"

neap_status broadcast_bytes(neap_team *team, void *data, int64_t bytes, int root) {
    const int rank = team_rank(team), size = team_size(team), place = (rank - root + size) % size;
    for (int reached = 1; reached < size; reached *= 2) {
        const bool sends = place < reached && place + reached < size;
        const bool receives = place >= reached && place < 2 * reached;
        TRY(team_exchange(team, (message){rank + reached, data, sends ? bytes : 0},
                          (message){rank - reached, data, receives ? bytes : 0}));
    }
    return NEAP_OK;
}

void split_evenly(neap_team *team, int64_t count, int64_t item_bytes) {
    for (int r = 0; r <= team_size(team); r++)
        team->bounds[r] = count * r / team_size(team) * item_bytes;
}

/* Blocks that pass the last rank's are two messages: lap 0 up to the end, and lap 1 from the start. */
static message blocks(const neap_team *team, int peer, char *data, int first, int count, int lap) {
    const int size = team_size(team), start = first % size - lap * size;
    const int64_t from = team->bounds[max_i64(start, 0)];
    return (message){peer, data + from, team->bounds[min_i64(max_i64(start + count, 0), size)] - from};
}

static neap_status gather_span(neap_team *team, char *data, int span) {
    if (span == 1)
        return NEAP_OK;
    const int rank = team_rank(team), far = span / 2, near = span - far;
    TRY(gather_span(team, data, near));
    for (int lap = 0; lap < 2; lap++)
        TRY(team_exchange(team, blocks(team, rank - near, data, rank, far, lap),
                          blocks(team, rank + near, data, rank + near, far, lap)));
    return NEAP_OK;
}

neap_status gather_blocks(neap_team *team, void *data) {
    return gather_span(team, data, team_size(team));
}

neap_status sum_blocks(neap_team *team, void *data, neap_dtype dtype) {
    const int rank = team_rank(team);
    for (int span = team_size(team); span > 1; span -= span / 2) {
        const int far = span / 2, near = span - far;
        for (int lap = 0; lap < 2; lap++) {
            const message kept = blocks(team, rank - near, data, rank, far, lap);
            TRY(team_exchange(team, blocks(team, rank + near, data, rank + near, far, lap),
                              (message){kept.peer, team->incoming, kept.bytes}));
            TRY(run_add(team, (run){kept.data, dtype, kept.bytes / dtype_size(dtype)}, team->incoming));
        }
    }
    return NEAP_OK;
}
