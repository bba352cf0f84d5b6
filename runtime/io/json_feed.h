/* Gives Jansson a text in a way that shows whether it had the memory to read it. */
#ifndef NEAP_IO_JSON_FEED_H
#define NEAP_IO_JSON_FEED_H

#include <jansson.h>

/* As json_loadb with JSON_DECODE_ANY. On failure, `error` counts only if memory was not lacking. */
json_t *load_json_whole(const char *text, size_t length, size_t flags, json_error_t *error,
                        bool *lacked_memory);

#endif
