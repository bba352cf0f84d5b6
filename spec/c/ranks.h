/* Threads as the ranks of a team, over a transport of the tests' own. */
#ifndef NEAP_SPEC_RANKS_H
#define NEAP_SPEC_RANKS_H

#include "spec/c/check.h"

enum { MOST_TEST_RANKS = 8 };

typedef struct test_rank {
    neap_context *context;
    neap_team *team;
    int rank, size; /* the rank is from 1 */
    void *user;
    int64_t messages_sent, bytes_sent;
    bool is_cut_off; /* set it, and the transport fails */
    struct network *network;
} test_rank;

/* Runs `work` on each of `size` threads, and then frees their teams. Each fails if it leaves a tensor alive.
 */
void run_ranks(int size, void (*work)(test_rank *self), void *user);

#endif
