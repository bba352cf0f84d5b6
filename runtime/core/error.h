/* Failures: a status for the caller, and a message kept for each thread. */
#ifndef NEAP_CORE_ERROR_H
#define NEAP_CORE_ERROR_H

#include <inttypes.h>

#include "neap.h"

/* A macro, so that the compiler and the linter see which status it is. */
#define invalid(...) (neap_fail(NEAP_INVALID, __VA_ARGS__), NEAP_INVALID)

/* Returns a failure from the enclosing function. Only for use while it holds nothing. */
#define TRY(expression) \
    do { \
        neap_status tried = (expression); \
        if (tried) \
            return tried; \
    } while (0)

void error_set_name(const char *name);
/* How many failures this thread has had, which tells one from the next. */
uint64_t error_count(void);

/* Names the call that a failure belongs to. An outer call replaces an inner one's name, so the message
 * names what the user wrote. */
static inline neap_status error_in(const char *name, neap_status status) {
    if (status)
        error_set_name(name);
    return status;
}

/* Short texts for messages, returned by value: `shape_text(layout).text` lasts to the end of its expression.
 */
typedef struct short_text {
    char text[192];
} short_text;

short_text sizes_text(const int64_t *sizes, int count);
short_text value_text(neap_value value);

static inline short_text shape_text(const neap_layout *layout) {
    return sizes_text(layout->shape, layout->rank);
}

#endif
