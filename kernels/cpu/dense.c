/* Copying and casting, and the contiguous working copies that other kernels make with them. */
#include "kernels/cpu/cpu.h"

enum { ALONE_BYTES = 128 << 10 };

void cpu_copy(const kernel_call *call, const neap_layout *to, const neap_layout *from) {
    if (to->dtype == from->dtype && to->contiguous && from->contiguous && to->numel == from->numel &&
        layout_bytes(to) < ALONE_BYTES) {
        memmove(to->data, from->data, layout_bytes(to));
        return;
    }
    neap_layout source = *from, target = *to;
    /* A fill converts its value once. */
    int64_t element = 0;
    if (from->numel == 1 && to->numel > 1 && from->dtype != to->dtype) {
        source = dense_layout(from, to->dtype, &element);
        const convert_loops *convert = cpu_loops(from->dtype)->convert;
        alignas(WIDEST_VECTOR) char wide[WIDEST_VECTOR];
        convert->load(&(tile){from->data, from->dtype, 1, 1, 1, 1}, wide, 1);
        convert->store(&(tile){source.data, to->dtype, 1, 1, 1, 1}, wide);
    }
    if (from->numel == 1 && to->numel > 1 && to->contiguous && layout_bytes(to) < ALONE_BYTES) {
        cpu_own_loops(dtype_as_bits(to->dtype))->convert->repeat(source.data, to->data, to->numel);
        return;
    }
    const bool moves_bits = source.dtype == target.dtype;
    if (moves_bits)
        source.dtype = target.dtype = dtype_as_bits(source.dtype);
    /* Loading straight into the target saves a step, but only storing saturates. */
    const bool saturates = dtype_is_float(source.dtype) && !dtype_is_float(target.dtype);
    const bool loads = moves_bits || (dtype_widened(target.dtype) == target.dtype && !saturates);
    cpu_map(call, &(map_pass){.dtype = loads ? target.dtype : dtype_widened(source.dtype),
                              .work = 1,
                              .inputs = 1,
                              .outputs = 1,
                              .operands = {&source, &target}});
}

void cpu_fill(const kernel_call *call, const neap_layout *to, neap_value number) {
    int64_t element;
    element_write(&element, to->dtype, number);
    cpu_copy(call, to, &(neap_layout){.data = &element, .dtype = to->dtype, .contiguous = true, .numel = 1});
}

const void *cpu_dense(kernel_call *call, const neap_layout *from, neap_dtype dtype) {
    if (from->contiguous && from->dtype == dtype)
        return from->data;
    void *data = cpu_scratch(call, from->numel, dtype_size(dtype));
    if (data) {
        neap_layout dense = dense_layout(from, dtype, data);
        cpu_copy(call, &dense, from);
    }
    return data;
}

void *cpu_result(kernel_call *call, const neap_layout *output) {
    neap_dtype dtype = dtype_widened(output->dtype);
    return dtype == output->dtype ? output->data : cpu_scratch(call, output->numel, dtype_size(dtype));
}

void cpu_commit(const kernel_call *call, const neap_layout *output, const void *result) {
    if (result == output->data)
        return;
    neap_layout dense = dense_layout(output, dtype_widened(output->dtype), result);
    cpu_copy(call, output, &dense);
}
