/* Kernels that make constants and sequences. */
#include "kernels/cpu/cpu.h"
#include "kernels/linspace.h"

enum { BLOCK = 512 };

neap_status cpu_full_kernel(kernel_call *call) {
    cpu_fill(call, call->outputs[0], call->attrs->make.first);
    return NEAP_OK;
}

static void linspace_block(const make_attrs *make, int64_t total, int64_t start, int count, double *to) {
    const double first = number_as_real(make->first), last = number_as_real(make->last);
    const double gaps = (double)(total - 1), step = linspace_step(first, last, gaps);
    for (int i = 0; i < count; i++)
        to[i] = linspace_at(first, last, gaps, step, (double)start + i);
}

static void make_blocks(void *shared, int64_t first_block, int64_t end_block, [[maybe_unused]] int worker) {
    const kernel_call *call = shared;
    const make_attrs *make = &call->attrs->make;
    const neap_layout *output = call->outputs[0];
    for (int64_t start = first_block * BLOCK; start < end_block * BLOCK; start += BLOCK) {
        const int count = (int)min_i64(BLOCK, output->numel - start);
        tile to = {layout_at(output, start), output->dtype, 1, count, count, 1};
        if (call->id == KERNEL_RANGE && !dtype_is_float(output->dtype)) {
            uint64_t room[BLOCK], *integers = output->dtype == NEAP_INT64 ? (uint64_t *)to.data : room,
                                  step = number_as_integer(make->step);
            uint64_t next = number_as_integer(make->first) + (uint64_t)start * step;
            for (int i = 0; i < count; i++, next += step)
                integers[i] = next;
            if (integers == room)
                cpu_loops(NEAP_INT64)->convert->store(&to, integers);
            continue;
        }
        double room[BLOCK], *reals = output->dtype == NEAP_FLOAT64 ? (double *)to.data : room;
        const double first = number_as_real(make->first), step = number_as_real(make->step);
        if (call->id == KERNEL_LINSPACE)
            linspace_block(make, output->numel, start, count, reals);
        else
            for (int i = 0; i < count; i++)
                reals[i] = first + step * ((double)start + i);
        if (reals == room)
            cpu_loops(NEAP_FLOAT64)->convert->store(&to, reals);
    }
}

neap_status cpu_sequence_kernel(kernel_call *call) {
    cpu_parallel(call, ceil_div(call->outputs[0]->numel, BLOCK), (int64_t)4 * BLOCK, make_blocks, call);
    return NEAP_OK;
}
