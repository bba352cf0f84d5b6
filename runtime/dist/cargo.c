/* All that can go wrong on one rank alone is found here, before the ranks agree. */
#include "runtime/dist/cargo.h"

#include <stdio.h>

#include "runtime/autograd/tape.h"
#include "runtime/core/heap.h"
#include "runtime/dist/runs.h"
#include "runtime/graph/recorder.h"

static short_text name_text(const cargo *load, int index) {
    short_text out;
    const char *name = load->tensors[index].name;
    if (name && *name)
        (void)snprintf(out.text, sizeof out.text, "'%.120s'", name);
    else if (load->count == 1)
        out = (short_text){"the tensor"};
    else
        (void)snprintf(out.text, sizeof out.text, "tensor %d", index + 1);
    return out;
}

static neap_status check_tensor(neap_context *context, const cargo *load, int index) {
    const neap_tensor *tensor = load->tensors[index].tensor;
    if (!tensor)
        return invalid("%s has been freed, or is missing", name_text(load, index).text);
    const neap_dtype dtype = tensor->layout.dtype;
    if (load->errand == ERRAND_MEAN && !dtype_is_float(dtype))
        return invalid("%s must have a float dtype for a mean, got %s", name_text(load, index).text,
                       neap_dtype_name(dtype));
    if (load->errand == ERRAND_SUM && dtype == NEAP_BOOL)
        return invalid("%s is bool, which cannot hold a sum (cast it)", name_text(load, index).text);
    TRY(neap_check_writable(tensor));
    TRY(tape_check_destination(context, tensor));
    if (tape_tracks(context, tensor))
        return invalid("has no gradient, but %s is being differentiated (detach it)",
                       name_text(load, index).text);
    return neap_settle(tensor);
}

static bool uses_gpu(const cargo *load) {
    bool found = false;
    for (int i = 0; i < load->count; i++)
        found |= load->tensors[i].tensor->layout.device != NEAP_CPU;
    return found;
}

neap_status cargo_check(neap_context *context, const cargo *load) {
    if (load->count < 0)
        return invalid("the count of tensors is %d", load->count);
    TRY(settle_all(context));
    for (int i = 0; i < load->count; i++)
        TRY(check_tensor(context, load, i));
    /* Bad data that a GPU has found must not reach the other ranks. */
    return uses_gpu(load) ? neap_synchronize(context) : NEAP_OK;
}

static uintptr_t start_of(const piece *p) {
    return (uintptr_t)p->tensor->layout.data;
}

static uintptr_t end_of(const piece *p) {
    const neap_layout *layout = &p->tensor->layout;
    return layout->numel == 0 ? start_of(p)
                              : (uintptr_t)layout_at(layout, layout_offset(layout, layout->numel - 1) + 1);
}

static int by_index(const void *a, const void *b) {
    return ((const piece *)a)->index - ((const piece *)b)->index;
}

static int by_address(const void *a, const void *b) {
    if (start_of(a) != start_of(b))
        return start_of(a) < start_of(b) ? -1 : 1;
    return end_of(a) == end_of(b) ? by_index(a, b) : end_of(a) < end_of(b) ? -1 : 1;
}

static neap_status copy_aside(neap_context *context, neap_team *team, piece *p) {
    neap_layout like = p->tensor->layout;
    like.device = NEAP_CPU;
    TRY(tensor_new(context, &like, &p->copy));
    return run_load(team, (run){p->copy->layout.data, like.dtype, like.numel}, p->tensor, 0);
}

/* An element that two tensors share must not be summed twice. */
static neap_status separate(neap_context *context, neap_team *team, piece *pieces, int count) {
    const piece *previous = nullptr;
    uintptr_t reached = 0;
    for (piece *p = pieces; p < pieces + count; p++) {
        if (p->tensor->layout.numel == 0)
            continue;
        if (previous && same_elements(&previous->tensor->layout, &p->tensor->layout))
            p->original = previous->original;
        else if (start_of(p) < reached)
            TRY(copy_aside(context, team, p));
        reached = end_of(p) > reached ? end_of(p) : reached;
        previous = p;
    }
    return NEAP_OK;
}

neap_status cargo_pack(neap_context *context, neap_team *team, cargo *load) {
    if (!(load->pieces = heap_alloc((size_t)load->count + 1, sizeof *load->pieces)))
        return NEAP_NO_MEMORY;
    for (int i = 0; i < load->count; i++)
        load->pieces[i] = (piece){load->tensors[i].tensor, nullptr, i, i};
    qsort(load->pieces, load->count, sizeof *load->pieces, by_address);
    TRY(separate(context, team, load->pieces, load->count));
    qsort(load->pieces, load->count, sizeof *load->pieces, by_index);
    return NEAP_OK;
}

void cargo_release(cargo *load) {
    for (int i = 0; load->pieces && i < load->count; i++)
        neap_release(load->pieces[i].copy);
    free(load->pieces);
}

static phrase describe(const void *subject, int item) {
    const cargo *load = subject;
    const char *plural = load->count == 1 ? "" : "s";
    phrase out = {""};
    if (item == 0 && load->errand == ERRAND_BROADCAST) {
        (void)snprintf(out.text, sizeof out.text, "a broadcast of %d tensor%s from rank %d", load->count,
                       plural, load->root + 1);
    } else if (item == 0) {
        (void)snprintf(out.text, sizeof out.text, "a %s of %d tensor%s",
                       load->errand == ERRAND_SUM ? "sum" : "mean", load->count, plural);
    } else if (item <= load->count) {
        const piece *p = &load->pieces[item - 1];
        const neap_layout *layout = &p->tensor->layout;
        if (p->original != p->index)
            (void)snprintf(out.text, sizeof out.text, "%s the same as %s", name_text(load, p->index).text,
                           name_text(load, p->original).text);
        else
            (void)snprintf(out.text, sizeof out.text, "%s as %s %s", name_text(load, p->index).text,
                           neap_dtype_name(layout->dtype), shape_text(layout).text);
    }
    return out;
}

proposal cargo_proposal(const cargo *load) {
    uint64_t print = fingerprint_add(fingerprint_add(UINT64_MAX, load->errand), load->root);
    for (int i = 0; i < load->count; i++) {
        const neap_layout *layout = &load->tensors[i].tensor->layout;
        print = fingerprint_add_text(print, load->tensors[i].name ? load->tensors[i].name : "");
        print = fingerprint_add(print,
                                (uint64_t)load->pieces[i].original << 16 | layout->dtype << 8 | layout->rank);
        for (int d = 0; d < layout->rank; d++)
            print = fingerprint_add(print, layout->shape[d]);
    }
    return (proposal){NEAP_OK, print, describe, load, uses_gpu(load)};
}
