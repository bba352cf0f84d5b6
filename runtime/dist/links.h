/* What a team holds, and its messages between two ranks. Ranks count from 0 in this folder. */
#ifndef NEAP_DIST_LINKS_H
#define NEAP_DIST_LINKS_H

#include <stdatomic.h>

#include "runtime/dist/team.h"

enum { BUCKET_BYTES = 1 << 21 };

/* All that a call needs once the ranks have agreed is here, so that none can then run out of memory. */
struct neap_team {
    neap_transport transport;
    neap_context *context;   /* for the kernels: it has no tape, recording or interrupt */
    char *bucket, *incoming; /* BUCKET_BYTES each */
    int64_t *bounds;         /* rank r's block of a buffer is bytes bounds[r]..bounds[r + 1] - 1 */
    atomic_bool is_exchanging;
    neap_status end; /* once it is a failure, every call returns it */
    short_text why_ended;
    bool has_failed_together; /* since team_share_failure last ran */
    uint64_t known_failure;   /* the error_count of the last one that every rank heard of */
};

typedef struct message {
    int peer; /* it wraps around, by less than a turn */
    void *data;
    int64_t bytes;
} message;

neap_status team_exchange(neap_team *team, message sent, message received);
/* Makes the last failure that of every later call. */
neap_status team_end(neap_team *team, neap_status status);

#endif
