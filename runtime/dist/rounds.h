/* Who sends what to whom. Each of these takes ceil(log2(size)) rounds, for a team of any size. */
#ifndef NEAP_DIST_ROUNDS_H
#define NEAP_DIST_ROUNDS_H

#include "runtime/dist/links.h"

neap_status broadcast_bytes(neap_team *team, void *data, int64_t bytes, int root);

/* The rest work on the blocks that team->bounds describes. A rank sends size - 1 blocks in all. */

/* Equal blocks of whole items. */
void split_evenly(neap_team *team, int64_t count, int64_t item_bytes);
/* Gives every rank each rank's own block. */
neap_status gather_blocks(neap_team *team, void *data);
/* Leaves the sum over all ranks in each one's own block, and spoils the others. At most BUCKET_BYTES. */
neap_status sum_blocks(neap_team *team, void *data, neap_dtype dtype);

#endif
