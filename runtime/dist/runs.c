/* Kernels are called directly, so that no tape or recording sees them and nothing is allocated. */
#include "runtime/dist/runs.h"

#include "runtime/core/launch.h"
#include "runtime/cuda/transfer.h"
#include "runtime/ops/op.h"

static neap_layout layout_of(run r) {
    return (neap_layout){r.data, r.dtype, NEAP_CPU, 1, true, r.count, {r.count}, {1}};
}

static neap_status compute(neap_team *team, kernel_id id, run result, const neap_layout *inputs, int count) {
    if (result.count == 0)
        return NEAP_OK;
    const neap_layout output = layout_of(result);
    kernel_call call = {.id = id,
                        .inputs = (const neap_layout *[]){inputs, inputs + 1},
                        .input_count = count,
                        .outputs = (const neap_layout *[]){&output},
                        .output_count = 1,
                        .attrs = &no_attrs,
                        .operand_dtype = result.dtype};
    return launch_kernel(team->context, NEAP_CPU, "all_reduce", &call, nullptr);
}

neap_status run_add(neap_team *team, run sums, void *terms) {
    const neap_layout inputs[] = {layout_of(sums), layout_of((run){terms, sums.dtype, sums.count})};
    return compute(team, KERNEL_ADD, sums, inputs, 2);
}

neap_status run_divide(neap_team *team, run floats, int divisor) {
    double room;
    element_write(&room, floats.dtype, neap_integer(divisor));
    const neap_layout inputs[] = {layout_of(floats), {&room, floats.dtype, .contiguous = true, .numel = 1}};
    return compute(team, KERNEL_DIV, floats, inputs, 2);
}

static neap_status convert(neap_team *team, run to, run from) {
    const neap_layout input = layout_of(from);
    return compute(team, KERNEL_COPY, to, &input, 1);
}

/* The steps are in bytes. A copy of a constant size is one move. */
static void copy_line(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                      int64_t size) {
    if (to_step == size && from_step == size) {
        memcpy(to, from, count * size);
        return;
    }
    for (int64_t i = 0; i < count; i++, to += to_step, from += from_step)
        switch (size) {
        case 1: memcpy(to, from, 1); break;
        case 2: memcpy(to, from, 2); break;
        case 4: memcpy(to, from, 4); break;
        default: memcpy(to, from, 8); break;
        }
}

static void copy_on_host(run r, const neap_layout *layout, int64_t skip, bool loads) {
    const int64_t size = dtype_size(r.dtype);
    const int64_t line = layout->contiguous ? layout->numel : layout->shape[layout->rank - 1];
    const int64_t step = layout->contiguous ? size : layout->strides[layout->rank - 1] * size;
    for (int64_t done = 0, count; done < r.count; done += count) {
        char *dense = (char *)r.data + done * size;
        char *spread = layout_at(layout, layout_offset(layout, skip + done));
        count = min_i64(line - (skip + done) % line, r.count - done);
        if (loads)
            copy_line(dense, size, spread, step, count, size);
        else
            copy_line(spread, step, dense, size, count, size);
    }
}

neap_status run_load(neap_team *team, run to, const neap_tensor *from, int64_t skip) {
    const neap_layout *layout = &from->layout;
    if (to.dtype != layout->dtype) {
        const run as_stored = {team->incoming, layout->dtype, to.count};
        TRY(run_load(team, as_stored, from, skip));
        return convert(team, to, as_stored);
    }
    if (layout->device != NEAP_CPU)
        return cuda_download(from->storage->memory.payer, layout, skip, to.count, to.data);
    copy_on_host(to, layout, skip, true);
    return NEAP_OK;
}

neap_status run_store(neap_team *team, run from, const neap_tensor *to, int64_t skip) {
    const neap_layout *layout = &to->layout;
    if (from.dtype != layout->dtype) {
        const run as_stored = {team->incoming, layout->dtype, from.count};
        TRY(convert(team, as_stored, from));
        return run_store(team, as_stored, to, skip);
    }
    if (layout->device != NEAP_CPU)
        return cuda_upload(layout, skip, from.count, from.data);
    copy_on_host(from, layout, skip, false);
    return NEAP_OK;
}
