/* Collective calls, for the rest of the runtime. A NULL team is one process alone.
 *
 * Each starts with an exchange of one size, so ranks that are in different calls all fail, and none waits. */
#ifndef NEAP_DIST_TEAM_H
#define NEAP_DIST_TEAM_H

#include "runtime/core/error.h"

/* From 0. */
int team_rank(const neap_team *team);
int team_size(const neap_team *team);

/* Fails on every rank unless all give the same text, which is a phrase such as "an accumulator at stamp 3".
 */
neap_status team_agree(neap_team *team, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Passes on the status of a whole task. If that is a failure of this rank's own, the next collective call of
 * the others fails with its message. A failure that a collective call returned is known to all already. */
neap_status team_share_failure(neap_team *team, neap_status status);

/* In place, on a contiguous CPU tensor of the same dtype and shape on every rank. */
neap_status team_sum(neap_team *team, neap_tensor *terms);
/* Joins the ranks' contiguous CPU tensors along the first dimension, whose size may differ or be 0. A NULL
 * team gives another reference to `own`. */
neap_status team_gather(neap_context *context, neap_team *team, neap_tensor *own, neap_tensor **all);

#endif
