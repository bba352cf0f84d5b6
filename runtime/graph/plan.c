/* Turns a key into nodes, and runs the passes over them. */
#include "runtime/graph/plan.h"

#include "kernels/calls.h"
#include "kernels/grid.h"
#include "runtime/core/heap.h"
#include "runtime/core/pool.h"

enum { BLOCK_BYTES = 16 << 10 };

typedef struct plan_block {
    struct plan_block *previous;
    size_t used, capacity;
    alignas(max_align_t) char bytes[];
} plan_block;

void *plan_alloc(plan *owner, size_t count, size_t size) {
    const size_t bytes = round_up((int64_t)(count * size), sizeof(max_align_t));
    plan_block *block = owner->blocks;
    if (!block || bytes > block->capacity - block->used) {
        const size_t capacity = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
        if (!(block = heap_alloc(1, sizeof *block + capacity))) {
            owner->lacks_memory = true;
            return nullptr;
        }
        *block = (plan_block){owner->blocks, 0, capacity};
        owner->blocks = block;
    }
    block->used += bytes;
    return block->bytes + block->used - bytes;
}

void plan_free(plan *freed) {
    while (freed && freed->blocks) {
        plan_block *block = freed->blocks;
        freed->blocks = block->previous;
        free(block);
    }
    free(freed);
}

static const int64_t *read_operand(plan *p, const int64_t *key, operand *out) {
    const operand_word *word = (const operand_word *)key;
    key = (const int64_t *)(word + 1);
    *out = (operand){word->slot,
                     word->slot == NO_SLOT ? NO_SLOT : p->slots[word->slot].buffer,
                     word->written,
                     word->offset,
                     {.dtype = word->dtype, .device = word->device, .rank = word->rank}};
    for (int d = 0; d < word->rank; d++) {
        out->layout.shape[d] = *key++;
        out->layout.strides[d] = *key++;
    }
    layout_refresh(&out->layout);
    return key;
}

static bool can_fail(const node *n) {
    const kernel_id id = n->id;
    return n->op->checks_data || id == KERNEL_ROW_CROSS_ENTROPY || id == KERNEL_MULTINOMIAL ||
           id == KERNEL_SPARSE_POSITIONS || id == KERNEL_SPARSE_SURVEY ||
           ((id == KERNEL_MOD || id == KERNEL_FLOOR_DIV) && !dtype_is_float(n->operand_dtype));
}

static bool is_made_here(const plan_slot *slot) {
    return slot->kind == SLOT_TEMPORARY || slot->kind == SLOT_RESULT;
}

static const int64_t *read_node(plan *p, const int64_t *key, node *n) {
    const call_word *word = (const call_word *)key;
    *n = (node){word->op,
                word->op->kernel,
                p->node_count,
                word->device,
                word->operand_dtype,
                word->input_count,
                word->output_count,
                .has_plain_attrs = word->has_plain_attrs,
                .plain_attrs = word->plain_attrs};
    n->checks_data = can_fail(n);
    if (!(n->operands = plan_alloc(p, operand_count(n), sizeof *n->operands)))
        return nullptr;
    key = (const int64_t *)(word + 1);
    for (operand *o = n->operands; o < n->operands + operand_count(n); o++) {
        key = read_operand(p, key, o);
        plan_slot *slot = o->written ? &p->slots[o->buffer] : nullptr;
        if (slot && is_made_here(slot) && slot->bytes == 0) {
            slot->bytes = layout_bytes(&o->layout);
            slot->device = o->layout.device;
        } else if (slot && o->layout.numel > 0) {
            n->in_place = true;
        }
    }
    return key;
}

static void read_key(plan *p, const recording *recorded) {
    p->slot_count = (int)recorded->slot_count;
    p->recorded_count = (int)recorded->call_count;
    int64_t *key = plan_alloc(p, p->key_length, sizeof *key);
    node *nodes = plan_alloc(p, p->recorded_count, sizeof *nodes);
    p->nodes = plan_alloc(p, p->recorded_count, sizeof(void *));
    p->slots = plan_alloc(p, p->slot_count, sizeof *p->slots);
    if (p->lacks_memory)
        return;
    p->key = p->key_length > 0 ? memcpy(key, recorded->key, p->key_length * sizeof *key) : key;
    for (int i = 0; i < p->slot_count; i++)
        p->slots[i] = (plan_slot){.kind = recorded->slots[i].kind, .buffer = recorded->slots[i].buffer};
    for (const int64_t *next = key; next && p->node_count < p->recorded_count; p->node_count++)
        next = read_node(p, next, p->nodes[p->node_count] = &nodes[p->node_count]);
}

static void count_mentions(plan *p, const node *n, int place) {
    FOR_OPERANDS (o, n) {
        plan_slot *slot = &p->slots[o->buffer];
        if (o->written && is_made_here(slot) && slot->made_by < 0) {
            slot->made_by = place;
        } else {
            slot->mentions++;
            slot->is_written |= o->written;
        }
    }
    if (n->attached)
        count_mentions(p, n->attached, place);
}

void plan_refresh(plan *p) {
    const int count = p->node_count;
    p->node_count = 0;
    for (plan_slot *slot = p->slots; slot < p->slots + p->slot_count; slot++) {
        slot->made_by = -1;
        slot->mentions = slot->is_written = 0;
    }
    for (int i = 0; i < count; i++)
        if (p->nodes[i]) {
            count_mentions(p, p->nodes[i], p->node_count);
            p->nodes[p->node_count++] = p->nodes[i];
        }
}

bool same_operand(const operand *a, const operand *b) {
    return a->slot == b->slot && a->offset == b->offset && a->layout.dtype == b->layout.dtype &&
           same_shape(&a->layout, &b->layout) &&
           memcmp(a->layout.strides, b->layout.strides, a->layout.rank * sizeof *a->layout.strides) == 0;
}

bool nodes_conflict(const node *a, const node *b) {
    FOR_OPERANDS (first, a)
        FOR_OPERANDS (second, b)
            if (first->buffer == second->buffer && (first->written || second->written))
                return true;
    return (a->attached && nodes_conflict(a->attached, b)) || (b->attached && nodes_conflict(a, b->attached));
}

static bool as_matrix(const neap_layout *layout, const neap_layout *whole, int split, neap_layout *out) {
    *out = *layout;
    for (int side = 0; side < 2 && layout->rank > 0; side++) {
        grid g;
        grid_start(&g, 1);
        for (int d = side ? split : 0; d < (side ? whole->rank : split); d++)
            grid_add(&g, &(grid_axis){whole->shape[d], {layout_broadcast_stride(layout, whole->rank, d)}});
        if (g.rank > 1)
            return false;
        out->rank = 2;
        out->shape[side] = grid_cells(&g);
        out->strides[side] = g.rank > 0 ? g.axes[0].strides[0] : 0;
    }
    layout_refresh(out);
    return true;
}

bool group_as_matrices(node *group, int split) {
    const neap_layout whole = output_of(group, 0)->layout;
    neap_layout matrices[FUSED_MAX_OPERANDS];
    for (int k = 0; k < operand_count(group); k++)
        if (whole.rank == 0 || !as_matrix(&group->operands[k].layout, &whole, split, &matrices[k]))
            return false;
    for (int k = 0; k < operand_count(group); k++)
        group->operands[k].layout = matrices[k];
    return true;
}

/* A group of one that nothing took in is quicker as the op that it was. */
static void undo_lone_groups(plan *p) {
    for (int i = 0; i < p->node_count; i++)
        p->nodes[i] = p->nodes[i]->alone ? p->nodes[i]->alone : p->nodes[i];
}

static void estimate_length(plan *p) {
    double work = 0;
    for (int i = 0; i < p->node_count; i++) {
        const node *n = p->nodes[i];
        const neap_layout *operands[] = {&n->operands[0].layout, &n->operands[n->input_count > 1].layout};
        const double products =
            n->output_count > 0 ? multiply_adds(n->id, operands, &output_of(n, 0)->layout) : 0;
        work += n->device == NEAP_CPU ? products / 4 : 0;
        FOR_OPERANDS (o, n)
            if (n->device == NEAP_CPU && o->written)
                work += (double)o->layout.numel;
    }
    p->is_long = work >= WAKING_WORK;
}

neap_status plan_new(const recording *recorded, size_t key_length, plan **out) {
    static void (*const passes[])(plan *) = {merge_common_calls,   remove_dead_code, fuse_elementwise,
                                             fuse_into_reductions, fuse_epilogues,   undo_lone_groups,
                                             plan_memory,          estimate_length};
    plan *p = heap_alloc(1, sizeof *p);
    if (!p)
        return NEAP_NO_MEMORY;
    p->key_length = key_length;
    read_key(p, recorded);
    for (size_t i = 0; i < sizeof passes / sizeof *passes && !p->lacks_memory; i++) {
        plan_refresh(p);
        passes[i](p);
    }
    if (p->lacks_memory) {
        plan_free(p);
        return NEAP_NO_MEMORY;
    }
    *out = p;
    return NEAP_OK;
}
