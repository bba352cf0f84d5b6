/* Composes ops in C as an expression, for gradient rules and composite ops.
 *
 * The builder owns every tensor made through it, until it finishes. After a failure it keeps the status and
 * every call returns NULL, so a rule needs no checks between its steps. It must only not look inside a result
 * without testing it. */
#ifndef NEAP_OPS_BUILDER_H
#define NEAP_OPS_BUILDER_H

#include "runtime/ops/registry.h"

enum { BUILDER_INLINE_TENSORS = 24 };

struct builder {
    neap_context *context;
    neap_status status;
    size_t count, capacity;
    neap_tensor *first[BUILDER_INLINE_TENSORS], **rest;
    neap_tensor **list;
};

static inline void builder_start(builder *b, neap_context *context) {
    b->context = context;
    b->status = NEAP_OK;
    b->count = b->capacity = 0;
    b->rest = b->list = nullptr;
}

/* Releases everything but `result`, which goes to `out` if all went well. Either may be NULL. */
neap_status builder_finish(builder *b, neap_tensor *result, neap_tensor **out);
/* Takes over a reference. */
neap_tensor *builder_own(builder *b, neap_tensor *tensor);
/* Notes a failure, if `status` is one, and returns whether all is still well. */
static inline bool builder_check(builder *b, neap_status status) {
    b->status = b->status ? b->status : status;
    return !b->status;
}
#define builder_fail(b, ...) (builder_check(b, invalid(__VA_ARGS__)), (neap_tensor *)nullptr)
/* The builder's one array, holding a copy of `tensors`, or NULLs. */
neap_tensor **builder_list(builder *b, neap_tensor *const *tensors, int count);

/* Runs an op and returns its last result. `attrs` may be NULL if the op has none. */
neap_tensor *emit(builder *b, const neap_op *op, neap_tensor *const *inputs, int count,
                  const op_attrs *attrs);

/* The same, giving every result. */
void emit_several(builder *b, const neap_op *op, neap_tensor *const *inputs, int count, const op_attrs *attrs,
                  neap_tensor **results);

static inline neap_tensor *unary(builder *b, const neap_op *op, neap_tensor *x) {
    return emit(b, op, &x, 1, nullptr);
}

static inline neap_tensor *unary_with(builder *b, const neap_op *op, neap_tensor *x, op_attrs attrs) {
    return emit(b, op, &x, 1, &attrs);
}

static inline neap_tensor *binary(builder *b, const neap_op *op, neap_tensor *x, neap_tensor *y) {
    return emit(b, op, (neap_tensor *[]){x, y}, 2, nullptr);
}

/* Weakly typed, like Lua numbers. An op on two of them is float32, so cast one first. */
neap_tensor *weak_value(builder *b, neap_value value);
neap_tensor *number(builder *b, double value);

neap_tensor *plus(builder *b, neap_tensor *x, neap_tensor *y);
neap_tensor *minus(builder *b, neap_tensor *x, neap_tensor *y);
neap_tensor *times(builder *b, neap_tensor *x, neap_tensor *y);
neap_tensor *over(builder *b, neap_tensor *x, neap_tensor *y);
neap_tensor *scaled(builder *b, neap_tensor *x, double factor);
neap_tensor *where(builder *b, neap_tensor *condition, neap_tensor *x, neap_tensor *y);
/* `x` where the condition holds, and 0 elsewhere. */
neap_tensor *only_where(builder *b, neap_tensor *condition, neap_tensor *x);
neap_tensor *is_zero(builder *b, neap_tensor *x);

neap_tensor *cast(builder *b, neap_tensor *x, neap_dtype dtype);
/* Halves become float32. */
neap_tensor *widened(builder *b, neap_tensor *x);
neap_tensor *moved(builder *b, neap_tensor *x, neap_device device);
/* Contiguous and on the CPU, for code that reads the elements. */
neap_tensor *on_host(builder *b, neap_tensor *x);
/* A new one on the CPU, with a copy of `data`; or, if that is NULL, for the caller to fill. */
neap_tensor *matrix_of(builder *b, neap_dtype dtype, int64_t rows, int64_t columns, const void *data);
neap_tensor *filled(builder *b, const neap_layout *like, double value);
/* The same as a view of one element, for an op that only reads it. */
neap_tensor *constant(builder *b, const neap_layout *like, double value);

neap_tensor *reshaped(builder *b, neap_tensor *x, const neap_layout *like);
neap_tensor *expanded(builder *b, neap_tensor *x, const neap_layout *like);
neap_tensor *unsqueezed(builder *b, neap_tensor *x, int dim);
/* `count` positions from offset `first`. */
neap_tensor *narrowed(builder *b, neap_tensor *x, int dim, int64_t first, int64_t count);
neap_tensor *selected(builder *b, neap_tensor *x, int dim, int64_t offset);
/* Folds dimensions first..last into one. */
neap_tensor *flattened(builder *b, neap_tensor *x, int first, int last);
/* Swaps the last two dimensions. */
neap_tensor *matrix_transposed(builder *b, neap_tensor *x);

constexpr unsigned ALL_DIMS = (1U << NEAP_MAX_RANK) - 1;
neap_tensor *reduced(builder *b, const neap_op *op, neap_tensor *x, unsigned dims, bool keepdim);
/* gather, index_select or scatter_add; `source` is for the last. */
neap_tensor *indexed(builder *b, const neap_op *op, neap_tensor *x, int dim, neap_tensor *index,
                     neap_tensor *source);

static inline size_list sizes_of(const neap_layout *layout) {
    size_list sizes = {.count = layout->rank};
    for (int d = 0; d < layout->rank; d++)
        sizes.values[d] = layout->shape[d];
    return sizes;
}

#endif
