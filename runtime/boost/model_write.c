/* Writes XGBoost's JSON models, as text: a tree of Jansson's would take many times the memory. */
#include <stdarg.h>
#include <stdio.h>

#include "runtime/boost/model.h"
#include "runtime/boost/node_fields.h"
#include "runtime/core/heap.h"
#include "runtime/io/json.h"
#include "runtime/io/payload.h"
#include "runtime/io/text.h"

/* After a failure it takes no more, so there are no checks between its steps. */
typedef struct writer {
    char *text;
    size_t length, capacity;
    bool lacks_memory;
} writer;

static int put_bytes(const char *bytes, size_t count, void *to) {
    writer *w = to;
    while (!w->lacks_memory && w->capacity - w->length <= count) {
        char *grown = heap_grow(w->text, &w->capacity, 1);
        w->lacks_memory = !grown;
        w->text = grown ? grown : w->text;
    }
    if (w->lacks_memory)
        return -1;
    memcpy(w->text + w->length, bytes, count);
    w->length += count;
    return 0;
}

static void put(writer *w, const char *text) {
    put_bytes(text, strlen(text), w);
}

static __attribute__((format(printf, 2, 3))) void put_format(writer *w, const char *format, ...) {
    char text[512];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    put(w, text);
}

static void put_comma(writer *w, int64_t item) {
    put_bytes(",", item > 0, w);
}

/* Nine digits name every float. XGBoost wants an exponent, or else takes the number for an integer. */
static void put_real(writer *w, float x) {
    if (!isfinite(x)) {
        put(w, isnan(x) ? "0E0" : x < 0 ? "-1E99" : "1E99");
        return;
    }
    char text[32];
    (void)snprintf(text, sizeof text, "%.8E", (double)x);
    const char *exponent = strchr(text, 'E'), *end = exponent;
    while (end[-1] == '0')
        end--;
    put_bytes(text, end - text - (end[-1] == '.'), w);
    put_format(w, "E%ld", strtol(exponent + 1, NULL, 10));
}

static void put_names(writer *w, const neap_forest_info *info) {
    put(w, "\"feature_names\":[");
    for (int64_t c = 0; info->names && c < info->columns; c++) {
        put_comma(w, c);
        json_t *name = json_string(info->names[c]);
        if (json_dump_callback(name, put_bytes, w, JSON_ENCODE_ANY) != 0)
            w->lacks_memory = true;
        json_decref(name);
    }
    put(w, "],\"feature_types\":[]");
}

static void put_field(writer *w, const node_field *field, const tree_node *nodes, int32_t count) {
    put_format(w, "\"%s\":[", field->key);
    for (int32_t i = 0; i < count; i++) {
        const void *value = (const char *)&nodes[i] + field->offset;
        put_comma(w, i);
        if (field->type == FIELD_REAL)
            put_real(w, *(const float *)value);
        else
            put_format(w, "%" PRId32,
                       field->type == FIELD_FLAG ? *(const bool *)value : *(const int32_t *)value);
    }
    put(w, "],");
}

static void put_tree(writer *w, const neap_forest *forest, int64_t number) {
    const tree_node *nodes = forest->nodes + forest->trees[number].first_node;
    const int32_t count = forest->trees[number].node_count;
    put_format(w, "{\"id\":%" PRId64 ",", number);
    for (int f = 0; f < NODE_FIELDS; f++)
        put_field(w, &node_fields[f], nodes, count);
    /* The root's is XGBoost's mark for none. The other nodes are in the order of their parents. */
    put(w, "\"parents\":[2147483647");
    for (int32_t i = 0; i < count; i++)
        if (!is_leaf(&nodes[i]))
            put_format(w, ",%" PRId32 ",%" PRId32, i, i);
    put(w, "],\"split_type\":[0");
    for (int32_t i = 1; i < count; i++)
        put(w, ",0");
    put_format(
        w,
        "],\"categories\":[],\"categories_nodes\":[],\"categories_segments\":[],\"categories_sizes\":[],"
        "\"tree_param\":{\"num_deleted\":\"0\",\"num_feature\":\"%" PRId64 "\",\"num_nodes\":\"%" PRId32
        "\",\"size_leaf_vector\":\"1\"}}",
        forest->info.columns, count);
}

static void put_booster(writer *w, const neap_forest *forest) {
    const int64_t trees = forest->info.trees, each_round = forest->info.outputs * forest->parallel_trees;
    put_format(w,
               "\"gradient_booster\":{\"name\":\"gbtree\",\"model\":{\"gbtree_model_param\":{"
               "\"num_parallel_tree\":\"%" PRId32 "\",\"num_trees\":\"%" PRId64 "\"},\"iteration_indptr\":[",
               forest->parallel_trees, trees);
    for (int64_t t = 0; t < trees; t += each_round)
        put_format(w, "%" PRId64 ",", t);
    put_format(w, "%" PRId64 "],\"tree_info\":[", trees);
    for (int64_t t = 0; t < trees; t++) {
        put_comma(w, t);
        put_format(w, "%" PRId32, forest->trees[t].output);
    }
    put(w, "],\"trees\":[");
    for (int64_t t = 0; t < trees; t++) {
        put_comma(w, t);
        put_tree(w, forest, t);
    }
    put(w, "]}}");
}

/* Only XGBoost 3.1 and later read a list, so one number stands for all where it can. */
static void put_bases(writer *w, const neap_forest *forest) {
    const int64_t outputs = forest->info.outputs;
    const bool differ = memcmp(forest->bases, forest->bases + 1, (outputs - 1) * sizeof(float)) != 0;
    put(w, differ ? "\"base_score\":\"[" : "\"base_score\":\"");
    for (int64_t k = 0; k < (differ ? outputs : 1); k++) {
        put_comma(w, k);
        put_real(w, forest->bases[k]);
    }
    put(w, differ ? "]\"" : "\"");
}

static void put_model(writer *w, const neap_forest *forest) {
    const bool has_classes = forest->objective->link == LINK_SOFTMAX;
    const int64_t outputs = forest->info.outputs;
    put(w, "{\"learner\":{\"attributes\":{},");
    put_names(w, &forest->info);
    put(w, ",\"learner_model_param\":{");
    put_bases(w, forest);
    put_format(w,
               ",\"boost_from_average\":\"0\",\"num_class\":\"%" PRId64 "\",\"num_feature\":\"%" PRId64
               "\",\"num_target\":\"%" PRId64 "\"},\"objective\":",
               has_classes ? outputs : 0, forest->info.columns, has_classes ? 1 : outputs);
    if (forest->objective_json)
        put(w, forest->objective_json);
    else if (has_classes)
        put_format(w, "{\"name\":\"%s\",\"softmax_multiclass_param\":{\"num_class\":\"%" PRId64 "\"}}",
                   forest->objective->file_name, outputs);
    else
        put_format(w, "{\"name\":\"%s\",\"reg_loss_param\":{\"scale_pos_weight\":\"1\"}}",
                   forest->objective->file_name);
    put(w, ",");
    put_booster(w, forest);
    put(w, "},\"version\":[3,1,0]}\n");
}

static neap_status write_model(neap_context *context, const neap_forest *forest, const char *path,
                               neap_tensor **out) {
    const locale_t plain = plain_locale();
    if (!plain)
        return NEAP_NO_MEMORY;
    writer w = {0};
    const locale_t hosts = uselocale(plain);
    put_model(&w, forest);
    uselocale(hosts);
    const payload text = {.header = w.text, .header_bytes = (int64_t)w.length};
    const neap_status status =
        w.lacks_memory ? no_memory_for_json() : payload_deliver(context, &text, path, out);
    free(w.text);
    return status;
}

neap_status neap_forest_save(neap_context *context, const char *path, const neap_forest *forest) {
    return error_in("save", write_model(context, forest, path, NULL));
}

neap_status neap_forest_encode(neap_context *context, const neap_forest *forest, neap_tensor **out) {
    return error_in("encode", write_model(context, forest, NULL, out));
}
