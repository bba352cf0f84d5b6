/* safetensors and .npy. */
#include "bindings/formats.h"

/* A table's entries, as the runtime takes them. They point into the table. */
typedef struct entries {
    int table;
    size_t capacity;
    void *items;
} entries;

static entries push_entries(lua_State *L, int table, size_t item_size) {
    size_t count = 0;
    if (lua_istable(L, table))
        for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1))
            count++;
    return (entries){table, count, lua_newuserdata(L, count * item_size)};
}

/* A finalizer may have added entries since they were counted. */
static bool next_entry(lua_State *L, const entries *all, size_t done, const char *name) {
    if (done == 0)
        lua_pushnil(L);
    else
        lua_pop(L, 1);
    const bool found = lua_next(L, all->table);
    if (found && done == all->capacity)
        raise_error(L, "%s: a table changed while it was being saved", name);
    return found;
}

/* This never allocates, except to raise. */
static const neap_archive *read_archive(lua_State *L, const entries *tensors, const entries *metadata,
                                        const char *name, neap_archive *out) {
    neap_named_tensor *named = tensors->items;
    neap_metadata *pairs = metadata->items;
    *out = (neap_archive){.tensors = named, .metadata = pairs};
    while (next_entry(L, tensors, out->tensor_count, name)) {
        const char *key = check_text(L, -2, name, "a tensor's name");
        if (!handle_at(L, -1))
            raise_error(
                L, "%s: '%.100s' must be a tensor, got %s (pass a flat table, such as a module's state())",
                name, key, describe_value(L, -1));
        named[out->tensor_count++] = (neap_named_tensor){key, check_tensor(L, -1, name)};
    }
    while (lua_istable(L, metadata->table) && next_entry(L, metadata, out->metadata_count, name))
        pairs[out->metadata_count++] = (neap_metadata){check_text(L, -2, name, "a metadata key"),
                                                       check_text(L, -1, name, "a metadata value")};
    return out;
}

/* With no path it returns the bytes. */
static int write_archive(lua_State *L, const char *path, const char *name) {
    state *S = state_of(L);
    const int first = path ? 2 : 1;
    take_arguments(L, first + 1, name);
    if (!lua_istable(L, first) || lua_getmetatable(L, first))
        raise_error(L, "%s: needs a plain table of tensors by name, such as a module's state(), got %s", name,
                    describe_value(L, first));
    if (!lua_isnil(L, first + 1) && !lua_istable(L, first + 1))
        raise_error(L, "%s: the metadata must be a table of strings, got %s", name,
                    describe_value(L, first + 1));
    const entries tensors = push_entries(L, first, sizeof(neap_named_tensor));
    const entries metadata = push_entries(L, first + 1, sizeof(neap_metadata));
    neap_archive archive;
    if (path) {
        RUN(L, nullptr, neap_save(S->context, path, read_archive(L, &tensors, &metadata, name, &archive)))
        return 0;
    }
    handle *h = handle_push(L, S);
    RUN(L, nullptr, neap_encode(S->context, read_archive(L, &tensors, &metadata, name, &archive), &h->tensor))
    push_bytes(L, h, name);
    return 1;
}

static int save(lua_State *L) {
    return write_archive(L, check_path(L, "save").path, "save");
}

static int encode(lua_State *L) {
    return write_archive(L, nullptr, "encode");
}

static neap_device check_device_option(lua_State *L, const char *name) {
    static const char *const keys[] = {"device"};
    take_arguments(L, 2, name);
    push_options(L, 2, keys, 1, name);
    return check_device(L, 3, name);
}

static int push_archive(lua_State *L, input from, const char *name) {
    state *S = state_of(L);
    const neap_device device = check_device_option(L, name);
    holder *held = holder_push(L);
    RUN(L, nullptr,
        from.path ? neap_load(S->context, from.path, device, &held->archive)
                  : neap_decode(S->context, from.bytes, from.count, device, &held->archive))
    const neap_archive *archive = held->archive;
    lua_createtable(L, 0, (int)archive->tensor_count);
    for (size_t i = 0; i < archive->tensor_count; i++) {
        push_retained(L, S, archive->tensors[i].tensor);
        lua_setfield(L, -2, archive->tensors[i].name);
    }
    lua_createtable(L, 0, (int)archive->metadata_count);
    for (size_t i = 0; i < archive->metadata_count; i++) {
        lua_pushstring(L, archive->metadata[i].value);
        lua_setfield(L, -2, archive->metadata[i].key);
    }
    holder_free(held);
    return 2;
}

static int load(lua_State *L) {
    return push_archive(L, check_path(L, "load"), "load");
}

static int decode(lua_State *L) {
    return push_archive(L, check_bytes(L, "decode"), "decode");
}

static int save_npy(lua_State *L) {
    const state *S = state_of(L);
    const char *path = check_path(L, "save_npy").path;
    take_arguments(L, 2, "save_npy");
    RUN(L, nullptr, neap_save_npy(S->context, path, check_tensor(L, 2, "save_npy")))
    return 0;
}

static int encode_npy(lua_State *L) {
    state *S = state_of(L);
    take_arguments(L, 1, "encode_npy");
    handle *h = handle_push(L, S);
    RUN(L, nullptr, neap_encode_npy(S->context, check_tensor(L, 1, "encode_npy"), &h->tensor))
    push_bytes(L, h, "encode_npy");
    return 1;
}

static int push_array(lua_State *L, input from, const char *name) {
    state *S = state_of(L);
    const neap_device device = check_device_option(L, name);
    handle *h = handle_push(L, S);
    neap_tensor *tensor;
    RUN(L, nullptr,
        from.path ? neap_load_npy(S->context, from.path, device, &tensor)
                  : neap_decode_npy(S->context, from.bytes, from.count, device, &tensor))
    handle_adopt(S, h, tensor);
    return 1;
}

static int load_npy(lua_State *L) {
    return push_array(L, check_path(L, "load_npy"), "load_npy");
}

static int decode_npy(lua_State *L) {
    return push_array(L, check_bytes(L, "decode_npy"), "decode_npy");
}

const luaL_Reg tensor_file_functions[] = {
    {"save", save},         {"load", load},         {"encode", encode},         {"decode", decode},
    {"save_npy", save_npy}, {"load_npy", load_npy}, {"encode_npy", encode_npy}, {"decode_npy", decode_npy},
    {nullptr, nullptr}};
