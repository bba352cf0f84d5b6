/* Runs the group that follows a matrix product, a convolution or a pool on each block of it, while that is in
 * the cache. Only the CPU can. */
#include "runtime/graph/plan.h"

/* The product moves to its group's place, past at most this many nodes. */
enum { FURTHEST_MOVE = 16, LEAST_ELEMENTS = 4096 };

/* The last dimensions, which are the columns of the matrix that the kernel finishes in blocks; 0 if it
 * cannot. */
static int column_dims(const node *n) {
    if (n->id == KERNEL_MATMUL || n->id == KERNEL_LINEAR)
        return n->operands[1].layout.rank > 1;
    return n->id == KERNEL_CONV || n->id == KERNEL_CONV_INPUT_GRAD || n->id == KERNEL_MAX_POOL ||
                   n->id == KERNEL_MAX_POOL_GRAD
               ? 2
               : 0;
}

static bool takes_epilogue(const node *n) {
    const neap_layout *result = &output_of(n, 0)->layout;
    return column_dims(n) > 0 && n->device == NEAP_CPU && !n->attached &&
           result->dtype == dtype_widened(result->dtype) && result->numel >= LEAST_ELEMENTS &&
           n->operands[0].layout.numel > 0;
}

/* A product that only its group reads goes straight into the group's result, which is then changed in place.
 */
static void share_memory(const plan *p, operand *product, node *group) {
    const plan_slot *slot = &p->slots[product->buffer];
    const operand *result = output_of(group, 0);
    if (slot->kind != SLOT_TEMPORARY || slot->mentions > 1 || group->output_count > 1 ||
        result->layout.dtype != product->layout.dtype)
        return;
    FOR_OPERANDS (o, group)
        if (o->buffer == product->buffer)
            o->slot = o->buffer = result->slot;
    product->slot = product->buffer = result->slot;
}

static bool reads_blockwise(const node *group, const operand *product) {
    bool suits = group->id == KERNEL_FUSED && !group->in_place &&
                 same_shape(&output_of(group, 0)->layout, &product->layout);
    FOR_OPERANDS (o, group)
        suits &= o->buffer != product->buffer || same_operand(o, product);
    return suits;
}

/* Bad data stops a run, and a result that was recorded before it must then have its value. */
static bool can_pass(const plan *p, const node *product, const node *n) {
    const bool is_result = p->slots[output_of(product, 0)->buffer].kind == SLOT_RESULT;
    return !n || !(nodes_conflict(product, n) || (is_result && n->checks_data));
}

void fuse_epilogues(plan *p) {
    for (int i = 0; i < p->node_count; i++) {
        node *product = p->nodes[i];
        if (!product || product->output_count == 0 || !takes_epilogue(product))
            continue;
        int next = i + 1;
        const int end = (int)min_i64(p->node_count, next + FURTHEST_MOVE);
        while (next < end && can_pass(p, product, p->nodes[next]))
            next++;
        const operand *result = output_of(product, 0);
        if (next == end || !reads_blockwise(p->nodes[next], result) ||
            !group_as_matrices(p->nodes[next], result->layout.rank - column_dims(product)))
            continue;
        share_memory(p, output_of(product, 0), p->nodes[next]);
        product->attached = p->nodes[next];
        p->nodes[next] = product;
        p->nodes[i] = nullptr;
    }
}
