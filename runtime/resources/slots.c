/* The persistent vector behind lists. */
#include "runtime/resources/slots.h"

#include "runtime/resources/list.h"

/* Narrow nodes, because each kept version of a list copies a path of them. */
enum { LEVEL_BITS = 4, FANOUT = 1 << LEVEL_BITS, MOST_LEVELS = 8 };
static_assert((int64_t)NEAP_MAX_LIST_LENGTH >> (LEVEL_BITS * MOST_LEVELS) == 0, "levels for every slot");

typedef struct slot_node {
    reference_count references;
    int used;
    nesting nesting;
    union {
        slot slots[FANOUT];
        struct slot_node *children[FANOUT]; /* such a node is allocated only this far */
    };
} slot_node;

static int place_in(int level, int64_t index) {
    return (int)(index >> (LEVEL_BITS * level)) & (FANOUT - 1);
}

static bool reaches(const slot_tree *tree, int64_t index) {
    return index >> (LEVEL_BITS * (tree->height + 1)) == 0;
}

static reference_count *references_of(slot content) {
    return content.row == NESTED_LIST ? &content.list->references : &content.tensor->references;
}

static void slot_retain(slot content) {
    if (content.held)
        reference_take(references_of(content));
}

static void slot_release(slot content) {
    if (content.row == NESTED_LIST)
        neap_list_release(content.list);
    else if (content.held)
        neap_release(content.tensor);
}

/* The rows of one tensor give their references back together. */
static void release_slots(const slot *slots) {
    for (int first = 0, end = 0; first < FANOUT; first = end) {
        while (end < FANOUT && slots[end].held == slots[first].held)
            end++;
        if (slots[first].held && end - first > 1)
            reference_drop_spares(references_of(slots[first]), end - first - 1);
        slot_release(slots[first]);
    }
}

static void node_release(slot_node *node, int level) {
    if (!node || !reference_drop(&node->references))
        return;
    if (level == 0)
        release_slots(node->slots);
    for (int i = 0; level > 0 && i < FANOUT; i++)
        node_release(node->children[i], level - 1);
    memory_free(node);
}

slot_tree slots_share(const slot_tree *tree) {
    if (tree->root)
        reference_take(&tree->root->references);
    return *tree;
}

void slots_release(const slot_tree *tree) {
    node_release(tree->root, tree->height);
}

static const slot_node *leaf_of(const slot_tree *tree, int64_t index) {
    const slot_node *node = reaches(tree, index) ? tree->root : nullptr;
    for (int level = tree->height; node && level > 0; level--)
        node = node->children[place_in(level, index)];
    return node;
}

slot slots_get(const slot_tree *tree, int64_t index) {
    const slot_node *leaf = leaf_of(tree, index);
    return leaf ? leaf->slots[place_in(0, index)] : (slot){{nullptr}, 0};
}

/* `index` lies within the node. */
static slot_run first_set(const slot_node *node, int level, int64_t index) {
    const int64_t below = ((int64_t)1 << (LEVEL_BITS * level)) - 1;
    for (int i = place_in(level, index); node && i < FANOUT; i++, index = (index | below) + 1) {
        const slot_run found = level > 0 ? first_set(node->children[i], level - 1, index)
                                         : (slot_run){index, node->slots[i].held != nullptr, node->slots[i]};
        if (found.count > 0)
            return found;
    }
    return (slot_run){.first = NO_MORE_SLOTS};
}

slot_run slots_run_from(const slot_tree *tree, int64_t index) {
    slot_run run = first_set(reaches(tree, index) ? tree->root : nullptr, tree->height, index);
    if (run.count == 0 || run.start.row < 0)
        return run;
    const int64_t row_less_index = run.start.row - run.first;
    index = run.first + 1;
    for (const slot_node *leaf; (leaf = leaf_of(tree, index));) {
        int place = place_in(0, index);
        for (; place < FANOUT && leaf->slots[place].held == run.start.held &&
               leaf->slots[place].row == index + row_less_index;
             place++)
            index++;
        if (place < FANOUT)
            break;
    }
    run.count = index - run.first;
    return run;
}

nesting slots_nesting(const slot_tree *tree) {
    return tree->root ? tree->root->nesting : (nesting){0, 0};
}

static void measure_nesting(slot_node *node, int level) {
    node->nesting = (nesting){0, 0};
    for (int i = 0; i < FANOUT; i++) {
        nesting part = {0, 0};
        if (level > 0 && node->children[i])
            part = node->children[i]->nesting;
        else if (level == 0 && node->slots[i].row == NESTED_LIST)
            part = list_extent(node->slots[i].list);
        node->nesting.depth = (int)max_i64(node->nesting.depth, part.depth);
        node->nesting.slots += part.slots;
    }
}

/* A copy of `original`, or an empty node. */
static slot_node *node_new(account *payer, int level, const slot_node *original) {
    slot_node *node =
        memory_new(payer, level == 0 ? sizeof *node : offsetof(slot_node, children) + sizeof node->children);
    if (!node)
        return nullptr;
    atomic_init(&node->references, 1);
    if (!original)
        return node;
    node->used = original->used;
    node->nesting = original->nesting;
    for (int i = 0; i < FANOUT; i++) {
        if (level == 0)
            slot_retain(node->slots[i] = original->slots[i]);
        else if ((node->children[i] = original->children[i]))
            reference_take(&node->children[i]->references);
    }
    return node;
}

static neap_status grow_to(slot_tree *tree, account *payer, int64_t index) {
    for (; !reaches(tree, index); tree->height++) {
        if (!tree->root)
            continue;
        slot_node *above = node_new(payer, tree->height + 1, nullptr);
        if (!above)
            return NEAP_NO_MEMORY;
        above->children[0] = tree->root;
        above->used = 1;
        above->nesting = tree->root->nesting;
        tree->root = above;
    }
    return NEAP_OK;
}

/* Makes each node down to a slot this tree's alone, and gives them by level. */
static neap_status own_path(slot_tree *tree, account *payer, int64_t index, slot_node **path) {
    slot_node **link = &tree->root, *parent = nullptr;
    for (int level = tree->height;; level--) {
        slot_node *node = *link;
        if (!node || !reference_is_only(&node->references)) {
            slot_node *own = node_new(payer, level, node);
            if (!own)
                return NEAP_NO_MEMORY;
            if (parent && !node)
                parent->used++;
            node_release(node, level);
            *link = node = own;
        }
        path[level] = parent = node;
        if (level <= 0)
            return NEAP_OK;
        link = &node->children[place_in(level, index)];
    }
}

/* For slots within one leaf. */
static neap_status put_in_leaf(slot_tree *tree, account *payer, int64_t index, int count, slot content) {
    slot_node *path[MOST_LEVELS];
    TRY(grow_to(tree, payer, index));
    TRY(own_path(tree, payer, index, path));
    slot *place = &path[0]->slots[place_in(0, index)];
    const bool nests = content.row == NESTED_LIST || place->row == NESTED_LIST;
    if (content.held)
        reference_take_several(references_of(content), count);
    for (int i = 0; i < count; i++) {
        path[0]->used += (content.held != nullptr) - (place[i].held != nullptr);
        slot_release(place[i]);
        place[i] = (slot){{content.held}, content.row + i};
    }
    if (nests)
        for (int level = 0; level <= tree->height; level++)
            measure_nesting(path[level], level);
    for (int level = 0; level <= tree->height && path[level]->used == 0; level++) {
        memory_free(path[level]);
        if (level == tree->height) {
            tree->root = nullptr;
        } else {
            path[level + 1]->children[place_in(level + 1, index)] = nullptr;
            path[level + 1]->used--;
        }
    }
    return NEAP_OK;
}

neap_status slots_put(slot_tree *tree, account *payer, slot_run run) {
    for (int count; run.count > 0; run.count -= count, run.first += count, run.start.row += count) {
        count = (int)min_i64(run.count, FANOUT - place_in(0, run.first));
        TRY(put_in_leaf(tree, payer, run.first, count, run.start));
    }
    return NEAP_OK;
}

bool slots_try_adopt(const slot_tree *tree, int64_t index, neap_tensor *tensor, int64_t row) {
    slot_node *node = reaches(tree, index) ? tree->root : nullptr;
    for (int level = tree->height; node && reference_is_only(&node->references); level--) {
        if (level > 0) {
            node = node->children[place_in(level, index)];
            continue;
        }
        slot *place = &node->slots[place_in(0, index)];
        if (place->held)
            return false;
        *place = (slot){.tensor = tensor, .row = row};
        node->used++;
        return true;
    }
    return false;
}
