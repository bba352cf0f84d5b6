/* A file that takes the place of another all at once, or not at all. */
#ifndef NEAP_IO_DRAFT_H
#define NEAP_IO_DRAFT_H

#include <limits.h>

#include "neap.h"

typedef struct draft {
    const char *path;      /* as the caller gave it */
    char target[PATH_MAX]; /* the same, with links followed */
    char own[PATH_MAX];    /* the draft's path, or "" while it has none */
    int descriptor;
    bool in_place; /* a pipe or a device, which has nothing to keep and must not be replaced */
} draft;

/* Whether or not this fails, draft_finish must follow. */
neap_status draft_start(draft *d, const char *path);
neap_status draft_write(draft *d, const void *bytes, int64_t count);
/* Puts the draft in place if `status` is NEAP_OK. After any failure nothing is left of it. */
neap_status draft_finish(draft *d, neap_status status);

#endif
