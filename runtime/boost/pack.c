/* Lays a forest out as the table that kernels/forest.h describes. */
#include "kernels/forest.h"
#include "runtime/boost/model.h"
#include "runtime/core/heap.h"

#define WORDS(type) ((int64_t)(sizeof(type) / sizeof(int32_t)))

enum { MOST_USED_COLUMNS = INT32_MAX / (2 * FOREST_BLOCK) };

typedef struct packer {
    const neap_forest *forest;
    int32_t *columns; /* that are used, ascending */
    int32_t used_columns;
    uint32_t *places; /* by node of the tree at hand */
    int32_t *table;
    int64_t words; /* so far */
} packer;

static int by_value(const void *a, const void *b) {
    const int32_t first = *(const int32_t *)a, second = *(const int32_t *)b;
    return (first > second) - (first < second);
}

/* By sorting, since the count of columns is only a file's claim, and may be huge. */
static void find_used_columns(packer *p) {
    int64_t splits = 0;
    for (int64_t i = 0; i < p->forest->node_count; i++)
        if (!is_leaf(&p->forest->nodes[i]))
            p->columns[splits++] = p->forest->nodes[i].column;
    qsort(p->columns, splits, sizeof *p->columns, by_value);
    for (int64_t i = 0; i < splits; i++)
        if (i == 0 || p->columns[i] != p->columns[p->used_columns - 1])
            p->columns[p->used_columns++] = p->columns[i];
}

/* Counts no further than `most`. */
static int depth_below(const tree_node *nodes, int32_t place, int most) {
    if (most == 0 || is_leaf(&nodes[place]))
        return 0;
    return 1 + (int)max_i64(depth_below(nodes, nodes[place].left, most - 1),
                            depth_below(nodes, nodes[place].right, most - 1));
}

static int64_t crown_words(int depth) {
    return (((int64_t)1 << depth) - 1) * WORDS(packed_test) + ((int64_t)1 << depth);
}

/* Splits, a word that makes the leaves' places odd, leaves, and the crown. No split straddles a cache line.
 */
static int64_t tree_words(const neap_forest *forest, const tree_place *tree) {
    const int depth = depth_below(forest->nodes + tree->first_node, 0, DEEPEST_CROWN);
    return round_up(tree->node_count * WORDS(packed_node) + 1 + crown_words(depth), WORDS(packed_node));
}

static packed_node pack_node(const packer *p, const tree_node *node, uint32_t place) {
    int32_t bits;
    memcpy(&bits, &node->value, sizeof bits);
    if (is_leaf(node))
        return (packed_node){{0, INT32_MAX}, {place, bits}};
    const int32_t *used = bsearch(&node->column, p->columns, p->used_columns, sizeof *used, by_value);
    const uint32_t slot = used - p->columns, left = p->places[node->left], right = p->places[node->right];
    if (node->missing_goes_left)
        return (packed_node){{slot * FOREST_BLOCK, forest_key(bits, false) - 1}, {left, right}};
    return (packed_node){{(p->used_columns + slot) * FOREST_BLOCK, forest_key(bits, true)}, {right, left}};
}

static void pack_crown(int32_t *table, const packed_tree *tree, int position, uint32_t place) {
    const packed_node *node = node_at(table, place);
    const int tests = (1 << tree->crown_depth) - 1;
    if (position >= tests) {
        table[tree->crown + tests + position] = (int32_t)(tree->goes_on ? place : node->places[1]);
        return;
    }
    ((packed_test *)(table + tree->crown))[position] = node->test;
    pack_crown(table, tree, 2 * position + 1, node->places[0]);
    pack_crown(table, tree, 2 * position + 2, node->places[!is_leaf_place(place)]);
}

static packed_tree pack_tree(packer *p, const tree_place *tree) {
    const tree_node *nodes = p->forest->nodes + tree->first_node;
    uint32_t next_split = p->words, next_leaf = next_split + tree->node_count / 2 * WORDS(packed_node) + 1;
    for (int32_t i = 0; i < tree->node_count; i++) {
        uint32_t *next = is_leaf(&nodes[i]) ? &next_leaf : &next_split;
        p->places[i] = *next;
        *next += WORDS(packed_node);
    }
    for (int32_t i = 0; i < tree->node_count; i++)
        *(packed_node *)(p->table + p->places[i]) = pack_node(p, &nodes[i], p->places[i]);
    const int depth = depth_below(nodes, 0, DEEPEST_CROWN + 1);
    const packed_tree packed = {p->places[0], next_leaf, (int32_t)min_i64(depth, DEEPEST_CROWN),
                                depth > DEEPEST_CROWN};
    pack_crown(p->table, &packed, 0, packed.root);
    p->words += tree_words(p->forest, tree);
    return packed;
}

static neap_status pack_outputs(const neap_forest *forest, packed_output *outputs) {
    const forest_link link = forest->objective->link;
    for (int64_t k = 0; k < forest->info.outputs; k++) {
        const float base = forest->bases[k];
        outputs[k].start = link == LINK_EXP
                               ? logf(base)
                               : start_score(link == LINK_SIGMOID ? NEAP_BINARY : NEAP_REGRESSION, base);
        if (!isfinite(base) || (base < 0 && (link == LINK_EXP || link == LINK_SIGMOID)) ||
            (base > 1 && link == LINK_SIGMOID))
            return invalid("the base score %s is not one that the objective '%s' can have",
                           value_text(neap_real(base)).text, forest->objective->file_name);
    }
    return NEAP_OK;
}

/* A counting sort, in which each `end_tree` climbs from its output's first tree. */
static void pack_trees(packer *p, packed_output *outputs) {
    const neap_forest *forest = p->forest;
    for (int64_t t = 0; t < forest->info.trees; t++)
        if (forest->trees[t].output + 1 < forest->info.outputs)
            outputs[forest->trees[t].output + 1].end_tree++;
    for (int64_t k = 1; k < forest->info.outputs; k++)
        outputs[k].end_tree += outputs[k - 1].end_tree;
    for (int64_t t = 0; t < forest->info.trees; t++)
        ((packed_tree *)p->table)[outputs[forest->trees[t].output].end_tree++] =
            pack_tree(p, &forest->trees[t]);
}

static neap_status pack(neap_context *context, packer *p, neap_forest *forest) {
    find_used_columns(p);
    p->words = round_up(forest->info.trees * WORDS(packed_tree) +
                            forest->info.outputs * WORDS(packed_output) + p->used_columns,
                        WORDS(packed_node));
    int64_t words = p->words;
    for (int64_t t = 0; t < forest->info.trees; t++)
        words += tree_words(forest, &forest->trees[t]);
    if (words > INT32_MAX || p->used_columns > MOST_USED_COLUMNS)
        return invalid("the model is too large: it may take 8 GiB, and split on %d columns",
                       MOST_USED_COLUMNS);
    TRY(neap_empty(context, NEAP_INT32, NEAP_CPU, 1, &words, &forest->table));
    p->table = memset(forest->table->layout.data, 0, words * sizeof *p->table);
    forest->attrs = (forest_attrs){forest->objective->link, (int32_t)forest->info.outputs, p->used_columns,
                                   (int32_t)forest->info.trees};
    memcpy((int32_t *)packed_columns(&forest->attrs, p->table), p->columns,
           p->used_columns * sizeof *p->columns);
    packed_output *outputs = (packed_output *)packed_outputs(&forest->attrs, p->table);
    pack_trees(p, outputs);
    return pack_outputs(forest, outputs);
}

neap_status forest_pack(neap_context *context, neap_forest *forest) {
    packer p = {.forest = forest,
                .columns = heap_alloc(forest->node_count, sizeof *p.columns),
                .places = heap_alloc(forest->node_count, sizeof *p.places)};
    const neap_status status = p.columns && p.places ? pack(context, &p, forest) : NEAP_NO_MEMORY;
    free(p.columns);
    free(p.places);
    return status;
}
