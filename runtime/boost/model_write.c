/* Writes XGBoost's JSON models, as text: a tree of Jansson's would take many times the memory. */
#include <stdarg.h>
#include <stdio.h>

#include "kernels/forest.h"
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
    float
        *owed; /* by output: what its next tree adds to every leaf. NULL unless the base scores are folded */
} writer;

static int put_bytes(const char *bytes, size_t count, void *to) {
    writer *w = to;
    w->lacks_memory = w->lacks_memory || heap_reserve(&w->text, &w->capacity, w->length + count + 1, 1);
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
    put_format(w, "E%ld", strtol(exponent + 1, nullptr, 10));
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

static void put_field(writer *w, const node_field *field, const tree_node *nodes, int32_t count, float owed) {
    put_format(w, "\"%s\":[", field->key);
    for (int32_t i = 0; i < count; i++) {
        tree_node node = nodes[i];
        if (owed != 0 && is_leaf(&node))
            node.value += owed;
        const void *value = (const char *)&node + field->offset;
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
    const int32_t count = forest->trees[number].node_count, output = forest->trees[number].output;
    put_format(w, "{\"id\":%" PRId64 ",", number);
    for (int f = 0; f < NODE_FIELDS; f++)
        put_field(w, &node_fields[f], nodes, count, w->owed ? w->owed[output] : 0);
    if (w->owed)
        w->owed[output] = 0;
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

/* Each output needs a tree to take its start. */
static bool can_fold_bases(const neap_forest *forest, const packed_output *outputs) {
    for (int64_t k = 0; k < forest->info.outputs; k++)
        if (!isfinite(outputs[k].start) || outputs[k].end_tree == (k ? outputs[k - 1].end_tree : 0))
            return false;
    return true;
}

/* XGBoost before 3.1 silently takes a list of base scores for 0.5. So starts that differ go into the leaves
 * of each output's first tree: that is the first addition of every prediction, and no bit changes. */
static void put_bases(writer *w, const neap_forest *forest) {
    const int64_t count = forest->info.outputs;
    const packed_output *outputs = packed_outputs(&forest->attrs, forest->table->layout.data);
    const forest_link link = forest->objective->link;
    put(w, "\"base_score\":\"");
    if (memcmp(forest->bases, forest->bases + 1, (count - 1) * sizeof(float)) == 0) {
        put_real(w, forest->bases[0]);
    } else if (can_fold_bases(forest, outputs)) {
        w->owed = heap_alloc(count, sizeof *w->owed);
        w->lacks_memory |= !w->owed;
        for (int64_t k = 0; w->owed && k < count; k++)
            w->owed[k] = outputs[k].start;
        put_real(w, link == LINK_SIGMOID ? 0.5F : link == LINK_EXP ? 1 : 0);
    } else {
        for (int64_t k = 0; k < count; k++) {
            put(w, k ? "," : "[");
            put_real(w, forest->bases[k]);
        }
        put(w, "]");
    }
    put(w, "\"");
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
    writer w = {};
    const locale_t hosts = uselocale(plain);
    put_model(&w, forest);
    uselocale(hosts);
    const payload text = {.header = w.text, .header_bytes = (int64_t)w.length};
    const neap_status status =
        w.lacks_memory ? no_memory_for_json() : payload_deliver(context, &text, path, out);
    free(w.text);
    free(w.owed);
    return status;
}

neap_status neap_forest_save(neap_context *context, const char *path, const neap_forest *forest) {
    return error_in("save", write_model(context, forest, path, nullptr));
}

neap_status neap_forest_encode(neap_context *context, const neap_forest *forest, neap_tensor **out) {
    return error_in("encode", write_model(context, forest, nullptr, out));
}
