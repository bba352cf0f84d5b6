/* A list as bytes, and back. docs/lists.md has the format. */
#include "runtime/autograd/tape.h"
#include "runtime/resources/list.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they lie in memory");

#define MAGIC "neaplist"
enum { MAGIC_BYTES = sizeof MAGIC - 1, VERSION = 1, CODE_LIST = 255, CODE_UNKNOWN_RANK = 255 };

/* With no `bytes` it only measures. */
typedef struct writer {
    neap_context *context;
    char *bytes;
    int64_t length;
} writer;

static void write_bytes(writer *w, const void *from, int64_t count) {
    if (w->bytes && count > 0)
        memcpy(w->bytes + w->length, from, count);
    w->length += count;
}

static void write_code(writer *w, int code) {
    write_bytes(w, &(uint8_t){code}, 1);
}

static void write_number(writer *w, int64_t number) {
    write_bytes(w, &number, sizeof number);
}

static void write_shape(writer *w, int rank, const int64_t *shape) {
    write_code(w, rank == NEAP_UNKNOWN ? CODE_UNKNOWN_RANK : rank);
    for (int d = 0; d < rank; d++)
        write_number(w, shape[d]);
}

/* Elements that follow one another and have one shape. Runs are joined into these, so that equal lists give
 * equal bytes however they were built. */
typedef struct group {
    int64_t first, count;
    int64_t count_place; /* in the bytes */
    neap_layout element;
} group;

static void start_group(writer *w, group *open, int64_t first, int64_t count, const neap_layout *element) {
    write_number(w, first + 1);
    *open = (group){first, count, w->length, *element};
    write_number(w, count);
    write_shape(w, element->rank, element->shape);
}

static neap_status write_run(writer *w, group *open, slot_run run) {
    if (tape_tracks(w->context, run.start.tensor))
        return invalid("element %" PRId64
                       " is being differentiated, and bytes would lose its gradient (detach "
                       "the list first)",
                       run.first + 1);
    const neap_layout element = run_element(run);
    /* Each element costs at least one byte, which bounds what decoding can be made to allocate. */
    for (int64_t i = 0; element.numel == 0 && i < run.count; i++)
        start_group(w, open, run.first + i, 1, &element);
    if (element.numel == 0)
        return NEAP_OK;
    if (open->count == 0 || open->first + open->count != run.first || !same_shape(&open->element, &element))
        start_group(w, open, run.first, 0, &element);
    open->count += run.count;
    if (!w->bytes) {
        w->length = min_i64(w->length + run.count * layout_bytes(&element), MAX_ELEMENTS);
        return NEAP_OK;
    }
    memcpy(w->bytes + open->count_place, &open->count, sizeof open->count);
    builder b;
    builder_start(&b, w->context);
    const neap_tensor *rows = on_host(&b, run_tensor(&b, run));
    if (rows)
        write_bytes(w, rows->layout.data, layout_bytes(&rows->layout));
    return builder_finish(&b, nullptr, nullptr);
}

static neap_status write_list(writer *w, const neap_list *list) {
    write_code(w, list->type.holds_lists ? CODE_LIST : (int)list->type.dtype);
    write_shape(w, list->type.rank, list->type.shape);
    write_number(w, list->length);
    group open = {};
    FOR_RUNS(run, &list->slots) {
        if (list->type.holds_lists)
            write_number(w, run.first + 1);
        TRY(list->type.holds_lists ? write_list(w, run.start.list) : write_run(w, &open, run));
    }
    write_number(w, 0);
    return NEAP_OK;
}

static neap_status write_all(writer *w, const neap_list *list) {
    write_bytes(w, MAGIC, MAGIC_BYTES);
    write_code(w, VERSION);
    return write_list(w, list);
}

static neap_status encode(neap_context *context, const neap_list *list, neap_tensor **out) {
    writer measured = {.context = context};
    neap_tensor *bytes;
    TRY(list_check_extent(list));
    TRY(write_all(&measured, list));
    TRY(neap_empty(context, NEAP_UINT8, NEAP_CPU, 1, &measured.length, &bytes));
    const neap_status status = write_all(&(writer){context, bytes->layout.data, 0}, list);
    if (status)
        neap_release(bytes);
    else
        *out = bytes;
    return status;
}

neap_status neap_list_encode(neap_context *context, const neap_list *list, neap_tensor **out) {
    return error_in("encode", encode(context, list, out));
}

typedef struct reader {
    neap_context *context;
    neap_device device;
    const char *bytes;
    size_t length, done;
} reader;

static neap_status take_bytes(reader *r, size_t count, const void **start) {
    if (count > r->length - r->done)
        return invalid(
            "the bytes are cut short: %zu more are needed after the first %zu, but there are %zu in all",
            count, r->done, r->length);
    *start = r->bytes + r->done;
    r->done += count;
    return NEAP_OK;
}

static neap_status read_bytes(reader *r, void *to, size_t count) {
    const void *start;
    TRY(take_bytes(r, count, &start));
    memcpy(to, start, count);
    return NEAP_OK;
}

static neap_status damaged(const reader *r, const char *what, int64_t value) {
    return invalid("the bytes are damaged: %s cannot be %" PRId64 ", near byte %zu", what, value, r->done);
}

static neap_status read_shape(reader *r, bool may_be_unknown, int *rank, int64_t *shape) {
    uint8_t code;
    TRY(read_bytes(r, &code, 1));
    *rank = may_be_unknown && code == CODE_UNKNOWN_RANK ? NEAP_UNKNOWN : code;
    if (*rank > NEAP_MAX_RANK)
        return damaged(r, "a rank", code);
    return read_bytes(r, shape, max_i64(*rank, 0) * sizeof *shape);
}

/* Moves `next` from the group's first slot to the one after its last. */
static neap_status read_group(reader *r, neap_list *list, int64_t *next) {
    neap_layout rows = {.dtype = list->type.dtype, .device = r->device};
    int64_t count;
    TRY(read_bytes(r, &count, sizeof count));
    TRY(read_shape(r, false, &rows.rank, rows.shape));
    TRY(shape_check(rows.shape, rows.rank));
    TRY(list_check_element(&list->type, &rows));
    if (count < 1 || count > list->length - *next || (count > 1 && layout_span(&rows, 0, rows.rank) == 0))
        return damaged(r, "a count of elements", count);
    layout_make_contiguous(&rows);
    const int64_t element_bytes = layout_bytes(&rows);
    /* Elements of the highest rank cannot be the rows of one tensor. */
    const int64_t together = rows.rank == NEAP_MAX_RANK ? 1 : count;
    if (together > 1)
        TRY(shape_insert_dim(&rows, 0, together));
    TRY(shape_check(rows.shape, rows.rank));
    for (const int64_t end = *next + count; *next < end; *next += together) {
        const void *data;
        neap_tensor *tensor;
        TRY(take_bytes(r, together * element_bytes, &data));
        TRY(neap_from_data(r->context, rows.dtype, rows.rank, rows.shape, data, &tensor));
        builder b;
        builder_start(&b, r->context);
        tensor = moved(&b, builder_own(&b, tensor), r->device);
        TRY(list_put_made(&b, list, (slot_run){.first = *next, .count = together}, tensor));
    }
    return NEAP_OK;
}

static neap_status read_list(reader *r, int depth, neap_list **out);

static neap_status read_elements(reader *r, int depth, neap_list *list) {
    for (int64_t next = 0, position;;) {
        TRY(read_bytes(r, &position, sizeof position));
        if (position == 0)
            return NEAP_OK;
        if (position <= next || position > list->length)
            return damaged(r, "the next position", position);
        next = position - 1;
        if (list->type.holds_lists) {
            neap_list *element;
            TRY(read_list(r, depth + 1, &element));
            TRY(list_put_nested(r->context, list, next++, element));
        } else {
            TRY(read_group(r, list, &next));
        }
    }
}

static neap_status read_list(reader *r, int depth, neap_list **out) {
    if (depth > NEAP_MAX_LIST_DEPTH)
        return damaged(r, "the depth of nesting", depth);
    uint8_t code;
    TRY(read_bytes(r, &code, 1));
    if (code != CODE_LIST && code >= NEAP_DTYPE_COUNT)
        return damaged(r, "a dtype", code);
    neap_list_type type = {code == CODE_LIST, code == CODE_LIST ? NEAP_BOOL : code, r->device, 0, {}};
    int64_t length;
    neap_list *list;
    TRY(read_shape(r, true, &type.rank, type.shape));
    TRY(read_bytes(r, &length, sizeof length));
    TRY(neap_list_new(r->context, &type, length, &list));
    return list_finish(read_elements(r, depth, list), list, out);
}

static neap_status decode(reader *r, neap_list **out) {
    if (r->length < MAGIC_BYTES || memcmp(r->bytes, MAGIC, MAGIC_BYTES) != 0)
        return invalid("these %zu bytes are not an encoded list, which starts with '" MAGIC "'", r->length);
    r->done = MAGIC_BYTES;
    uint8_t version;
    TRY(read_bytes(r, &version, 1));
    if (version != VERSION)
        return invalid("the list is in format %d, but this neap reads format %d", version, VERSION);
    neap_list *list;
    TRY(read_list(r, 1, &list));
    return list_finish(r->done < r->length
                           ? invalid("the list ends after %zu of the %zu bytes", r->done, r->length)
                           : NEAP_OK,
                       list, out);
}

neap_status neap_list_decode(neap_context *context, const void *bytes, size_t count, neap_device device,
                             neap_list **out) {
    return error_in("list_decode", decode(&(reader){context, device, bytes, count, 0}, out));
}
