/* Adds entries where an index says, in the arithmetic type of DTYPE_0. No sum has two writers in one launch,
 * so there are no atomics and results repeat bit for bit. */
#include "kernels/nvrtc/value.cuh"

INLINE void add_to(const scatter_args &a, int64_t offset, value term) {
    number *sum = (number *)a.sums + offset;
    *sum = (number)(value(*sum) + term);
}

/* A bad pick gives 0. Another launch reports it. */
INLINE value term_of(const scatter_args &a, int64_t entry, int64_t offset) {
    const uint64_t row = a.picks ? (uint64_t)a.picks[entry] - 1 : 0;
    return a.picks && row >= (uint64_t)a.source_rows
               ? ZERO
               : value(load<number>(a.source, offset + row * a.source_stride));
}

/* For few entries, where no two columns share a sum: a thread takes a column, and here the index may differ
 * in each. */
KERNEL(scatter_columns, scatter_args) {
    if (thread_number() >= a.columns.cells)
        return;
    offsets at = locate(a.columns, thread_number());
    for (int64_t i = 0; i < a.entries.cells; i++) {
        const int64_t target = follow(a.index, at);
        if (target >= 0)
            add_to(a, target, term_of(a, i, at.of[AT_LISTED]));
        for (int k = 0; k < DEVICE_OPERANDS; k++)
            at.of[k] += a.entries.axes[0].strides[k];
    }
}

KERNEL(find_targets, scatter_args) {
    if (thread_number() >= a.count)
        return;
    const int64_t target = follow(a.index, locate(a.entries, thread_number()));
    a.sorted.keys[thread_number()] = target < 0 ? a.no_offset : target;
}

/* A thread sums the runs of equal keys in one chunk of one column. A chunk's first run may have begun in an
 * earlier chunk, so it is carried to the next level instead. */
KERNEL(sum_runs, scatter_args) {
    const int64_t width = a.columns.cells, chunk = thread_number() / width, column = thread_number() % width;
    const int64_t first = chunk * RUN_CHUNK, end = lesser(first + RUN_CHUNK, a.count);
    if (first >= a.count)
        return;
    const offsets at = locate(a.columns, column);
    const uint64_t *keys = a.sorted.keys;
    value sum = ZERO;
    for (int64_t i = first; i < end; i++) {
        const int64_t entry = a.sorted.order ? a.sorted.order[i] : i;
        sum = sum + term_of(a, entry,
                            a.sorted.order ? locate(a.entries, entry).of[AT_LISTED] + at.of[AT_LISTED]
                                           : i * width + column);
        if (i + 1 < end && keys[i + 1] == keys[i])
            continue;
        if (a.carried_sums && keys[i] == keys[first])
            ((number *)a.carried_sums)[thread_number()] = (number)sum;
        else if (keys[i] != a.no_offset)
            add_to(a, (int64_t)keys[i] + at.of[AT_INDEXED], sum);
        sum = ZERO;
    }
    if (a.carried_sums && column == 0)
        a.carried_keys[chunk] = keys[first];
}
