/* Writes a sapling out: as tables for the kernel that moves rows down, and as a forest's nodes. */
#include <float.h>

#include "runtime/boost/sapling.h"
#include "runtime/core/heap.h"

static split_rule rule_of(const bud *own, int32_t node) {
    const uint8_t shift = !own->best.missing_goes_left;
    if (!own->children[0])
        return (split_rule){.next = {node, node}};
    return (split_rule){
        own->best.column, shift, own->best.first_right_bin - shift, {own->children[0], own->children[1]}};
}

neap_tensor *sapling_rules(builder *b, const sapling *tree) {
    neap_tensor *rules =
        matrix_of(b, NEAP_INT32, 2 * tree->end, sizeof(split_rule) / sizeof(int32_t), nullptr);
    for (int32_t i = 0; rules && i < tree->end; i++) {
        split_rule *table = (split_rule *)node_zero_of(&rules->layout);
        table[i] = table[~i] = rule_of(&tree->buds[i], i);
        for (int side = 0; side < 2; side++)
            table[~i].next[side] = ~table[i].next[side];
    }
    return moved(b, rules, tree->booster->device);
}

static float leaf_value(const sapling *tree, const bud *leaf) {
    return (float)(tree->booster->options.learning_rate * node_weight(&tree->booster->options, leaf->total));
}

neap_tensor *sapling_values(builder *b, const sapling *tree) {
    neap_tensor *values = matrix_of(b, NEAP_FLOAT32, 2 * tree->end, 1, nullptr);
    for (int64_t i = 0; values && i < tree->end; i++) {
        float *table = (float *)node_zero_of(&values->layout);
        table[i] = table[~i] = leaf_value(tree, &tree->buds[i]);
        if (!isfinite(table[i]))
            return builder_fail(b, "a leaf's score is infinite (raise 'lambda', or lower 'learning_rate')");
    }
    return moved(b, values, tree->booster->device);
}

/* Breadth first, as XGBoost has them. Until a node is reached, `left` holds the number of its bud. */
neap_status sapling_append(const sapling *tree, int64_t output, tree_list *list) {
    TRY(heap_reserve(&list->trees, &list->tree_capacity, list->tree_count + 1, sizeof *list->trees));
    TRY(heap_reserve(&list->nodes, &list->node_capacity, list->node_count + tree->end, sizeof *list->nodes));

    tree_node *nodes = list->nodes + list->node_count;
    nodes[0].left = 0;
    for (int32_t place = 0, count = 1; place < count; place++) {
        const bud *own = &tree->buds[nodes[place].left];
        tree_node node = {NO_CHILD, NO_CHILD, .value = leaf_value(tree, own),
                          .weight = (float)node_weight(&tree->booster->options, own->total),
                          .cover = (float)fmin(own->total.hessian, FLT_MAX)};
        if (own->children[0]) {
            nodes[node.left = count++].left = own->children[0];
            nodes[node.right = count++].left = own->children[1];
            node.column = own->best.column;
            node.missing_goes_left = own->best.missing_goes_left;
            node.value = edges_of(tree->booster, node.column)[own->best.first_right_bin];
            node.gain = (float)fmin(own->best.gain, FLT_MAX);
        }
        nodes[place] = node;
    }
    list->trees[list->tree_count++] =
        (tree_place){(int64_t)list->node_count, (int32_t)tree->end, (int32_t)output};
    list->node_count += tree->end;
    return NEAP_OK;
}
