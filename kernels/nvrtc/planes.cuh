/* Windows that stay within a plane, or a few. A thread takes the same position in several planes, which
 * shares the work of finding its window and keeps several loads in flight. */
#pragma once

#include "kernels/nvrtc/floats.cuh"

template <class Visit> INLINE void each_plane(Visit visit) {
#pragma unroll
    for (int k = 0; k < THREAD_ITEMS; k++)
        visit(k);
}

INLINE int64_t offset_in(const device_matrix &plane, int64_t y, int64_t x) {
    return y * plane.row_stride + x * plane.col_stride;
}

/* Past the last plane a thread reads that one again, and writes nothing. */
struct plane_cell {
    int64_t y, x, first_plane;
    int count;
    offsets starts[THREAD_ITEMS];

    explicit plane_cell(const plane_args &a) {
        int64_t cell = thread_number();
        x = take_position(a.cells, 2, cell);
        y = take_position(a.cells, 1, cell);
        first_plane = cell * THREAD_ITEMS;
        count = (int)lesser<int64_t>(a.planes.cells - first_plane, THREAD_ITEMS);
        each_plane([&](int k) { starts[k] = locate(a.planes, plane(k)); });
    }

    __forceinline__ int64_t plane(int k) const {
        return first_plane + lesser(k, count - 1);
    }

    __forceinline__ element input(const plane_args &a, int k, int64_t offset) const {
        return ((const element *)a.input.array.data)[starts[k].of[PLANE_INPUT] + offset];
    }

    __forceinline__ element second(const plane_args &a, int k, int64_t offset) const {
        return ((const element *)a.second.array.data)[starts[k].of[PLANE_SECOND] + offset];
    }

    /* Writes result(k) at that offset of each plane, for planes of that size. */
    template <class T, class Result>
    __forceinline__ void write(T *to, int64_t size, int64_t offset, Result result) const {
        each_plane([&](int k) {
            if (k < count)
                to[(first_plane + k) * size + offset] = result(k);
        });
    }

    /* The same at this cell, for planes that are shaped like the cells. */
    template <class T, class Result>
    __forceinline__ void write(const plane_args &a, T *to, Result result) const {
        const int64_t width = a.cells.axes[2].size;
        write(to, a.cells.axes[1].size * width, y * width + x, result);
    }
};

/* The outputs whose windows have a tap at one position of the input. */
struct covering_windows {
    const window_axis &axis;
    int64_t reach, first, end; /* of the outputs, or with a dilation of the taps */

    covering_windows(const window_axis &own, int64_t position) : axis(own), reach(position + own.padding) {
        const bool is_dilated = axis.dilation > 1;
        first = is_dilated || reach < axis.taps ? 0 : (reach - axis.taps) / axis.stride + 1;
        end = is_dilated ? axis.taps : lesser(reach / axis.stride + 1, axis.outputs);
    }

    /* Calls visit(output, tap). */
    template <class Visit> __forceinline__ void each(Visit visit) const {
#pragma unroll 1
        for (int64_t i = first; i < end; i++) {
            int64_t output = i, tap = reach - i * axis.stride;
            if (axis.dilation > 1) {
                const int64_t start = reach - i * axis.dilation;
                output = start / axis.stride;
                tap = i;
                if (start < 0 || output * axis.stride != start || output >= axis.outputs)
                    continue;
            }
            visit(output, tap);
        }
    }
};
