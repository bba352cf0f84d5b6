/* Kernels that follow an index, check one or find one. A bad index is reported, and gives zeros. */
#include "kernels/nvrtc/kernel.cuh"

KERNEL(gather, gather_args) {
    if (thread_number() >= a.grid.cells)
        return;
    const offsets at = locate(a.grid, thread_number());
    move_unit(a.unit, a.output, at.of[AT_LISTED], a.input, follow(a.index, at));
}

KERNEL(check_index, gather_args) {
    if (thread_number() < a.grid.cells)
        follow(a.index, locate(a.grid, thread_number()));
}

KERNEL(check_divisor, gather_args) {
    if (thread_number() < a.grid.cells && load<int64_t>(a.index.array, thread_number()) == 0)
        report(a.index.faults, thread_number(), 0, 0);
}

/* Even with bad offsets, each id gets one of the bags. */
KERNEL(find_bags, bags_args) {
    const int64_t i = thread_number();
    if (i < a.bags &&
        (i == 0 ? a.offsets[i] != 1 : a.offsets[i] < a.offsets[i - 1] || a.offsets[i] > a.count + 1))
        report(a.faults, i, a.offsets[i], a.count + 1);
    if (i < a.count)
        a.output[i] = last_up_to(a.offsets, a.bags, i + 1) + 1;
}

KERNEL(list_nonzero, nonzero_args) {
    int64_t i = thread_number();
    if (i >= a.numel || !a.flags[i] || a.counts[i] > a.rows)
        return;
    int64_t *row = a.output + (a.counts[i] - 1) * a.shape.count;
    for (int d = a.shape.count - 1; d >= 0; i /= a.shape.values[d--])
        row[d] = i % a.shape.values[d] + 1;
}
