/* Moves a cargo in few messages of bounded size. */
#ifndef NEAP_DIST_BUCKETS_H
#define NEAP_DIST_BUCKETS_H

#include "runtime/dist/cargo.h"

/* Once the ranks have agreed. It reorders the pieces. If a GPU fails, its rank still sends all that the
 * others wait for, and then returns the failure. */
neap_status cargo_deliver(neap_team *team, cargo *load);

#endif
