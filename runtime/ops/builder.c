/* Composes ops in C as an expression. */
#include "runtime/ops/builder.h"
#include "runtime/graph/recorder.h"

#include "runtime/core/heap.h"

neap_status builder_finish(builder *b, neap_tensor *result, neap_tensor **out) {
    if (!b->status && out)
        *out = neap_retain(result);
    for (size_t i = 0; i < b->count; i++)
        neap_release(i < BUILDER_INLINE_TENSORS ? b->first[i] : b->rest[i - BUILDER_INLINE_TENSORS]);
    if (b->rest || b->list) {
        free(b->rest);
        free(b->list);
    }
    return b->status;
}

neap_tensor *builder_own(builder *b, neap_tensor *tensor) {
    if (b->count < BUILDER_INLINE_TENSORS)
        return b->first[b->count++] = tensor;
    if (heap_reserve(&b->rest, &b->capacity, b->count - BUILDER_INLINE_TENSORS + 1, sizeof(void *))) {
        builder_check(b, NEAP_NO_MEMORY);
        neap_release(tensor);
        return nullptr;
    }
    return b->rest[b->count++ - BUILDER_INLINE_TENSORS] = tensor;
}

neap_tensor **builder_list(builder *b, neap_tensor *const *tensors, int count) {
    b->list = heap_alloc(count, sizeof(void *));
    if (!b->list)
        builder_check(b, NEAP_NO_MEMORY);
    else if (tensors)
        memcpy(b->list, tensors, count * sizeof(void *));
    return b->list;
}

void emit_several(builder *b, const neap_op *op, neap_tensor *const *inputs, int count, const op_attrs *attrs,
                  neap_tensor **results) {
    const bool ran =
        !b->status &&
        builder_check(b,
                      op_run(&(op_call){b->context, op, inputs, count, attrs ? attrs : &no_attrs}, results));
    for (int i = 0; i < op_results(op); i++)
        results[i] = ran ? builder_own(b, results[i]) : nullptr;
}

neap_tensor *emit(builder *b, const neap_op *op, neap_tensor *const *inputs, int count,
                  const op_attrs *attrs) {
    neap_tensor *results[NEAP_MAX_RESULTS] = {nullptr};
    emit_several(b, op, inputs, count, attrs, results);
    return results[op->extra_results];
}

neap_tensor *weak_value(builder *b, neap_value value) {
    neap_tensor *weak;
    return b->status || (b->status = tensor_weak(b->context, value, &weak)) ? nullptr : builder_own(b, weak);
}

neap_tensor *number(builder *b, double value) {
    return weak_value(b, neap_real(value));
}

neap_tensor *plus(builder *b, neap_tensor *x, neap_tensor *y) {
    return binary(b, &add_op, x, y);
}

neap_tensor *minus(builder *b, neap_tensor *x, neap_tensor *y) {
    return binary(b, &sub_op, x, y);
}

neap_tensor *times(builder *b, neap_tensor *x, neap_tensor *y) {
    return binary(b, &mul_op, x, y);
}

neap_tensor *over(builder *b, neap_tensor *x, neap_tensor *y) {
    return binary(b, &div_op, x, y);
}

neap_tensor *scaled(builder *b, neap_tensor *x, double factor) {
    return times(b, x, number(b, factor));
}

neap_tensor *where(builder *b, neap_tensor *condition, neap_tensor *x, neap_tensor *y) {
    return emit(b, &where_op, (neap_tensor *[]){condition, x, y}, 3, nullptr);
}

neap_tensor *only_where(builder *b, neap_tensor *condition, neap_tensor *x) {
    return where(b, condition, x, number(b, 0));
}

neap_tensor *is_zero(builder *b, neap_tensor *x) {
    return unary(b, &logical_not_op, x);
}

neap_tensor *cast(builder *b, neap_tensor *x, neap_dtype dtype) {
    return x && !x->weak && x->layout.dtype == dtype ? x
                                                     : unary_with(b, &cast_op, x, (op_attrs){.dtype = dtype});
}

neap_tensor *widened(builder *b, neap_tensor *x) {
    return x ? cast(b, x, dtype_widened(x->layout.dtype)) : nullptr;
}

neap_tensor *moved(builder *b, neap_tensor *x, neap_device device) {
    return x && x->layout.device == device ? x : unary_with(b, &to_op, x, (op_attrs){.device = device});
}

neap_tensor *on_host(builder *b, neap_tensor *x) {
    x = moved(b, x, NEAP_CPU);
    x = x && x->layout.contiguous ? x : unary(b, &contiguous_op, x);
    return x && builder_check(b, settle_for_reading(x)) ? x : nullptr;
}

neap_tensor *matrix_of(builder *b, neap_dtype dtype, int64_t rows, int64_t columns, const void *data) {
    neap_tensor *made;
    const neap_layout like = {.dtype = dtype, .rank = 2, .shape = {rows, columns}};
    if (b->status || !builder_check(b, tensor_new(b->context, &like, &made)))
        return nullptr;
    if (data)
        memcpy(made->layout.data, data, layout_bytes(&made->layout));
    return builder_own(b, made);
}

neap_tensor *filled(builder *b, const neap_layout *like, double value) {
    op_attrs attrs = {.make = {sizes_of(like), like->dtype, like->device, .first = neap_real(value)}};
    return emit(b, &full_op, nullptr, 0, &attrs);
}

neap_tensor *constant(builder *b, const neap_layout *like, double value) {
    return expanded(b, filled(b, &(neap_layout){.dtype = like->dtype, .device = like->device}, value), like);
}

neap_tensor *reshaped(builder *b, neap_tensor *x, const neap_layout *like) {
    return x && same_shape(&x->layout, like)
               ? x
               : unary_with(b, &reshape_op, x, (op_attrs){.sizes = sizes_of(like)});
}

neap_tensor *expanded(builder *b, neap_tensor *x, const neap_layout *like) {
    return x && same_shape(&x->layout, like)
               ? x
               : unary_with(b, &expand_op, x, (op_attrs){.sizes = sizes_of(like)});
}

neap_tensor *unsqueezed(builder *b, neap_tensor *x, int dim) {
    return unary_with(b, &unsqueeze_op, x, (op_attrs){.along.dim = dim});
}

neap_tensor *narrowed(builder *b, neap_tensor *x, int dim, int64_t first, int64_t count) {
    return unary_with(b, &slice_op, x,
                      (op_attrs){.along = {dim, .first = first + 1, .last = first + count, .step = 1}});
}

neap_tensor *selected(builder *b, neap_tensor *x, int dim, int64_t offset) {
    return unary_with(b, &select_op, x, (op_attrs){.along = {dim, .first = offset + 1}});
}

neap_tensor *flattened(builder *b, neap_tensor *x, int first, int last) {
    return unary_with(b, &flatten_op, x, (op_attrs){.along = {.dim = first, .other_dim = last}});
}

neap_tensor *matrix_transposed(builder *b, neap_tensor *x) {
    const int last = x ? x->layout.rank - 1 : 0;
    return unary_with(b, &transpose_op, x, (op_attrs){.along = {.dim = last - 1, .other_dim = last}});
}

neap_tensor *reduced(builder *b, const neap_op *op, neap_tensor *x, unsigned dims, bool keepdim) {
    return unary_with(b, op, x, (op_attrs){.reduce = {dims, keepdim}});
}

neap_tensor *indexed(builder *b, const neap_op *op, neap_tensor *x, int dim, neap_tensor *index,
                     neap_tensor *source) {
    return emit(b, op, (neap_tensor *[]){x, index, source}, op == &scatter_add_op ? 3 : 2,
                &(op_attrs){.along.dim = dim});
}
