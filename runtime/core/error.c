/* The last failure of each thread, and the texts that messages are made of. */
#include "runtime/core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static thread_local struct {
    const char *name;
    uint64_t count;
    char detail[896], whole[1024];
} last;

neap_status neap_fail(neap_status status, const char *format, ...) {
    /* Through a copy, because an argument may be the previous message. */
    char detail[sizeof last.detail];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(detail, sizeof detail, format, args);
    va_end(args);
    memcpy(last.detail, detail, sizeof detail);
    last.name = nullptr;
    last.count++;
    return status;
}

uint64_t error_count(void) {
    return last.count;
}

void error_set_name(const char *name) {
    last.name = name;
}

const char *neap_last_error(void) {
    if (!last.name)
        return last.detail;
    (void)snprintf(last.whole, sizeof last.whole, "%s: %s", last.name, last.detail);
    return last.whole;
}

const char *neap_last_error_detail(void) {
    return last.detail;
}

short_text sizes_text(const int64_t *sizes, int count) {
    short_text out = {"{"};
    size_t length = 1;
    for (int i = 0; i < count && i < NEAP_MAX_RANK; i++)
        length +=
            snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64, i ? ", " : "", sizes[i]);
    out.text[length] = '}';
    return out;
}

short_text value_text(neap_value value) {
    short_text out = {""};
    switch (value.kind) {
    case NEAP_NONE: return (short_text){"nil"};
    case NEAP_BOOLEAN: return value.as.boolean ? (short_text){"true"} : (short_text){"false"};
    case NEAP_TENSOR: return value.as.tensor ? (short_text){"a tensor"} : (short_text){"a null pointer"};
    case NEAP_POSITIONS:
    case NEAP_INTEGERS: return (short_text){"a list of integers"};
    case NEAP_TENSORS: return (short_text){"a list of tensors"};
    case NEAP_STRING:
        (void)snprintf(out.text, sizeof out.text, "'%.60s'", value.as.string ? value.as.string : "");
        break;
    case NEAP_INTEGER: (void)snprintf(out.text, sizeof out.text, "%" PRId64, value.as.integer); break;
    case NEAP_REAL:
        (void)snprintf(out.text, sizeof out.text, "%.15g", value.as.real);
        if (strtod(out.text, nullptr) != value.as.real)
            (void)snprintf(out.text, sizeof out.text, "%.17g", value.as.real);
        break;
    }
    return out;
}
