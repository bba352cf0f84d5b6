/* Gives each temporary a place in its device's arena. Two share memory only if their lives do not overlap. */
#include "runtime/graph/plan.h"

/* An arena past LARGEST_ARENA is refused when it is asked for. A gap that finds the list full is not reused.
 */
enum { ALIGNMENT = 256, MOST_GAPS = 64 };
constexpr int64_t LARGEST_ARENA = (int64_t)1 << 60;

typedef struct gap {
    int64_t start, end;
} gap;

typedef struct arena {
    int64_t end;
    int gap_count;
    gap gaps[MOST_GAPS];
} arena;

/* The smallest gap that fits, or else the end, together with a gap just before it. */
static int64_t take(arena *a, int64_t bytes) {
    gap *best = nullptr, *last = nullptr;
    for (gap *g = a->gaps; g < a->gaps + a->gap_count; g++) {
        if (g->end - g->start >= bytes && (!best || g->end - g->start < best->end - best->start))
            best = g;
        last = g->end == a->end ? g : last;
    }
    best = best ? best : last;
    const int64_t start = best ? best->start : a->end;
    a->end = min_i64(max_i64(a->end, start + bytes), LARGEST_ARENA);
    if (best && (best->start += bytes) >= best->end)
        *best = a->gaps[--a->gap_count];
    return start;
}

static void give_back(arena *a, gap freed) {
    for (int i = a->gap_count - 1; i >= 0; i--) {
        const gap other = a->gaps[i];
        if (other.end != freed.start && other.start != freed.end)
            continue;
        freed = (gap){min_i64(other.start, freed.start), max_i64(other.end, freed.end)};
        a->gaps[i] = a->gaps[--a->gap_count];
    }
    if (a->gap_count < MOST_GAPS)
        a->gaps[a->gap_count++] = freed;
}

static int64_t room_for(const plan_slot *slot) {
    return slot->kind == SLOT_TEMPORARY ? round_up(slot->bytes, ALIGNMENT) : 0;
}

/* All of a node's operands are alive together. `mentions_left` is 0 outside a temporary's life. */
void plan_memory(plan *p) {
    arena arenas[NEAP_DEVICE_COUNT] = {};
    int *mentions_left = plan_alloc(p, p->slot_count, sizeof *mentions_left);
    for (int i = 0; i < p->node_count && mentions_left; i++) {
        for (const node *n = p->nodes[i]; n; n = n->attached)
            FOR_OPERANDS (o, n) {
                plan_slot *slot = &p->slots[o->buffer];
                if (room_for(slot) > 0 && mentions_left[o->buffer] == 0) {
                    slot->place = take(&arenas[slot->device], room_for(slot));
                    mentions_left[o->buffer] = slot->mentions + 1;
                }
            }
        for (const node *n = p->nodes[i]; n; n = n->attached)
            FOR_OPERANDS (o, n) {
                const plan_slot *slot = &p->slots[o->buffer];
                if (room_for(slot) > 0 && --mentions_left[o->buffer] == 0)
                    give_back(&arenas[slot->device], (gap){slot->place, slot->place + room_for(slot)});
            }
    }
    for (neap_device device = 0; device < NEAP_DEVICE_COUNT; device++)
        p->arena_bytes[device] = arenas[device].end;
}
