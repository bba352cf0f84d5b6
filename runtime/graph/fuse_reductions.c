/* Lets a reduction compute its input tile by tile, so that it never reaches memory. Only the CPU can. */
#include "runtime/graph/plan.h"

/* A smaller input is in the cache anyway. */
enum { LEAST_ELEMENTS = 4096 };

/* Where the reduced dimensions begin or end, if they are the last or the first; otherwise -1. */
static int split_of(const neap_layout *input, unsigned dims) {
    int split = 0, changes = 0;
    for (int d = 0, previous = -1; d < input->rank; d++) {
        if (input->shape[d] == 1)
            continue;
        if (previous >= 0 && (dims >> d & 1) != (dims >> previous & 1)) {
            split = d;
            changes++;
        }
        previous = d;
    }
    return changes <= 1 ? split : -1;
}

static bool feeds_only(const plan *p, const node *source, const node *reduction) {
    const operand *input = &reduction->operands[0], *made = output_of(source, 0);
    const neap_layout *result = &output_of(reduction, 0)->layout;
    const plan_slot *slot = &p->slots[input->buffer];
    return source->id == KERNEL_FUSED && source->output_count == 1 && !source->in_place &&
           same_operand(input, made) && slot->kind == SLOT_TEMPORARY && slot->mentions == 1 &&
           made->layout.numel >= LEAST_ELEMENTS && result->numel < made->layout.numel &&
           made->layout.dtype == dtype_widened(result->dtype);
}

/* A group is placed right before the first call that needs it. */
void fuse_into_reductions(plan *p) {
    for (int i = 1; i < p->node_count; i++) {
        node *n = p->nodes[i], *source = p->nodes[i - 1];
        if (n->id < KERNEL_SUM || n->id > KERNEL_MAX || n->device != NEAP_CPU || !feeds_only(p, source, n))
            continue;
        const int split = split_of(&n->operands[0].layout, (unsigned)n->plain_attrs);
        if (split < 0 || !group_as_matrices(source, split))
            continue;
        p->slots[n->operands[0].buffer].bytes = 0;
        n->attached = source;
        p->nodes[i - 1] = nullptr;
    }
}
