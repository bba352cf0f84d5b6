/* The exchange that opens every collective call: all go on, or all fail with one status. */
#ifndef NEAP_DIST_AGREEMENT_H
#define NEAP_DIST_AGREEMENT_H

#include "runtime/dist/links.h"

typedef struct phrase {
    char text[512];
} phrase;

typedef struct proposal {
    neap_status status;   /* of this rank's preparations. After a failure nothing else is read */
    uint64_t fingerprint; /* of all that the ranks must have in common */
    /* That in words, from item 0 on, and then "". It is called only to explain a difference. */
    phrase (*describe)(const void *subject, int item);
    const void *subject;
    bool may_fail_later; /* set on every rank if it was on any */
} proposal;

uint64_t fingerprint_add(uint64_t fingerprint, uint64_t word);
uint64_t fingerprint_add_text(uint64_t fingerprint, const char *text);

neap_status agree_on(neap_team *team, proposal *own);
/* Fails on every rank unless each gives NEAP_OK and the same text. */
neap_status agree_on_text(neap_team *team, neap_status status, const char *text);
/* Tells the others that this rank will make no more calls. True if all have done just that. */
bool team_leave(neap_team *team);

#endif
