/* Writes safetensors. Everything is sorted, so the same contents give the same bytes. */
#include "runtime/core/heap.h"
#include "runtime/core/tensor.h"
#include "runtime/io/payload.h"
#include "runtime/io/safetensors.h"
#include "runtime/io/text.h"

/* The official library's order. Wide elements go first, which leaves each tensor aligned. */
static int dtype_place(const neap_tensor *tensor) {
    static const int places[NEAP_DTYPE_COUNT] = {
        [NEAP_INT64] = 0,   [NEAP_FLOAT64] = 1, [NEAP_FLOAT32] = 2, [NEAP_INT32] = 3, [NEAP_BFLOAT16] = 4,
        [NEAP_FLOAT16] = 5, [NEAP_INT16] = 6,   [NEAP_INT8] = 7,    [NEAP_UINT8] = 8, [NEAP_BOOL] = 9};
    return places[tensor->layout.dtype];
}

static int by_dtype_and_name(const void *a, const void *b) {
    const neap_named_tensor *first = a, *second = b;
    const int order = dtype_place(first->tensor) - dtype_place(second->tensor);
    return order ? order : strcmp(first->name, second->name);
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const neap_metadata *)a)->key, ((const neap_metadata *)b)->key);
}

static void *sorted_copy(const void *items, size_t count, size_t size,
                         int (*compare)(const void *, const void *)) {
    void *copy = heap_alloc(count, size);
    if (copy && count > 0)
        qsort(memcpy(copy, items, count * size), count, size, compare);
    return copy;
}

static neap_status check_utf8(const char *text, const char *what) {
    const size_t length = strlen(text), valid = text_valid_length(text, length);
    if (valid == length)
        return NEAP_OK;
    return invalid("%s must be UTF-8 text, but has the byte 0x%02X after '%.*s'", what, (uint8_t)text[valid],
                   (int)min_i64((int64_t)valid, 100), text);
}

/* Takes over `value`, which is NULL if there was no memory for it. */
static neap_status add_member(json_t *object, const char *key, const char *what, json_t *value) {
    neap_status status = check_utf8(key, what);
    if (!status && json_object_get(object, key))
        status = invalid("'%.100s' is given twice as %s", key, what);
    if (!status && (heap_should_fail() || json_object_set(object, key, value) != 0))
        status = no_memory_for_json();
    json_decref(value);
    return status;
}

static neap_status add_metadata(json_t *header, const neap_metadata *metadata, size_t count) {
    if (count == 0)
        return NEAP_OK;
    json_t *object = json_object();
    TRY(add_member(header, METADATA_KEY, "a name", object));
    for (size_t i = 0; i < count; i++) {
        TRY(check_utf8(metadata[i].value, "a metadata value"));
        TRY(add_member(object, metadata[i].key, "a metadata key", json_string(metadata[i].value)));
    }
    return NEAP_OK;
}

static json_t *describe_tensor(const neap_layout *layout, json_int_t start, json_int_t end) {
    json_t *shape = json_array();
    for (int d = 0; shape && d < layout->rank; d++)
        if (json_array_append_new(shape, json_integer(layout->shape[d])) != 0) {
            json_decref(shape);
            return nullptr;
        }
    return json_pack("{s:s, s:o, s:[II]}", "dtype", dtype_codes[layout->dtype], "shape", shape,
                     "data_offsets", start, end);
}

static neap_status add_tensors(json_t *header, const neap_named_tensor *tensors, size_t count) {
    int64_t start = 0;
    for (size_t i = 0; i < count; i++) {
        const neap_layout *layout = &tensors[i].tensor->layout;
        const int64_t end = start + layout_bytes(layout);
        if (end > MAX_ELEMENTS)
            return invalid("the tensors have more than 2^52 bytes");
        if (strcmp(tensors[i].name, METADATA_KEY) == 0)
            return invalid("the format keeps the name '" METADATA_KEY "' for the metadata; choose another");
        TRY(add_member(header, tensors[i].name, "a tensor's name", describe_tensor(layout, start, end)));
        start = end;
    }
    return NEAP_OK;
}

/* With its length before it, and spaces after it that align the elements. `text` is the caller's to free. */
static neap_status print_header(const json_t *header, char **text, int64_t *size) {
    const size_t length = json_dumpb(header, nullptr, 0, JSON_COMPACT);
    const int64_t padded = round_up((int64_t)length, LENGTH_BYTES);
    if (padded > LARGEST_HEADER)
        return invalid("the names and metadata take %zu bytes, but the format allows %d", length,
                       LARGEST_HEADER);
    *size = LENGTH_BYTES + padded;
    *text = length ? heap_alloc(*size, 1) : nullptr;
    if (!*text)
        return no_memory_for_json();
    memset(mempcpy(*text, &padded, LENGTH_BYTES), ' ', padded);
    return json_dumpb(header, *text + LENGTH_BYTES, length, JSON_COMPACT) == length ? NEAP_OK
                                                                                    : no_memory_for_json();
}

static neap_status write_archive(neap_context *context, const neap_archive *archive, const char *path,
                                 neap_tensor **out) {
    const size_t count = archive->tensor_count;
    neap_named_tensor *tensors = sorted_copy(archive->tensors, count, sizeof *tensors, by_dtype_and_name);
    neap_metadata *metadata =
        sorted_copy(archive->metadata, archive->metadata_count, sizeof *metadata, by_key);
    json_t *header = json_object();
    char *text = nullptr;
    int64_t size = 0;
    neap_status status = tensors && metadata && header ? NEAP_OK : no_memory_for_json();
    if (!status)
        status = add_metadata(header, metadata, archive->metadata_count);
    if (!status)
        status = add_tensors(header, tensors, count);
    if (!status)
        status = print_header(header, &text, &size);
    if (!status)
        status = payload_deliver(context, &(payload){text, size, tensors, count}, path, out);
    free(text);
    json_decref(header);
    free(metadata);
    free(tensors);
    return status;
}

neap_status neap_save(neap_context *context, const char *path, const neap_archive *archive) {
    return error_in("save", write_archive(context, archive, path, nullptr));
}

neap_status neap_encode(neap_context *context, const neap_archive *archive, neap_tensor **out) {
    return error_in("encode", write_archive(context, archive, nullptr, out));
}
