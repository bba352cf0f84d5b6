/* A forest's predictions. A thread takes one row through every tree, in the CPU's order. */
#include "kernels/forest.h"
#include "kernels/nvrtc/kernel.cuh"

INLINE float tree_score(const forest_args &a, const int32_t *columns, int64_t row, uint32_t place) {
    while (!is_leaf_place(place)) {
        const packed_node node = *node_at(a.table, place);
        const int32_t slot = node.test.line / FOREST_BLOCK, used = a.attrs.used_columns;
        const int64_t column = columns[slot < used ? slot : slot - used];
        const float x = load<float>(a.x, row * a.row_stride + column * a.column_stride);
        place =
            forest_key(__float_as_int(x), slot >= used) > node.test.limit ? node.places[1] : node.places[0];
    }
    return leaf_score(a.table, place);
}

KERNEL(predict, forest_args) {
    const int64_t row = thread_number();
    if (row >= a.rows)
        return;
    const packed_output *outputs = packed_outputs(&a.attrs, a.table);
    const int32_t *columns = packed_columns(&a.attrs, a.table);
    float *scores = a.output + row * a.attrs.outputs;
    for (int32_t k = 0, t = 0; k < a.attrs.outputs; k++) {
        float sum = outputs[k].start;
        for (; t < outputs[k].end_tree; t++)
            sum += tree_score(a, columns, row, ((const packed_tree *)a.table)[t].root);
        scores[k] = sum;
    }
    apply_link(a.attrs.link, scores, a.attrs.outputs);
}
