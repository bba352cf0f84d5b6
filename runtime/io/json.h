/* Jansson, with neap's errors. Its allocator is left alone, since the host may use the library too. */
#ifndef NEAP_IO_JSON_H
#define NEAP_IO_JSON_H

#include <jansson.h>

#include "runtime/core/error.h"

#define no_memory_for_json() \
    (neap_fail(NEAP_NO_MEMORY, "out of memory: there is no room for JSON"), NEAP_NO_MEMORY)

/* Takes any kind of value. `flags` are Jansson's. `code` gets its kind of failure, and the message says where
 * in the text that is. */
neap_status parse_json(const char *text, size_t length, size_t flags, json_t **out,
                       enum json_error_code *code);

#endif
