/* Reads safetensors. The whole header is checked before any tensor is made, so a file cannot ask for more
 * elements than it holds. */
#include "runtime/core/device.h"
#include "runtime/core/heap.h"
#include "runtime/io/safetensors.h"
#include "runtime/io/signature.h"
#include "runtime/io/stored.h"

/* An archive whose strings are its header's. */
typedef struct loaded {
    neap_archive archive;
    json_t *header;
    neap_named_tensor *tensors;
    neap_metadata *metadata;
} loaded;

typedef struct entry {
    stored_tensor stored;
    int64_t start, end; /* among the bytes after the header */
} entry;

typedef struct request {
    neap_device device;
    neap_archive **out;
} request;

static neap_status read_header(const source *from, json_t **header, int64_t *elements_start) {
    struct {
        uint64_t length;
        char opening;
    } first = {};
    TRY(source_read(from, 0, min_i64(from->size, LENGTH_BYTES + 1), &first));
    const bool padded = first.opening && strchr(" \t\r\n", first.opening) && first.length <= LARGEST_HEADER;
    if (first.opening != '{' && !padded)
        return refuse_format(from, "a safetensors file", "it does not start with a length and a JSON object");
    if (first.length > LARGEST_HEADER)
        return damaged(from, "has a header of %" PRIu64 " bytes, but the format allows %d", first.length,
                       LARGEST_HEADER);
    *elements_start = LENGTH_BYTES + (int64_t)first.length;
    neap_tensor *text;
    TRY(source_read_text(from, LENGTH_BYTES, (int64_t)first.length, &text));
    enum json_error_code code;
    const neap_status status =
        parse_json(text->layout.data, first.length, JSON_REJECT_DUPLICATES, header, &code);
    neap_release(text);
    if (status == NEAP_INVALID)
        return damaged(from, "has a damaged header: %s", neap_last_error_detail());
    return status || json_is_object(*header) ? status
                                             : damaged(from, "has a header that is not a JSON object");
}

static neap_status read_metadata(const source *from, loaded *result) {
    json_t *object = json_object_get(result->header, METADATA_KEY), *value;
    if (object && !json_is_null(object) && !json_is_object(object))
        return damaged(from, "is damaged: its metadata is not a JSON object");
    result->archive.metadata = result->metadata = heap_alloc(json_object_size(object), sizeof(neap_metadata));
    if (!result->metadata)
        return NEAP_NO_MEMORY;
    const char *key;
    json_object_foreach(object, key, value) {
        if (!json_is_string(value))
            return damaged(from, "is damaged: the metadata '%.100s' is not a string", key);
        result->metadata[result->archive.metadata_count++] = (neap_metadata){key, json_string_value(value)};
    }
    return NEAP_OK;
}

static bool read_counts(const json_t *array, size_t count, int64_t *out) {
    bool ok = json_is_array(array) && json_array_size(array) == count;
    for (size_t i = 0; ok && i < count; i++) {
        out[i] = json_integer_value(json_array_get(array, i));
        ok = json_is_integer(json_array_get(array, i)) && out[i] >= 0;
    }
    return ok;
}

static neap_status read_entry(const source *from, const json_t *fields, entry *out) {
    const char *name = out->stored.name, *code = json_string_value(json_object_get(fields, "dtype"));
    const json_t *shape = json_object_get(fields, "shape");
    const size_t rank = json_array_size(shape);
    neap_layout *layout = &out->stored.layout;
    int64_t range[2], bytes;
    if (rank > NEAP_MAX_RANK)
        return damaged(from, "gives '%.100s' %zu dimensions, but a tensor has at most %d", name, rank,
                       NEAP_MAX_RANK);
    layout->rank = (int)rank;
    if (!code || !read_counts(shape, rank, layout->shape) ||
        !read_counts(json_object_get(fields, "data_offsets"), 2, range))
        return damaged(
            from, "is damaged: '%.100s' needs a dtype, a shape and two data_offsets, in whole numbers from 0",
            name);
    while (layout->dtype < NEAP_DTYPE_COUNT && strcmp(code, dtype_codes[layout->dtype]) != 0)
        layout->dtype++;
    if (layout->dtype == NEAP_DTYPE_COUNT)
        return damaged(from, "holds '%.100s' as %.20s, a dtype that neap lacks; cast it before it is saved",
                       name, code);
    TRY(stored_measure(from, &out->stored, &bytes));
    out->start = range[0];
    out->end = range[1];
    if (out->end - out->start != bytes)
        return damaged(from,
                       "is damaged: '%.100s', %s of shape %s, needs %" PRId64 " bytes, but has %" PRId64,
                       name, code, shape_text(layout).text, bytes, out->end - out->start);
    return NEAP_OK;
}

static int by_place(const void *a, const void *b) {
    const entry *first = a, *second = b;
    if (first->start != second->start)
        return first->start < second->start ? -1 : 1;
    if (first->end != second->end)
        return first->end < second->end ? -1 : 1;
    return strcmp(first->stored.name, second->stored.name);
}

/* Each byte must belong to exactly one tensor, so that nothing can hide in a file. */
static neap_status check_coverage(const source *from, const entry *entries, size_t count, int64_t available) {
    int64_t covered = 0;
    for (size_t i = 0; i < count; covered = entries[i++].end)
        if (entries[i].start != covered)
            return damaged(from, "is damaged: '%.100s' %s", entries[i].stored.name,
                           entries[i].start < covered ? "overlaps another tensor" : "has a gap before it");
    if (covered != available)
        return damaged(from, "is %s: its tensors take %" PRId64 " bytes, but %" PRId64 " follow the header",
                       covered > available ? "cut short" : "too long", covered, available);
    return NEAP_OK;
}

static neap_status read_tensors(const source *from, int64_t elements_start, neap_device device,
                                entry *entries, loaded *result) {
    size_t count = 0;
    const char *name;
    json_t *fields;
    json_object_foreach(result->header, name, fields) {
        if (strcmp(name, METADATA_KEY) == 0)
            continue;
        entries[count].stored = (stored_tensor){.name = name, .layout.device = device};
        TRY(read_entry(from, fields, &entries[count++]));
    }
    qsort(entries, count, sizeof *entries, by_place);
    TRY(check_coverage(from, entries, count, from->size - elements_start));
    result->archive.tensors = result->tensors = heap_alloc(count, sizeof *result->tensors);
    if (!result->tensors)
        return NEAP_NO_MEMORY;
    for (size_t i = 0; i < count; i++, result->archive.tensor_count++) {
        entries[i].stored.offset = elements_start + entries[i].start;
        result->tensors[i].name = entries[i].stored.name;
        TRY(stored_read(from, &entries[i].stored, &result->tensors[i].tensor));
    }
    return NEAP_OK;
}

static neap_status fill_archive(const source *from, neap_device device, loaded *result) {
    int64_t elements_start = 0;
    TRY(device_check(device));
    TRY(read_header(from, &result->header, &elements_start));
    TRY(read_metadata(from, result));
    entry *entries = heap_alloc(json_object_size(result->header), sizeof *entries);
    const neap_status status =
        entries ? read_tensors(from, elements_start, device, entries, result) : NEAP_NO_MEMORY;
    free(entries);
    return status;
}

static neap_status read_archive(const source *from, void *job) {
    const request *wanted = job;
    loaded *result = heap_alloc(1, sizeof *result);
    if (!result)
        return NEAP_NO_MEMORY;
    const neap_status status = fill_archive(from, wanted->device, result);
    if (status)
        neap_archive_free(&result->archive);
    else
        *wanted->out = &result->archive;
    return status;
}

neap_status neap_load(neap_context *context, const char *path, neap_device device, neap_archive **out) {
    return error_in("load", read_from_file(context, path, read_archive, &(request){device, out}));
}

neap_status neap_decode(neap_context *context, const void *bytes, size_t count, neap_device device,
                        neap_archive **out) {
    return error_in("decode", read_from_bytes(context, bytes, count, read_archive, &(request){device, out}));
}

void neap_archive_free(neap_archive *archive) {
    if (!archive)
        return;
    loaded *result = (loaded *)archive;
    for (size_t i = 0; i < archive->tensor_count; i++)
        neap_release(result->tensors[i].tensor);
    free(result->tensors);
    free(result->metadata);
    json_decref(result->header);
    free(result);
}
