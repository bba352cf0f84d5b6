/* The kernels of kernels/bins.h that take each row by itself. */
#include "kernels/bins.h"
#include "kernels/cpu/cpu.h"

/* The searches of several rows go in step, so that none waits for its own loads. */
enum { TILE_ROWS = 128, TILE_COLUMNS = 32, SEARCHES = 8, SEARCH_WORK = 50, ROW_WORK = 12 };

static void bin_column(const float *edges, const float *values, uint8_t *bins) {
    for (int first = 0; first < TILE_ROWS; first += SEARCHES) {
        uint32_t found[SEARCHES] = {};
#pragma GCC unroll 8
        for (uint32_t step = MOST_BINS / 2; step > 0; step /= 2)
#pragma GCC unroll 8
            for (int64_t i = 0; i < SEARCHES; i++)
                found[i] = narrow_bin(edges, found[i], step, values[(first + i) * TILE_COLUMNS]);
#pragma GCC unroll 8
        for (int i = 0; i < SEARCHES; i++)
            bins[first + i] = (uint8_t)found[i];
    }
}

static void bin_tiles(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const kernel_call *call = shared;
    const neap_layout *x = call->inputs[0];
    const int64_t rows = x->shape[0];
    float values[TILE_ROWS * TILE_COLUMNS] = {};
    for (; first < end; first++) {
        const int64_t row = first % ceil_div(rows, TILE_ROWS) * TILE_ROWS,
                      column = first / ceil_div(rows, TILE_ROWS) * TILE_COLUMNS;
        const int64_t height = min_i64(TILE_ROWS, rows - row),
                      width = min_i64(TILE_COLUMNS, x->shape[1] - column);
        const neap_layout band = layout_sliced(x, 0, row, height, 1),
                          from = layout_sliced(&band, 1, column, width, 1);
        neap_layout to = dense_layout(&from, NEAP_FLOAT32, values);
        to.strides[0] = TILE_COLUMNS;
        layout_refresh(&to);
        cpu_copy(&cpu_alone, &to, &from);
        for (int64_t c = column; c < column + width; c++) {
            uint8_t bins[TILE_ROWS];
            bin_column((const float *)call->inputs[1]->data + c * MOST_BINS, values + c - column, bins);
            memcpy((uint8_t *)call->outputs[0]->data + c * rows + row, bins, height);
        }
    }
}

neap_status cpu_bin_kernel(kernel_call *call) {
    const int64_t *shape = call->inputs[0]->shape;
    cpu_parallel(call, ceil_div(shape[0], TILE_ROWS) * ceil_div(shape[1], TILE_COLUMNS),
                 TILE_ROWS * min_i64(shape[1], TILE_COLUMNS) * SEARCH_WORK, bin_tiles, call);
    return NEAP_OK;
}

static void bundle_tiles(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const kernel_call *call = shared;
    const bundle_place *places = call->inputs[1]->data;
    const int32_t *starts = call->inputs[2]->data;
    const int64_t rows = call->outputs[0]->shape[0], stride = call->outputs[0]->shape[1];
    for (int64_t row = first * TILE_ROWS; row < end * TILE_ROWS; row += TILE_ROWS) {
        const int64_t height = min_i64(TILE_ROWS, rows - row);
        for (int64_t bundle = 0; bundle < call->inputs[2]->numel - 1; bundle++) {
            uint8_t sums[TILE_ROWS] = {}, *to = (uint8_t *)call->outputs[0]->data + row * stride + bundle;
            for (int64_t c = starts[bundle]; c < starts[bundle + 1]; c++) {
                const uint8_t *bins = (const uint8_t *)call->inputs[0]->data + c * rows + row;
                const bundle_place place = places[c];
                for (int64_t i = 0; i < height; i++)
                    sums[i] += bundle_digit(place, bins[i]);
            }
            for (int64_t i = 0; i < height; i++)
                to[i * stride] = sums[i];
        }
    }
}

neap_status cpu_bundle_kernel(kernel_call *call) {
    const int64_t *shape = call->inputs[0]->shape;
    cpu_parallel(call, ceil_div(shape[1], TILE_ROWS), TILE_ROWS * shape[0] * ROW_WORK / 2, bundle_tiles,
                 call);
    return NEAP_OK;
}

static void make_terms(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const kernel_call *call = shared;
    const terms_attrs attrs = call->attrs->terms;
    const float *restrict gradients = call->inputs[0]->data, *restrict hessians = call->inputs[1]->data;
    float *restrict terms = call->outputs[0]->data;
    int32_t *nodes = call->outputs[1]->data;
    for (int64_t i = first; i < end; i++) {
        terms[2 * i] = coarsened(gradients[i], attrs.offsets[0]);
        terms[2 * i + 1] = coarsened(hessians[i], attrs.offsets[1]);
    }
    for (int64_t i = first; i < min_i64(end, call->outputs[1]->numel); i++)
        nodes[i] = first_node(&attrs, i);
}

neap_status cpu_terms_kernel(kernel_call *call) {
    cpu_parallel(call, call->inputs[0]->numel, ROW_WORK / 2, make_terms, call);
    return NEAP_OK;
}

INLINE void route_rows(bool at_root, bool adds_values, const kernel_call *call, int64_t first, int64_t end) {
    const int64_t rows = call->outputs[0]->numel;
    const int32_t *nodes = at_root ? nullptr : call->inputs[0]->data;
    const uint8_t *bins = call->inputs[1]->data;
    const split_rule *rules = node_zero_of(call->inputs[2]), root = rules[0];
    const float *values = adds_values ? node_zero_of(call->inputs[3]) : nullptr,
                *scores = adds_values ? call->inputs[4]->data : nullptr;
    void *output = call->outputs[0]->data;
#pragma GCC unroll 4
    for (int64_t i = first; i < end; i++) {
        const int32_t next = next_node(at_root ? &root : &rules[nodes[i]], bins + i, rows);
        if (adds_values)
            ((float *)output)[i] = scores[i] + values[next];
        else
            ((int32_t *)output)[i] = next;
    }
}

static void route(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const kernel_call *call = shared;
    if (call->input_count > 3 && call->inputs[0])
        route_rows(false, true, call, first, end);
    else if (call->input_count > 3)
        route_rows(true, true, call, first, end);
    else if (call->inputs[0])
        route_rows(false, false, call, first, end);
    else
        route_rows(true, false, call, first, end);
}

neap_status cpu_route_kernel(kernel_call *call) {
    cpu_parallel(call, call->outputs[0]->numel, ROW_WORK / 6, route, call);
    return NEAP_OK;
}
