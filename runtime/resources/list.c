/* Making lists, and the rules that all their calls share. */
#include "runtime/resources/list.h"

#include "runtime/core/device.h"

static neap_status check_type(const neap_list_type *type) {
    TRY(device_check(type->device));
    TRY(device_open(type->device));
    if (!type->holds_lists && !neap_dtype_name(type->dtype))
        return invalid("%d is not a dtype", (int)type->dtype);
    if (type->rank < NEAP_UNKNOWN || type->rank > NEAP_MAX_RANK)
        return invalid("%d dimensions are outside 0..%d", type->rank, NEAP_MAX_RANK);
    if (type->holds_lists && type->rank > 0)
        return invalid("the elements of a list of lists have no shape, got %s",
                       element_shape_text(type).text);
    for (int d = 0; d < type->rank; d++)
        if (type->shape[d] < NEAP_UNKNOWN)
            return invalid("the element shape %s has a negative size (only -1 is an unknown one)",
                           element_shape_text(type).text);
    return NEAP_OK;
}

static neap_status list_new(neap_context *context, const neap_list_type *type, int64_t size,
                            neap_list **out) {
    TRY(check_type(type));
    if (size < 0 || size > NEAP_MAX_LIST_LENGTH)
        return invalid("the size %" PRId64 " is outside 0..%d", size, NEAP_MAX_LIST_LENGTH);
    neap_list *list = memory_new(context->accounts[NEAP_CPU], sizeof *list);
    if (!list)
        return NEAP_NO_MEMORY;
    *list = (neap_list){.references = 1, .type = *type, .length = size};
    *out = list;
    return NEAP_OK;
}

neap_status neap_list_new(neap_context *context, const neap_list_type *type, int64_t size, neap_list **out) {
    return error_in("list", list_new(context, type, size, out));
}

neap_status neap_list_clone(neap_context *context, const neap_list *list, neap_list **out) {
    TRY(error_in("clone", list_new(context, &list->type, list->length, out)));
    (*out)->slots = slots_share(&list->slots);
    return NEAP_OK;
}

void list_release_block(const neap_list *list) {
    if (list->block)
        reference_drop_spares(&list->block->references,
                              (int)(list->block->layout.shape[0] - list->block_used));
    neap_release(list->block);
}

void neap_list_release(neap_list *list) {
    if (!list || !reference_drop(&list->references))
        return;
    slots_release(&list->slots);
    list_release_block(list);
    memory_free(list);
}

neap_status list_finish(neap_status status, neap_list *list, neap_list **out) {
    if (status)
        neap_list_release(list);
    else
        *out = list;
    return status;
}

neap_status list_put_made(builder *b, neap_list *list, slot_run place, neap_tensor *value) {
    place.start = (slot){.tensor = value, .row = place.count == 1 ? WHOLE_TENSOR : 0};
    if (!b->status && builder_check(b, tensor_charge_header(b->context, value)))
        b->status = list_put_run(b->context, list, place);
    return builder_finish(b, nullptr, nullptr);
}

neap_status list_put_nested(neap_context *context, neap_list *list, int64_t index, neap_list *element) {
    const neap_status status =
        list_put_run(context, list, (slot_run){index, 1, {.list = element, .row = NESTED_LIST}});
    neap_list_release(element);
    return status;
}

static neap_status from_tensor(neap_context *context, neap_tensor *tensor, neap_list **out) {
    if (!tensor)
        return invalid("the tensor is a null pointer");
    const neap_layout *layout = &tensor->layout;
    if (layout->rank == 0)
        return invalid("a scalar has no rows");
    neap_list_type type = {.dtype = layout->dtype, .device = layout->device, .rank = layout->rank - 1};
    memcpy(type.shape, layout->shape + 1, type.rank * sizeof *type.shape);
    neap_list *list;
    TRY(list_new(context, &type, layout->shape[0], &list));
    builder b;
    builder_start(&b, context);
    neap_tensor *rows = unary(&b, &clone_op, tensor);
    if (rows)
        b.status = list_put_run(context, list, (slot_run){0, list->length, {.tensor = rows}});
    return list_finish(builder_finish(&b, nullptr, nullptr), list, out);
}

neap_status neap_list_from_tensor(neap_context *context, neap_tensor *tensor, neap_list **out) {
    return error_in("list_from_tensor", from_tensor(context, tensor, out));
}

const neap_list_type *neap_list_type_of(const neap_list *list) {
    return &list->type;
}

int64_t neap_list_length(const neap_list *list) {
    return list->length;
}

bool list_known_element(const neap_list_type *type, neap_layout *out) {
    bool known = !type->holds_lists && type->rank != NEAP_UNKNOWN;
    for (int d = 0; d < type->rank; d++)
        known &= type->shape[d] != NEAP_UNKNOWN;
    *out = (neap_layout){.dtype = type->dtype, .device = type->device};
    shape_assign(out, type->shape, known ? type->rank : 0);
    return known;
}

neap_status list_check_element(const neap_list_type *type, const neap_layout *element) {
    if (element->dtype != type->dtype)
        return invalid("the list holds %s, but the tensor is %s", list_dtype_name(type),
                       neap_dtype_name(element->dtype));
    TRY(devices_agree(type->device, element->device));
    bool fits = type->rank == NEAP_UNKNOWN || type->rank == element->rank;
    for (int d = 0; fits && d < type->rank; d++)
        fits = type->shape[d] == NEAP_UNKNOWN || type->shape[d] == element->shape[d];
    if (fits)
        return NEAP_OK;
    return invalid("shape %s does not suit the list's element shape %s", shape_text(element).text,
                   element_shape_text(type).text);
}

neap_status list_check_extent(const neap_list *list) {
    const double slots = list_extent(list).slots;
    if (slots <= NEAP_MAX_LIST_LENGTH)
        return NEAP_OK;
    return invalid("the list and those within it have %.0f slots in all, but the limit is %d", slots,
                   NEAP_MAX_LIST_LENGTH);
}

neap_layout run_element(slot_run run) {
    neap_layout element = run.start.tensor->layout;
    if (run.start.row != WHOLE_TENSOR) {
        layout_remove_dim(&element, 0);
        layout_refresh(&element);
    }
    return element;
}

neap_tensor *run_tensor(builder *b, slot_run run) {
    if (run.start.row == WHOLE_TENSOR)
        return run.start.tensor;
    return run.count == 1 ? selected(b, run.start.tensor, 0, run.start.row)
                          : narrowed(b, run.start.tensor, 0, run.start.row, run.count);
}
