/* Removes the calls whose results nothing needs. One that checks its data stays, so that it raises as it
 * would have. */
#include "runtime/graph/plan.h"

void remove_dead_code(plan *p) {
    bool *needed = plan_alloc(p, p->slot_count, sizeof *needed);
    if (!needed)
        return;
    for (int i = 0; i < p->slot_count; i++)
        needed[i] = p->slots[i].kind != SLOT_TEMPORARY;
    for (int i = p->node_count - 1; i >= 0; i--) {
        const node *n = p->nodes[i];
        bool stays = n->checks_data;
        FOR_OPERANDS (o, n)
            stays |= o->written && needed[o->buffer];
        FOR_OPERANDS (o, n)
            needed[o->buffer] |= stays;
        if (!stays)
            p->nodes[i] = nullptr;
    }
}
