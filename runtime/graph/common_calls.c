/* Does a call once where it was recorded twice. A call that draws, writes in place or takes a number is never
 * equal to another: its numbers are not in the key. */
#include "kernels/keys.h"
#include "runtime/graph/plan.h"

typedef struct search {
    plan *p;
    int *last_written; /* by buffer: the node that last did */
    int *stands_for;   /* by slot: an earlier one that has the same values */
    int *table;        /* of nodes, from 1 */
    uint64_t mask;
} search;

/* What a later write changes, or the caller keeps, needs memory of its own. */
static bool can_share_outputs(const plan *p, const node *n, bool is_second) {
    bool can = n->has_plain_attrs && !n->in_place;
    for (int i = 0; can && i < n->output_count; i++) {
        const plan_slot *slot = &p->slots[output_of(n, i)->buffer];
        can =
            !slot->is_written && (slot->kind == SLOT_TEMPORARY || (slot->kind == SLOT_RESULT && !is_second));
    }
    return can;
}

static bool repeats(const search *s, int earlier, const node *n) {
    const node *first = s->p->nodes[earlier];
    bool same = first->id == n->id && first->plain_attrs == n->plain_attrs && first->device == n->device &&
                first->operand_dtype == n->operand_dtype && first->input_count == n->input_count &&
                first->output_count == n->output_count;
    for (int k = 0; same && k < n->input_count; k++)
        same = same_operand(&first->operands[k], &n->operands[k]) &&
               (n->operands[k].slot == NO_SLOT || s->last_written[n->operands[k].buffer] < earlier);
    for (int k = 0; same && k < n->output_count; k++)
        same = output_of(first, k)->layout.dtype == output_of(n, k)->layout.dtype &&
               same_shape(&output_of(first, k)->layout, &output_of(n, k)->layout);
    return same;
}

/* One node to a place: a newer one takes it over, so the search never lengthens. */
static int *place_of(const search *s, const node *n) {
    uint64_t hash = pair_hash(n->id, n->plain_attrs);
    for (int k = 0; k < n->input_count; k++)
        hash = pair_hash(hash, n->operands[k].slot + (n->operands[k].offset << 20));
    return &s->table[hash >> 32 & s->mask];
}

void merge_common_calls(plan *p) {
    const uint64_t places = (uint64_t)32 << (63 - __builtin_clzll(p->node_count | 1));
    const search s = {p, plan_alloc(p, p->slot_count, sizeof(int)), plan_alloc(p, p->slot_count, sizeof(int)),
                      plan_alloc(p, places, sizeof(int)), places - 1};
    for (int i = 0; i < p->slot_count && !p->lacks_memory; i++) {
        s.last_written[i] = -1;
        s.stands_for[i] = i;
    }
    for (int i = 0; i < p->node_count && !p->lacks_memory; i++) {
        node *n = p->nodes[i];
        FOR_OPERANDS (o, n)
            if (s.stands_for[o->slot] != o->slot)
                o->slot = o->buffer = s.stands_for[o->slot];
        int *place = can_share_outputs(p, n, false) ? place_of(&s, n) : nullptr;
        if (place && *place && can_share_outputs(p, n, true) && repeats(&s, *place - 1, n)) {
            for (int k = 0; k < n->output_count; k++)
                s.stands_for[output_of(n, k)->slot] = output_of(p->nodes[*place - 1], k)->slot;
            p->nodes[i] = nullptr;
            continue;
        }
        if (place)
            *place = i + 1;
        FOR_OPERANDS (o, n)
            if (o->written)
                s.last_written[o->buffer] = i;
    }
}
