/* team_gather, for code that is written with a builder. After a failure these send nothing, and give NULL. */
#ifndef NEAP_DIST_GATHER_H
#define NEAP_DIST_GATHER_H

#include "runtime/dist/team.h"
#include "runtime/ops/builder.h"

/* On the CPU, wherever `own` is. */
static inline neap_tensor *team_gathered(builder *b, neap_team *team, neap_tensor *own) {
    neap_tensor *all;
    own = on_host(b, own);
    return own && builder_check(b, team_gather(b->context, team, own, &all)) ? builder_own(b, all) : nullptr;
}

/* Each row of the result is one rank's structure of `size` bytes. */
static inline neap_tensor *team_gather_records(builder *b, neap_team *team, const void *records,
                                               int64_t count, int64_t size) {
    return team_gathered(b, team, matrix_of(b, NEAP_UINT8, count, size, records));
}

#endif
