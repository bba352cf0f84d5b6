/* Makes a forest from parts that may be anything: afterwards no walk can loop or leave its tables. */
#include "runtime/boost/model.h"

#include "runtime/core/heap.h"
#include "runtime/io/text.h"
#include "runtime/resources/object.h"

enum { UNREACHED = -2, ROOT_PARENT = -1 };

/* Messages number trees, nodes and features from 0, as a model file does. */
#define bad_node(tree, node, format, ...) \
    invalid("tree %" PRId64 ", node %" PRId32 ": " format, tree, node, ##__VA_ARGS__)

typedef struct tree_copy {
    int64_t number;
    const tree_node *from;
    int32_t count;
    int32_t *parents; /* by place in `from` */
    int32_t *queue;   /* places in `from`, in the order of the copy */
    int32_t reached;
} tree_copy;

static neap_status reach(tree_copy *copy, int32_t parent, int32_t child) {
    if (child < 0 || child >= copy->count)
        return bad_node(copy->number, parent, "its child %" PRId32 " is outside 0..%" PRId32, child,
                        copy->count - 1);
    if (copy->parents[child] == UNREACHED) {
        copy->parents[child] = parent;
        copy->queue[copy->reached++] = child;
        return NEAP_OK;
    }
    for (int32_t above = parent; above != ROOT_PARENT; above = copy->parents[above])
        if (above == child)
            return bad_node(copy->number, parent, "its child %" PRId32 " leads back to it, which is a cycle",
                            child);
    return bad_node(copy->number, parent, "its child %" PRId32 " is already a child of node %" PRId32, child,
                    copy->parents[child]);
}

static neap_status copy_tree(tree_copy *copy, int64_t columns, tree_node *to) {
    for (int32_t i = 0; i < copy->count; i++)
        copy->parents[i] = i ? UNREACHED : ROOT_PARENT;
    copy->queue[0] = 0;
    copy->reached = 1;
    for (int32_t i = 0; i < copy->reached; i++) {
        const int32_t place = copy->queue[i];
        const tree_node *node = &copy->from[place];
        to[i] = *node;
        if (node->left == NO_CHILD && node->right == NO_CHILD) {
            if (!isfinite(node->value))
                return bad_node(copy->number, place, "the leaf's score is not a finite number");
            to[i].column = 0;
            continue;
        }
        if (node->column < 0 || node->column >= columns)
            return bad_node(copy->number, place, "the feature index %" PRId32 " is outside 0..%" PRId64,
                            node->column, columns - 1);
        if (isnan(node->value))
            return bad_node(copy->number, place, "the threshold is NaN");
        to[i].left = copy->reached;
        to[i].right = copy->reached + 1;
        TRY(reach(copy, place, node->left));
        TRY(reach(copy, place, node->right));
    }
    return NEAP_OK;
}

static neap_status copy_trees(const forest_parts *parts, neap_forest *forest) {
    int64_t total = 0, largest = 0;
    for (int64_t t = 0; t < parts->tree_count; t++) {
        const tree_place *tree = &parts->trees[t];
        if (tree->node_count < 1)
            return invalid("tree %" PRId64 " has no nodes", t);
        if (tree->output < 0 || tree->output >= parts->outputs)
            return invalid("tree %" PRId64 " adds to output %" PRId32 ", which is outside 0..%" PRId32, t,
                           tree->output, parts->outputs - 1);
        total += tree->node_count;
        largest = max_i64(largest, tree->node_count);
    }
    forest->trees = heap_alloc(parts->tree_count, sizeof *forest->trees);
    forest->nodes = heap_alloc(total, sizeof *forest->nodes);
    int32_t *room = heap_alloc(2 * largest, sizeof *room);
    neap_status status = forest->trees && forest->nodes && room ? NEAP_OK : NEAP_NO_MEMORY;
    for (int64_t t = 0; t < parts->tree_count && !status; t++) {
        const tree_place *tree = &parts->trees[t];
        tree_copy copy = {t, parts->nodes + tree->first_node, tree->node_count, room, room + largest, 0};
        status = copy_tree(&copy, parts->columns, forest->nodes + forest->node_count);
        forest->trees[t] = (tree_place){forest->node_count, copy.reached, tree->output};
        forest->node_count += copy.reached;
    }
    free(room);
    return status;
}

static neap_status copy_text(const char *text, char **out) {
    const size_t size = strlen(text) + 1;
    *out = heap_alloc(size, 1);
    if (!*out)
        return NEAP_NO_MEMORY;
    memcpy(*out, text, size);
    return NEAP_OK;
}

neap_status copy_column_names(const char *const *names, int64_t columns, const char *const **out) {
    size_t bytes = columns * sizeof *names;
    for (int64_t c = 0; c < columns; c++) {
        if (!names[c])
            return invalid("the name of column %" PRId64 " is a null pointer", c + 1);
        const size_t length = strlen(names[c]);
        if (text_valid_length(names[c], length) != length)
            return invalid("the name of column %" PRId64 " must be UTF-8 text", c + 1);
        bytes += length + 1;
    }
    char **copies = heap_alloc(bytes, 1);
    if (!copies)
        return NEAP_NO_MEMORY;
    char *text = (char *)(copies + columns);
    for (int64_t c = 0; c < columns; c++)
        text = stpcpy(copies[c] = text, names[c]) + 1;
    *out = (const char *const *)copies;
    return NEAP_OK;
}

static neap_status fill(neap_context *context, const forest_parts *parts, neap_forest *forest) {
    const forest_objective *objective = parts->foreign ? parts->foreign : own_objective(parts->objective);
    forest->objective = objective;
    forest->parallel_trees = parts->parallel_trees > 1 ? parts->parallel_trees : 1;
    forest->info = (neap_forest_info){objective->own_name ? objective->own_name : objective->file_name,
                                      parts->columns, parts->outputs, parts->tree_count, nullptr};
    forest->bases = heap_alloc(parts->outputs, sizeof *forest->bases);
    if (!forest->bases)
        return NEAP_NO_MEMORY;
    memcpy(forest->bases, parts->bases, parts->outputs * sizeof *forest->bases);
    if (parts->objective_json)
        TRY(copy_text(parts->objective_json, &forest->objective_json));
    if (parts->names)
        TRY(copy_column_names(parts->names, parts->columns, &forest->info.names));
    TRY(copy_trees(parts, forest));
    return forest_pack(context, forest);
}

neap_status forest_new(neap_context *context, const forest_parts *parts, neap_forest **out) {
    if (parts->columns < 1)
        return invalid("a model needs at least one column");
    if (parts->outputs < 1 || parts->outputs > NEAP_MAX_CLASSES)
        return invalid("a model has 1 to %d outputs, not %" PRId32, NEAP_MAX_CLASSES, parts->outputs);
    neap_forest *forest = heap_alloc(1, sizeof *forest);
    if (!forest)
        return NEAP_NO_MEMORY;
    forest->references = 1;
    const neap_status status = fill(context, parts, forest);
    if (status)
        neap_forest_release(forest);
    else
        *out = forest;
    return status;
}

neap_forest *forest_retain(neap_forest *forest) {
    reference_take(&forest->references);
    return forest;
}

void neap_forest_release(neap_forest *forest) {
    if (!forest || !reference_drop(&forest->references))
        return;
    free((void *)forest->info.names);
    free(forest->objective_json);
    free(forest->bases);
    free(forest->trees);
    free(forest->nodes);
    neap_release(forest->table);
    neap_release(forest->gpu_table);
    free(forest);
}

const neap_forest_info *neap_forest_info_of(const neap_forest *forest) {
    return &forest->info;
}

int64_t forest_bytes(const neap_forest *forest) {
    return layout_bytes(&forest->table->layout) + forest->node_count * (int64_t)sizeof *forest->nodes;
}
