/* Reads XGBoost's JSON models. Memory is sized by the arrays that are there, never by a count that is
 * claimed.
 */
#include "runtime/boost/document.h"
#include "runtime/boost/model.h"
#include "runtime/boost/node_fields.h"
#include "runtime/core/heap.h"
#include "runtime/io/text.h"

typedef struct reader {
    const source *from;
    bool all_rounds;
    const json_t *version, *learner;
    const json_t *model; /* which has the trees */
    const json_t *trees, *tree_outputs;
    const json_t *drop_weights; /* of a dart booster, or NULL */
    forest_parts parts;         /* whose arrays are the reader's to free */
    neap_forest **out;
} reader;

#define malformed(r, format, ...) damaged((r)->from, "is a malformed model: " format, ##__VA_ARGS__)
#define unsupported(r, format, ...) damaged((r)->from, "cannot be used: " format, ##__VA_ARGS__)

static const json_t *member(const json_t *object, const char *key) {
    return json_object_get(object, key);
}

/* Empty if there is none. */
static const char *text_member(const json_t *object, const char *key) {
    const char *text = json_string_value(member(object, key));
    return text ? text : "";
}

/* XGBoost writes its parameters as strings. `*out` stays as it is if there is none. */
static neap_status read_count(const reader *r, const json_t *object, const char *key, int32_t most,
                              int32_t *out) {
    const json_t *value = member(object, key);
    if (!value)
        return NEAP_OK;
    const char *text = text_member(object, key);
    char *end;
    const long long parsed = strtoll(text, &end, 10), count = json_is_integer(value)
                                                                  ? json_integer_value(value)
                                                              : end > text && !*end ? parsed
                                                                                    : -1;
    if (count < 0 || count > most)
        return malformed(r, "'%s' must be a whole number from 0 to %" PRId32, key, most);
    *out = (int32_t)count;
    return NEAP_OK;
}

static neap_status find_trees(reader *r) {
    const json_t *booster = member(r->learner, "gradient_booster");
    const char *name = text_member(booster, "name");
    if (strcmp(name, "gblinear") == 0)
        return unsupported(r,
                           "it is a linear model (gblinear), with no trees; train with booster=\"gbtree\"");
    if (strcmp(name, "dart") == 0)
        booster = member(booster, "gbtree");
    else if (strcmp(name, "gbtree") != 0)
        return malformed(r, "the booster's name must be \"gbtree\" or \"dart\", not \"%.60s\"", name);
    r->model = member(booster, "model");
    r->trees = member(r->model, "trees");
    r->tree_outputs = member(r->model, "tree_info");
    r->drop_weights = member(member(r->learner, "gradient_booster"), "weight_drop");
    if (member(r->learner, "learner_train_param"))
        return unsupported(r, "it has only the settings that save_config gives; " SAVE_AS_JSON);
    if (!json_is_array(r->trees))
        return malformed(r, "it has no array 'trees'");
    const size_t count = json_array_size(r->trees);
    int32_t claimed = (int32_t)count;
    TRY(read_count(r, member(r->model, "gbtree_model_param"), "num_trees", INT32_MAX, &claimed));
    if ((size_t)claimed != count)
        return malformed(r, "'num_trees' is %" PRId32 ", but 'trees' has %zu", claimed, count);
    if (json_array_size(r->tree_outputs) != count)
        return malformed(r, "'tree_info' must have an entry for each of the %zu trees", count);
    if (strcmp(name, "dart") == 0 && json_array_size(r->drop_weights) != count)
        return malformed(r, "'weight_drop' must have an entry for each of the %zu trees", count);
    r->parts.tree_count = (int64_t)count;
    return NEAP_OK;
}

static neap_status read_objective(reader *r) {
    const json_t *objective = member(r->learner, "objective");
    const char *name = text_member(objective, "name");
    if (!*name)
        return malformed(r, "it names no objective");
    r->parts.foreign = find_objective(name);
    if (!r->parts.foreign)
        return unsupported(r, "neap does not know how the objective '%.60s' turns scores into predictions",
                           name);
    const size_t length = json_dumpb(objective, nullptr, 0, JSON_COMPACT);
    char *text = length ? heap_alloc(length + 1, 1) : nullptr;
    r->parts.objective_json = text;
    return text && json_dumpb(objective, text, length, JSON_COMPACT) == length ? NEAP_OK
                                                                               : no_memory_for_json();
}

/* Before 1.3.1, the base score of binary:logitraw was a probability. */
static bool has_old_logit_base(const reader *r) {
    double version = 0;
    for (size_t i = 0; i < 3; i++)
        version = 100 * version + json_number_value(json_array_get(r->version, i));
    return version > 0 && version < 10301 && r->parts.foreign == find_objective("binary:logitraw");
}

/* One number for all outputs, or since XGBoost 3.1 a list, such as "[5E-1,2E0]". */
static neap_status read_bases(reader *r, const char *text) {
    const locale_t plain = plain_locale();
    float *bases = heap_alloc(r->parts.outputs, sizeof *bases);
    r->parts.bases = bases;
    if (!plain || !bases)
        return NEAP_NO_MEMORY;
    const bool is_list = *text == '[';
    const char *next = text + is_list;
    char *end;
    int32_t count = 0;
    for (;; next = end + 1) {
        bases[count++] = strtof_l(next, &end, plain);
        if (!is_list || end == next || *end != ',' || count == r->parts.outputs)
            break;
    }
    if (end == next || strcmp(end, is_list ? "]" : "") != 0 || (count > 1 && count < r->parts.outputs))
        return malformed(
            r, "'base_score' must be a string of one number, or of one for each output, not \"%.60s\"", text);
    if (has_old_logit_base(r))
        bases[0] = start_score(NEAP_BINARY, bases[0]);
    for (; count < r->parts.outputs; count++)
        bases[count] = bases[0];
    return NEAP_OK;
}

static neap_status read_sizes(reader *r) {
    const json_t *parameters = member(r->learner, "learner_model_param");
    int32_t classes = 0, targets = 1;
    TRY(read_count(r, parameters, "num_feature", INT32_MAX, &r->parts.columns));
    TRY(read_count(r, parameters, "num_class", NEAP_MAX_CLASSES, &classes));
    TRY(read_count(r, parameters, "num_target", NEAP_MAX_CLASSES, &targets));
    if (r->parts.columns == 0)
        return malformed(r, "'num_feature' is missing or 0");
    if (classes > 1 && targets > 1)
        return malformed(r, "it has both several classes and several targets");
    r->parts.outputs = (int32_t)max_i64(1, max_i64(classes, targets));
    return read_bases(r, text_member(parameters, "base_score"));
}

static neap_status read_names(reader *r) {
    const json_t *list = member(r->learner, "feature_names");
    const size_t count = json_array_size(list);
    if (count == 0)
        return NEAP_OK;
    if (count != (size_t)r->parts.columns)
        return malformed(r, "'feature_names' has %zu names for %" PRId32 " features", count,
                         r->parts.columns);
    const char **names = (const char **)heap_alloc(count, sizeof *names);
    r->parts.names = names;
    if (!names)
        return NEAP_NO_MEMORY;
    for (size_t c = 0; c < count; c++) {
        names[c] = json_string_value(json_array_get(list, c));
        if (!names[c])
            return malformed(r, "'feature_names' must hold only strings");
    }
    return NEAP_OK;
}

/* Before 1.6, XGBoost left num_parallel_tree out, and only these traces of it. */
static int32_t implied_parallel_trees(const reader *r, const json_t *attributes) {
    static const char key[] = "\"num_parallel_tree\":";
    const char *setting = strstr(text_member(attributes, "scikit_learn"), key);
    int64_t count = setting ? strtoll(setting + strlen(key), nullptr, 10) : 0;
    if (count == 0 && r->parts.outputs > 1)
        while (json_equal(json_array_get(r->tree_outputs, count), json_array_get(r->tree_outputs, 0)))
            count++;
    return (int32_t)max_i64(1, min_i64(count, r->parts.tree_count));
}

/* XGBoost saves the rounds that came after the best one too, and its scikit-learn models then ignore them. */
static neap_status choose_rounds(reader *r) {
    const json_t *attributes = member(r->learner, "attributes");
    r->parts.parallel_trees = implied_parallel_trees(r, attributes);
    TRY(read_count(r, member(r->model, "gbtree_model_param"), "num_parallel_tree", INT32_MAX,
                   &r->parts.parallel_trees));
    if (r->all_rounds || !member(attributes, "best_score"))
        return NEAP_OK;
    int32_t best = INT32_MAX;
    TRY(read_count(r, attributes, "best_iteration", INT32_MAX, &best));
    const int64_t each = max_i64(r->parts.parallel_trees, 1) * r->parts.outputs;
    const json_int_t listed_end =
        json_integer_value(json_array_get(member(r->model, "iteration_indptr"), (size_t)best + 1));
    if (listed_end > 0)
        r->parts.tree_count = min_i64(r->parts.tree_count, listed_end);
    else if (best < r->parts.tree_count / each)
        r->parts.tree_count = (best + 1) * each;
    return NEAP_OK;
}

typedef struct tree_reader {
    const reader *file;
    int64_t number;
    const json_t *tree;
    tree_node *nodes;
    size_t count;
} tree_reader;

static bool store_field(const json_t *value, field_type type, void *to) {
    const json_int_t integer = json_integer_value(value);
    if (type == FIELD_INTEGER)
        *(int32_t *)to = (int32_t)integer;
    else if (type == FIELD_FLAG)
        *(bool *)to = json_is_true(value) || integer != 0;
    else
        *(float *)to = json_is_null(value) ? NAN : (float)json_number_value(value);
    if (type == FIELD_REAL)
        return json_is_number(value) || json_is_null(value);
    return json_is_integer(value) ? integer == (int32_t)integer
                                  : type == FIELD_FLAG && json_is_boolean(value);
}

static neap_status read_field(const tree_reader *t, const node_field *field) {
    static const char *const kinds[] = {[FIELD_INTEGER] = "a whole number of 32 bits",
                                        [FIELD_FLAG] = "true, false, 1 or 0",
                                        [FIELD_REAL] = "a number"};
    const json_t *values = member(t->tree, field->key);
    if (!json_is_array(values))
        return malformed(t->file, "tree %" PRId64 " has no array '%s'", t->number, field->key);
    if (json_array_size(values) != t->count)
        return malformed(t->file, "tree %" PRId64 " has %zu entries in '%s', but %zu in 'left_children'",
                         t->number, json_array_size(values), field->key, t->count);
    for (size_t i = 0; i < t->count; i++)
        if (!store_field(json_array_get(values, i), field->type, (char *)&t->nodes[i] + field->offset))
            return malformed(t->file, "tree %" PRId64 ", node %zu: its entry in '%s' must be %s", t->number,
                             i, field->key, kinds[field->type]);
    return NEAP_OK;
}

static neap_status read_nodes(const tree_reader *t) {
    const reader *r = t->file;
    const json_t *parameters = member(t->tree, "tree_param"), *split_types = member(t->tree, "split_type");
    int32_t leaf_size = 1, claimed = (int32_t)t->count;
    TRY(read_count(r, parameters, "size_leaf_vector", INT32_MAX, &leaf_size));
    if (leaf_size > 1)
        return unsupported(r, "its leaves are vectors; train with multi_strategy=\"one_output_per_tree\"");
    for (size_t i = 0; i < json_array_size(split_types); i++)
        if (json_integer_value(json_array_get(split_types, i)) != 0)
            return unsupported(r,
                               "tree %" PRId64 " has categorical splits; give the categories as numbers or "
                               "one-hot columns, and train without enable_categorical",
                               t->number);
    for (int f = 0; f < NODE_FIELDS; f++)
        TRY(read_field(t, &node_fields[f]));
    TRY(read_count(r, parameters, "num_nodes", INT32_MAX, &claimed));
    if ((size_t)claimed != t->count)
        return malformed(r, "tree %" PRId64 " has %zu nodes, but its 'num_nodes' is %" PRId32, t->number,
                         t->count, claimed);
    return NEAP_OK;
}

/* Dart weighs each tree, which the leaves can do instead. */
static neap_status apply_drop_weight(const tree_reader *t) {
    const json_t *weight = json_array_get(t->file->drop_weights, t->number);
    if (weight && !json_is_number(weight))
        return malformed(t->file, "'weight_drop' must hold only numbers");
    for (size_t i = 0; weight && i < t->count; i++)
        if (is_leaf(&t->nodes[i]))
            t->nodes[i].value *= (float)json_number_value(weight);
    return NEAP_OK;
}

static size_t node_count(const reader *r, int64_t tree) {
    return json_array_size(member(json_array_get(r->trees, tree), "left_children"));
}

static neap_status read_trees(reader *r) {
    size_t total = 0;
    for (int64_t t = 0; t < r->parts.tree_count; t++)
        total += node_count(r, t);
    tree_place *places = heap_alloc(r->parts.tree_count, sizeof *places);
    tree_node *nodes = heap_alloc(total, sizeof *nodes);
    r->parts.trees = places;
    r->parts.nodes = nodes;
    if (!places || !nodes)
        return NEAP_NO_MEMORY;
    for (int64_t t = 0, first = 0; t < r->parts.tree_count; first += places[t++].node_count) {
        const tree_reader tree = {r, t, json_array_get(r->trees, t), nodes + first, node_count(r, t)};
        places[t] = (tree_place){.first_node = first, .node_count = (int32_t)tree.count};
        if (!store_field(json_array_get(r->tree_outputs, t), FIELD_INTEGER, &places[t].output))
            return malformed(r, "'tree_info' must hold only whole numbers of 32 bits");
        TRY(read_nodes(&tree));
        TRY(apply_drop_weight(&tree));
    }
    return NEAP_OK;
}

static neap_status read_learner(reader *r) {
    if (!json_is_object(r->learner))
        return damaged(r->from, "is not " A_MODEL ": it has no 'learner'; " SAVE_AS_JSON);
    TRY(find_trees(r));
    TRY(read_objective(r));
    TRY(read_sizes(r));
    TRY(read_names(r));
    TRY(choose_rounds(r));
    TRY(read_trees(r));
    const neap_status status = forest_new(r->from->context, &r->parts, r->out);
    return status == NEAP_INVALID ? malformed(r, "%s", neap_last_error_detail()) : status;
}

static neap_status read_model(const source *from, void *job) {
    reader *r = job;
    json_t *document;
    TRY(parse_document(from, &document));
    r->from = from;
    r->version = member(document, "version");
    r->learner = member(document, "learner");
    const neap_status status = read_learner(r);
    free((void *)r->parts.bases);
    free((void *)r->parts.names);
    free((void *)r->parts.trees);
    free((void *)r->parts.nodes);
    free((void *)r->parts.objective_json);
    json_decref(document);
    return status;
}

neap_status neap_forest_load(neap_context *context, const char *path, bool all_rounds, neap_forest **out) {
    reader r = {.all_rounds = all_rounds, .out = out};
    return error_in("load", read_from_file(context, path, read_model, &r));
}

neap_status neap_forest_decode(neap_context *context, const char *text, size_t length, bool all_rounds,
                               neap_forest **out) {
    reader r = {.all_rounds = all_rounds, .out = out};
    return error_in("decode", read_from_bytes(context, text, length, read_model, &r));
}
