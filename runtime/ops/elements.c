/* Reading and writing elements one by one, as plain values. */
#include "runtime/autograd/tape.h"
#include "runtime/core/heap.h"
#include "runtime/cuda/transfer.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/builder.h"

static neap_status check_span(const neap_layout *layout, int64_t skip, int64_t count) {
    if (skip >= 0 && count >= 0 && count <= layout->numel - skip)
        return NEAP_OK;
    return invalid("shape %s does not have %" PRId64 " elements after the first %" PRId64,
                   shape_text(layout).text, count, skip);
}

static void *nth_element(const neap_layout *layout, int64_t index) {
    return layout_at(layout, layout_offset(layout, index));
}

static void read_on_host(const neap_layout *layout, int64_t skip, int64_t count, neap_value *out) {
    for (int64_t i = 0; i < count; i++)
        out[i] = element_read(nth_element(layout, skip + i), layout->dtype);
}

static void write_on_host(const neap_layout *layout, int64_t skip, int64_t count, const neap_value *values) {
    for (int64_t i = 0; i < count; i++)
        element_write(nth_element(layout, skip + i), layout->dtype, values[i]);
}

/* Host memory through which a device's elements pass. Its `data` is NULL if there is none. */
static neap_layout host_room(const neap_layout *layout, int64_t count) {
    return (neap_layout){heap_alloc(count, dtype_size(layout->dtype)), layout->dtype, .contiguous = true};
}

static neap_status read_on_gpu(const neap_tensor *tensor, int64_t skip, int64_t count, neap_value *out) {
    const neap_layout room = host_room(&tensor->layout, count);
    const neap_status status =
        room.data ? cuda_download(tensor->storage->memory.payer, &tensor->layout, skip, count, room.data)
                  : NEAP_NO_MEMORY;
    if (!status)
        read_on_host(&room, 0, count, out);
    free(room.data);
    return status;
}

static neap_status write_on_gpu(const neap_layout *layout, int64_t skip, int64_t count,
                                const neap_value *values) {
    const neap_layout room = host_room(layout, count);
    if (!room.data)
        return NEAP_NO_MEMORY;
    write_on_host(&room, 0, count, values);
    const neap_status status = cuda_upload(layout, skip, count, room.data);
    free(room.data);
    return status;
}

neap_status neap_read(const neap_tensor *tensor, int64_t skip, int64_t count, neap_value *out) {
    TRY(error_in("read", check_span(&tensor->layout, skip, count)));
    TRY(error_in("read", settle_for_reading(tensor)));
    if (tensor->layout.device != NEAP_CPU)
        return error_in("read", read_on_gpu(tensor, skip, count, out));
    read_on_host(&tensor->layout, skip, count, out);
    return NEAP_OK;
}

/* As a kernel, so that it takes its turn in a graph. */
static neap_status record_element(neap_context *context, neap_tensor *tensor, int64_t index,
                                  neap_value value) {
    const neap_layout *layout = &tensor->layout;
    const neap_layout element = {
        .data = nth_element(layout, index), .dtype = layout->dtype, .device = layout->device};
    neap_tensor *operands[2];
    TRY(tensor_view(context, tensor, &element, operands));
    builder b;
    builder_start(&b, context);
    builder_own(&b, operands[0]);
    if ((operands[1] = weak_value(&b, value)))
        b.status = op_launch(&(op_call){context, &fill__op, operands, 2, &no_attrs},
                             &(op_plan){.device = layout->device}, operands);
    return builder_finish(&b, nullptr, nullptr);
}

static neap_status write_now(const neap_tensor *tensor, int64_t skip, int64_t count,
                             const neap_value *values) {
    TRY(settle_for_writing(tensor));
    if (tensor->layout.device != NEAP_CPU)
        return write_on_gpu(&tensor->layout, skip, count, values);
    write_on_host(&tensor->layout, skip, count, values);
    return NEAP_OK;
}

static neap_status write_elements(neap_context *context, neap_tensor *tensor, int64_t skip, int64_t count,
                                  const neap_value *values, bool records) {
    const neap_layout *layout = &tensor->layout;
    TRY(check_span(layout, skip, count));
    TRY(neap_check_writable(tensor));
    TRY(tape_check_destination(context, tensor));
    for (int64_t i = 0; i < count; i++)
        TRY(number_check_fits(values[i], layout->dtype));
    TRY(records ? record_element(context, tensor, skip, *values) : write_now(tensor, skip, count, values));
    tensor_mark_written(tensor);
    return NEAP_OK;
}

neap_status neap_write(neap_context *context, neap_tensor *tensor, int64_t skip, int64_t count,
                       const neap_value *values) {
    return error_in("write", write_elements(context, tensor, skip, count, values, false));
}

static neap_status locate(const neap_layout *layout, const int64_t *positions, int count, int64_t *index) {
    if (count != layout->rank)
        return invalid("shape %s needs %d positions, got %d", shape_text(layout).text, layout->rank, count);
    *index = 0;
    for (int d = 0; d < count; d++) {
        int64_t offset;
        TRY(position_resolve(positions[d], layout->shape[d], "index", layout, &offset));
        *index = *index * layout->shape[d] + offset;
    }
    return NEAP_OK;
}

neap_status neap_get(neap_context *context, const neap_tensor *tensor, const int64_t *positions, int count,
                     neap_value *out) {
    int64_t index;
    TRY(error_in("get", locate(&tensor->layout, positions, count, &index)));
    if (tape_tracks(context, tensor))
        return error_in("get",
                        invalid("this tensor is being differentiated, and a plain number would lose its "
                                "gradient (select keeps the gradient; item drops it on purpose)"));
    return neap_read(tensor, index, 1, out);
}

neap_status neap_set(neap_context *context, neap_tensor *tensor, const int64_t *positions, int count,
                     neap_value value) {
    int64_t index;
    TRY(error_in("set", locate(&tensor->layout, positions, count, &index)));
    return error_in("set", write_elements(context, tensor, index, 1, &value, context->recorder));
}
