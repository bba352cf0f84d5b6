/* Elements are read straight into their tensor, so a load needs no second copy of the file. */
#include "runtime/io/stored.h"

#include "runtime/ops/builder.h"

void from_big_endian(void *data, int64_t count, int64_t size) {
    for (int64_t i = 0; size == 2 && i < count; i++)
        ((uint16_t *)data)[i] = __builtin_bswap16(((uint16_t *)data)[i]);
    for (int64_t i = 0; size == 4 && i < count; i++)
        ((uint32_t *)data)[i] = __builtin_bswap32(((uint32_t *)data)[i]);
    for (int64_t i = 0; size == 8 && i < count; i++)
        ((uint64_t *)data)[i] = __builtin_bswap64(((uint64_t *)data)[i]);
}

neap_status stored_measure(const source *from, const stored_tensor *stored, int64_t *bytes) {
    const neap_layout *layout = &stored->layout;
    if (shape_check(layout->shape, layout->rank))
        return damaged(from, "is damaged: in '%.100s', %s", stored->name, neap_last_error_detail());
    *bytes = layout_span(layout, 0, layout->rank) * dtype_size(layout->dtype);
    return NEAP_OK;
}

/* Kernels count on a bool being 0 or 1. */
static neap_status check_booleans(const source *from, const char *name, const uint8_t *bytes, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (bytes[i] > 1)
            return damaged(from, "is damaged: element %" PRId64 " of '%.100s' is %d, but a bool is 0 or 1",
                           i + 1, name, bytes[i]);
    return NEAP_OK;
}

static neap_status fill(const source *from, const stored_tensor *stored, const neap_layout *room) {
    TRY(source_read(from, stored->offset, layout_bytes(room), room->data));
    if (stored->big_endian)
        from_big_endian(room->data, room->numel, dtype_size(room->dtype));
    return room->dtype == NEAP_BOOL ? check_booleans(from, stored->name, room->data, room->numel) : NEAP_OK;
}

static neap_tensor *in_row_major_order(builder *b, neap_tensor *column_major) {
    neap_layout layout = column_major->layout;
    for (int d = 0; d < layout.rank; d++)
        layout.strides[d] = layout_span(&layout, 0, d);
    layout_refresh(&layout);
    neap_tensor *view;
    if (!builder_check(b, tensor_view(b->context, column_major, &layout, &view)))
        return nullptr;
    return unary(b, &contiguous_op, builder_own(b, view));
}

neap_status stored_read(const source *from, const stored_tensor *stored, neap_tensor **out) {
    const neap_layout *layout = &stored->layout;
    neap_tensor *tensor;
    TRY(neap_empty(from->context, layout->dtype, NEAP_CPU, layout->rank, layout->shape, &tensor));
    builder b;
    builder_start(&b, from->context);
    builder_own(&b, tensor);
    if (builder_check(&b, fill(from, stored, &tensor->layout)) && stored->column_major)
        tensor = in_row_major_order(&b, tensor);
    return builder_finish(&b, moved(&b, tensor, layout->device), out);
}
