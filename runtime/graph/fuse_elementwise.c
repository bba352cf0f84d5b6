/* Gathers elementwise calls into groups.
 *
 * A group stays open, and so runs later than it was recorded, until a call that cannot join it needs its
 * results or overwrites its inputs. Open groups never depend on one another. A write in place may end a
 * group, but is never put off. */
#include "runtime/graph/group.h"

enum { MOST_OPEN = 8 };

typedef struct fusion {
    plan *p;
    int placed; /* nodes, which never overtakes the one being read */
    int open_count;
    group open[MOST_OPEN];
} fusion;

static void place_group(fusion *f, const group *g) {
    operand operands[FUSED_MAX_OPERANDS];
    fused_program *program = plan_alloc(f->p, 1, sizeof *program);
    node *fused = plan_alloc(f->p, 1, sizeof *fused), *last = g->members[g->count - 1];
    if (!program || !fused || !last || !group_assemble(f->p, g, program, operands))
        return;
    *fused = (node){last->op,           KERNEL_FUSED,
                    last->call,         last->device,
                    program->dtype,     program->inputs,
                    program->outputs,   .in_place = last->in_place,
                    .program = program, .alone = g->count == 1 ? last : nullptr};
    if ((fused->operands = plan_alloc(f->p, operand_count(fused), sizeof *operands)))
        memcpy(fused->operands, operands, operand_count(fused) * sizeof *operands);
    f->p->nodes[f->placed++] = fused;
}

static void remove_open(fusion *f, int i) {
    memmove(&f->open[i], &f->open[i + 1], (--f->open_count - i) * sizeof *f->open);
}

static bool group_conflicts(const group *g, const node *n) {
    for (int i = 0; i < g->count; i++)
        if (nodes_conflict(g->members[i], n))
            return true;
    return false;
}

/* Bad data stops a run, and the results that were recorded before it must then have their values. */
static bool must_precede(const plan *p, const group *g, const node *n) {
    for (int i = 0; n->checks_data && i < g->count; i++)
        if (p->slots[output_of(g->members[i], 0)->buffer].kind == SLOT_RESULT)
            return true;
    return group_conflicts(g, n);
}

/* It must read the group's results element for element, and may overwrite only the very elements that the
 * group reads. */
static bool can_follow(const group *g, const node *n) {
    const node *first = g->members[0];
    const operand *output = output_of(n, 0);
    if (first->device != n->device || fusable_type(first) != fusable_type(n) ||
        !same_shape(&output_of(first, 0)->layout, &output->layout))
        return false;
    for (int i = 0; i < g->count; i++) {
        const int made = output_of(g->members[i], 0)->buffer;
        FOR_OPERANDS (o, n)
            if (o->buffer == made && (o->written || group_source(g, o) < 0))
                return false;
        FOR_OPERANDS (o, g->members[i])
            if (o->buffer == output->buffer && !same_operand(o, output))
                return false;
    }
    return true;
}

/* Puts `g` in front of the members of `joined`. */
static bool try_joining(const plan *p, const group *g, group *joined) {
    fused_program program;
    operand operands[FUSED_MAX_OPERANDS];
    group both = *g;
    if ((both.count += joined->count) > FUSED_MAX_STEPS || !can_follow(g, joined->members[joined->count - 1]))
        return false;
    memcpy(both.members + g->count, joined->members, joined->count * sizeof(void *));
    if (!group_assemble(p, &both, &program, operands))
        return false;
    *joined = both;
    return true;
}

static void take_node(fusion *f, node *n) {
    const bool fuses = fusable_type(n) != NO_DTYPE;
    group own = {1, {n}};
    for (int i = f->open_count - 1; i >= 0; i--) {
        if (!must_precede(f->p, &f->open[i], n))
            continue;
        if (!fuses || !try_joining(f->p, &f->open[i], &own))
            place_group(f, &f->open[i]);
        remove_open(f, i);
    }
    if (!fuses) {
        f->p->nodes[f->placed++] = n;
    } else if (n->in_place) {
        place_group(f, &own);
    } else {
        if (f->open_count == MOST_OPEN) {
            place_group(f, &f->open[0]);
            remove_open(f, 0);
        }
        f->open[f->open_count++] = own;
    }
}

void fuse_elementwise(plan *p) {
    fusion f = {.p = p};
    for (int i = 0; i < p->node_count && !p->lacks_memory; i++)
        take_node(&f, p->nodes[i]);
    for (int i = 0; i < f.open_count; i++)
        place_group(&f, &f.open[i]);
    p->node_count = f.placed;
}
