/* JSON text as a tree of plain structs. */
#include "runtime/io/json.h"

#include "runtime/core/heap.h"
#include "runtime/io/json_feed.h"
#include "runtime/io/text.h"

#define TOO_DEEP "arrays and objects are nested too deep"

neap_status parse_json(const char *text, size_t length, size_t flags, json_t **out,
                       enum json_error_code *code) {
    *code = json_error_out_of_memory;
    const locale_t plain = plain_locale();
    if (!plain || heap_should_fail())
        return no_memory_for_json();
    json_error_t error;
    const locale_t hosts = uselocale(plain);
    bool lacked_memory;
    *out = load_json_whole(length ? text : "", length, flags, &error, &lacked_memory);
    uselocale(hosts);
    if (*out)
        return NEAP_OK;
    if (!lacked_memory)
        *code = json_error_code(&error);
    const char *cause = error.text;
    switch (*code) {
    case json_error_out_of_memory: return no_memory_for_json();
    case json_error_stack_overflow: cause = TOO_DEEP; break;
    case json_error_invalid_utf8: cause = "the text is not UTF-8"; break;
    case json_error_null_character:
    case json_error_null_byte_in_key: cause = "a name or a value has a zero byte"; break;
    default: break;
    }
    return invalid("line %d, column %d: %s", error.line, error.column, cause);
}

/* The root, then every other node. Their strings are the parsed document's. */
typedef struct tree {
    json_t *document;
    neap_json nodes[];
} tree;

/* Fills `node`, and takes its descendants from `nodes` at `used`. With no `nodes` it only counts them. */
static neap_status convert(json_t *value, int depth, neap_json *node, neap_json *nodes, size_t *used) {
    switch (json_typeof(value)) {
    case JSON_NULL: node->value = neap_none(); return NEAP_OK;
    case JSON_TRUE:
    case JSON_FALSE: node->value = neap_boolean(json_is_true(value)); return NEAP_OK;
    case JSON_INTEGER: node->value = neap_integer(json_integer_value(value)); return NEAP_OK;
    case JSON_REAL: node->value = neap_real(json_real_value(value)); return NEAP_OK;
    case JSON_STRING:
        node->value = neap_string(json_string_value(value));
        node->count = json_string_length(value);
        return NEAP_OK;
    default: break;
    }
    if (depth > NEAP_MAX_JSON_DEPTH)
        return invalid(TOO_DEEP ": the limit is %d", NEAP_MAX_JSON_DEPTH);
    void *member = json_object_iter(value);
    node->kind = json_is_array(value) ? NEAP_JSON_ARRAY : NEAP_JSON_OBJECT;
    node->count = json_array_size(value) + json_object_size(value);
    neap_json *items = nodes ? nodes + *used : nullptr, unkept;
    node->items = items;
    *used += node->count;
    for (size_t i = 0; i < node->count; i++, member = json_object_iter_next(value, member)) {
        neap_json *item = items ? &items[i] : &unkept;
        item->key = json_object_iter_key(member);
        TRY(convert(member ? json_object_iter_value(member) : json_array_get(value, i), depth + 1, item,
                    nodes, used));
    }
    return NEAP_OK;
}

static neap_status grow_tree(json_t *document, neap_json **out) {
    size_t count = 1, used = 1;
    TRY(convert(document, 1, &(neap_json){}, nullptr, &count));
    tree *grown = heap_alloc(1, sizeof *grown + count * sizeof *grown->nodes);
    if (!grown)
        return NEAP_NO_MEMORY;
    grown->document = json_incref(document);
    *out = grown->nodes;
    return convert(document, 1, grown->nodes, grown->nodes, &used);
}

neap_status neap_decode_json(const char *text, size_t length, neap_json **out) {
    const size_t mark = text_mark_length(text, length), flags = JSON_ALLOW_NUL;
    json_t *document = nullptr;
    enum json_error_code code;
    neap_status status = parse_json(text + mark, length - mark, flags, &document, &code);
    /* Tokenizer files write "no limit" as a whole number of 31 digits. */
    if (status && code == json_error_numeric_overflow)
        status = parse_json(text + mark, length - mark, flags | JSON_DECODE_INT_AS_REAL, &document, &code);
    if (!status)
        status = grow_tree(document, out);
    json_decref(document);
    return error_in("decode_json", status);
}

void neap_json_free(neap_json *root) {
    if (!root)
        return;
    tree *grown = (tree *)((char *)root - offsetof(tree, nodes));
    json_decref(grown->document);
    free(grown);
}
