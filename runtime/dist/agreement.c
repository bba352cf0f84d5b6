/* Ranks pool small ballots. Only when those show trouble do they send words. */
#include "runtime/dist/agreement.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "runtime/dist/rounds.h"

enum { NOBODY = INT_MAX };

/* The least key wins, and then the lowest rank. */
typedef struct vote {
    uint64_t key;
    int64_t rank;
} vote;

/* Each field is a minimum or a maximum, so a ballot may be counted twice. */
typedef struct ballot {
    vote least, most; /* of the fingerprints */
    vote failure;     /* its key is the status, and see LAST */
    int32_t leaver, may_fail_later;
} ballot;

/* Callers retry after a lack of memory, so that must be the outcome only if no rank has any other failure. */
enum { LAST = 1 << 8 };

uint64_t fingerprint_add(uint64_t fingerprint, uint64_t word) {
    const uint64_t mixed = (fingerprint ^ word) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    return mixed ^ mixed >> 29;
}

uint64_t fingerprint_add_text(uint64_t fingerprint, const char *text) {
    do
        fingerprint = fingerprint_add(fingerprint, (unsigned char)*text);
    while (*text++);
    return fingerprint;
}

static ballot ballot_for(const neap_team *team, uint64_t fingerprint) {
    const int rank = team_rank(team);
    return (ballot){{fingerprint, rank}, {~fingerprint, rank}, {UINT64_MAX, NOBODY}, NOBODY, false};
}

static vote winner(vote a, vote b) {
    return a.key < b.key || (a.key == b.key && a.rank < b.rank) ? a : b;
}

static neap_status pool_ballots(neap_team *team, ballot *own) {
    const int rank = team_rank(team);
    for (int distance = 1; distance < team_size(team); distance *= 2) {
        ballot other;
        TRY(team_exchange(team, (message){rank + distance, own, sizeof *own},
                          (message){rank - distance, &other, sizeof other}));
        *own = (ballot){winner(own->least, other.least), winner(own->most, other.most),
                        winner(own->failure, other.failure),
                        own->leaver < other.leaver ? own->leaver : other.leaver,
                        own->may_fail_later | other.may_fail_later};
    }
    return NEAP_OK;
}

static bool is_unanimous(const ballot *pooled) {
    return pooled->least.key == ~pooled->most.key;
}

static neap_status hear(neap_team *team, int speaker, const char *own, phrase *heard) {
    *heard = (phrase){""};
    (void)snprintf(heard->text, sizeof heard->text, "%s", own);
    return broadcast_bytes(team, heard, sizeof *heard, speaker);
}

static neap_status report_failure(neap_team *team, neap_status own, vote failure) {
    const neap_status status = (neap_status)(failure.key % LAST);
    phrase heard;
    TRY(hear(team, (int)failure.rank, own ? neap_last_error_detail() : "", &heard));
    return own == status ? status
                         : neap_fail(status, "rank %d failed: %s", (int)failure.rank + 1, heard.text);
}

static neap_status report_sides(neap_team *team, const ballot *pooled, const char *own) {
    const bool swaps = pooled->most.rank < pooled->least.rank;
    const int first = (int)(swaps ? pooled->most : pooled->least).rank;
    const int second = (int)(swaps ? pooled->least : pooled->most).rank;
    phrase sides[2];
    TRY(hear(team, first, own, &sides[0]));
    TRY(hear(team, second, own, &sides[1]));
    return invalid("the ranks disagree: rank %d has %s, but rank %d has %s", first + 1, sides[0].text,
                   second + 1, sides[1].text);
}

static neap_status report_difference(neap_team *team, const proposal *own) {
    for (int item = 0;; item++) {
        const phrase words = own->describe(own->subject, item);
        ballot pooled = ballot_for(team, fingerprint_add_text(0, words.text));
        TRY(pool_ballots(team, &pooled));
        if (!is_unanimous(&pooled))
            return report_sides(team, &pooled, words.text);
        if (!words.text[0])
            return invalid("the ranks disagree about a name that is too long to show");
    }
}

static neap_status decide(neap_team *team, proposal *own) {
    ballot pooled = ballot_for(team, own->fingerprint);
    pooled.may_fail_later = own->may_fail_later;
    if (own->status)
        pooled.failure = (vote){own->status + (own->status == NEAP_NO_MEMORY ? LAST : 0), team_rank(team)};
    TRY(pool_ballots(team, &pooled));
    own->may_fail_later = pooled.may_fail_later;
    if (pooled.leaver != NOBODY)
        return team_end(team,
                        neap_fail(NEAP_IO, "rank %d has ended, while this one had more collective calls",
                                  pooled.leaver + 1));
    if (pooled.failure.rank != NOBODY)
        return report_failure(team, own->status, pooled.failure);
    return is_unanimous(&pooled) ? NEAP_OK : report_difference(team, own);
}

neap_status agree_on(neap_team *team, proposal *own) {
    if (!team)
        return own->status;
    const neap_status status = decide(team, own);
    team->has_failed_together = status != NEAP_OK;
    return status;
}

static phrase describe_text(const void *text, int item) {
    phrase words = {""};
    if (item == 0)
        (void)snprintf(words.text, sizeof words.text, "%s", (const char *)text);
    return words;
}

neap_status agree_on_text(neap_team *team, neap_status status, const char *text) {
    return agree_on(team, &(proposal){status, fingerprint_add_text(0, text), describe_text, text, false});
}

neap_status team_agree(neap_team *team, const char *format, ...) {
    if (!team)
        return NEAP_OK;
    phrase words;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(words.text, sizeof words.text, format, args);
    va_end(args);
    return agree_on_text(team, NEAP_OK, words.text);
}

neap_status team_share_failure(neap_team *team, neap_status status) {
    if (!team)
        return status;
    if (status && !team->end && !team->has_failed_together && team->known_failure != error_count())
        status = agree_on_text(team, status, "");
    /* A task may be part of a larger one, which passes the same failure on again. */
    team->known_failure = status ? error_count() : 0;
    team->has_failed_together = false;
    return status;
}

neap_status neap_team_share_failure(neap_team *team, neap_status status) {
    return team_share_failure(team, status);
}

bool team_leave(neap_team *team) {
    if (team->is_exchanging || team->end)
        return false;
    ballot farewell = ballot_for(team, fingerprint_add_text(0, "a farewell"));
    farewell.leaver = team_rank(team);
    if (pool_ballots(team, &farewell))
        return false;
    team->end = NEAP_IO;
    team->why_ended = (short_text){"this rank has left its team"};
    return is_unanimous(&farewell);
}
