/* Max pooling and its gradient. */
#include "kernels/nvrtc/planes.cuh"

/* A cell of the pool's output. The first of equals wins, or else the last NaN. */
struct pooled_cell : plane_cell {
    tap_range rows, cols;
    number peaks[THREAD_ITEMS];
    int64_t places[THREAD_ITEMS]; /* in a contiguous plane */

    explicit pooled_cell(const plane_args &a)
        : plane_cell(a), rows(window_taps(&a.window.y, y)), cols(window_taps(&a.window.x, x)) {
        each_plane([&](int k) {
            peaks[k] = lowest<number>();
            places[k] = (rows.start + rows.first) * a.window.x.size + cols.start + cols.first;
        });
        for (int64_t row = rows.start + rows.first; row < rows.start + rows.end; row++)
#pragma unroll 1
            for (int64_t col = cols.start + cols.first; col < cols.start + cols.end; col++)
                each_plane([&](int k) {
                    const number seen = convert<number>(input(a, k, offset_in(a.input, row, col)));
                    if (seen > peaks[k] || seen != seen) {
                        peaks[k] = seen;
                        places[k] = row * a.window.x.size + col;
                    }
                });
    }
};

KERNEL(pick_maxima, plane_args) {
    if (thread_number() >= a.cells.cells)
        return;
    const pooled_cell own(a);
    own.write(a, (element *)a.output, [&](int k) { return convert<element>(own.peaks[k]); });
}

/* The values' planes are contiguous. */
KERNEL(pick_values, plane_args) {
    if (thread_number() >= a.cells.cells)
        return;
    const pooled_cell own(a);
    own.write(a, (element *)a.output, [&](int k) { return own.second(a, k, own.places[k]); });
}

/* For windows that lie edge to edge: each writes all of itself, and the last also what is left over. */
KERNEL(spread_in_windows, plane_args) {
    if (thread_number() >= a.cells.cells)
        return;
    const pooled_cell own(a);
    const window_axis &down = a.window.y, &across = a.window.x;
    const int64_t bottom = own.y + 1 < down.outputs ? own.rows.start + own.rows.end : down.size;
    const int64_t right = own.x + 1 < across.outputs ? own.cols.start + own.cols.end : across.size;
    element values[THREAD_ITEMS];
    each_plane([&](int k) { values[k] = own.second(a, k, offset_in(a.second, own.y, own.x)); });
    for (int64_t row = own.rows.start + own.rows.first; row < bottom; row++)
#pragma unroll 1
        for (int64_t col = own.cols.start + own.cols.first; col < right; col++) {
            const int64_t place = row * across.size + col;
            own.write((element *)a.output, down.size * across.size, place,
                      [&](int k) { return place == own.places[k] ? values[k] : element{}; });
        }
}

KERNEL(find_places, plane_args) {
    if (thread_number() >= a.cells.cells)
        return;
    const pooled_cell own(a);
    own.write(a, a.places, [&](int k) { return own.places[k]; });
}

/* For any windows: a cell of the pool's input sums the values of those that chose it. */
KERNEL(collect_from_windows, plane_args) {
    if (thread_number() >= a.cells.cells)
        return;
    const plane_cell own(a);
    const window_axis &down = a.window.y, &across = a.window.x;
    const covering_windows rows(down, own.y), cols(across, own.x);
    number sums[THREAD_ITEMS] = {};
    rows.each([&](int64_t row, int64_t) {
        cols.each([&](int64_t col, int64_t) {
            each_plane([&](int k) {
                const int64_t place = a.places[(own.plane(k) * down.outputs + row) * across.outputs + col];
                const number value = convert<number>(own.second(a, k, offset_in(a.second, row, col)));
                sums[k] += place == own.y * across.size + own.x ? value : 0;
            });
        });
    });
    own.write(a, (element *)a.output, [&](int k) { return convert<element>(sums[k]); });
}
