/* What the bindings of the file formats share. Each format has a function on a path and one on a string. */
#ifndef NEAP_BINDINGS_FORMATS_H
#define NEAP_BINDINGS_FORMATS_H

#include "bindings/binding.h"

/* The first argument of a reader: a path, or else bytes. */
typedef struct input {
    const char *path, *bytes;
    size_t count;
} input;

input check_path(lua_State *L, const char *name);
input check_bytes(lua_State *L, const char *name);

/* Owns a result of the runtime while Lua values are made from it. If that raises, the collector frees it. */
typedef struct holder {
    void *nothing; /* as in a tensor's handle */
    neap_archive *archive;
    neap_csv *csv;
    neap_json *json;
} holder;

holder *holder_push(lua_State *L);
void holder_free(holder *held);

#endif
