/* Converts the pieces of an operand. */
#include "kernels/cpu/stage.h"

#include <stdlib.h>

enum { LONGEST_PIECE = 1 << 20, ROWS_AHEAD = 8, BYTES_AHEAD = 512 };

/* A piece of a transposed operand should use all of the cache lines that it touches, which come in pairs. */
int64_t stage_piece(const neap_layout *layout) {
    int64_t piece = STAGE_PIECE;
    for (int d = 0; !layout->contiguous && d < layout->rank; d++)
        if (llabs(layout->strides[d]) == 1 && layout->shape[d] > 1)
            piece = max_i64(piece, layout_span(layout, d + 1, layout->rank) *
                                       (2 * CACHE_LINE / dtype_size(layout->dtype)));
    return min_i64(piece, LONGEST_PIECE);
}

static bool is_taken_whole(const kernel_call *call, const stage *s, int64_t piece) {
    const int64_t count = s->layout->numel;
    return !needs_stage(s->layout, s->dtype) || count <= piece * (piece > STAGE_PIECE ? call->threads : 1);
}

static bool make_rooms(kernel_call *call, stage *s, int64_t piece) {
    s->room_stride = workspace_stride(piece * dtype_size(s->dtype));
    return (s->rooms = cpu_scratch(call, call->threads, s->room_stride)) != nullptr;
}

bool stage_input(kernel_call *call, const neap_layout *input, neap_dtype dtype, int64_t piece, stage *out) {
    *out = (stage){.layout = input, .dtype = dtype};
    if (!is_taken_whole(call, out, piece))
        return make_rooms(call, out, piece);
    return (out->whole = (char *)cpu_dense(call, input, dtype)) != nullptr;
}

bool stage_output(kernel_call *call, const neap_layout *output, int64_t piece, stage *out) {
    *out = (stage){.layout = output, .dtype = dtype_widened(output->dtype)};
    if (!is_taken_whole(call, out, piece))
        return make_rooms(call, out, piece);
    return (out->whole = cpu_result(call, output)) != nullptr;
}

/* The longest run of at most `count` elements from `first` that is a slice of `layout`. */
static neap_layout leading_box(const neap_layout *layout, int64_t first, int64_t count) {
    neap_layout box = *layout;
    box.data = layout_at(layout, layout_offset(layout, first));
    bool is_open = true;
    for (int d = layout->rank - 1; d >= 0; d--) {
        const int64_t size = layout->shape[d];
        box.shape[d] = is_open ? min_i64(size - first % size, count) : 1;
        is_open = is_open && box.shape[d] == size;
        first /= size;
        count /= size;
    }
    layout_refresh(&box);
    return box;
}

/* A box that is a matrix is loaded at once: planning a copy would take longer than a short one does. */
static void load_box(const neap_layout *to, const neap_layout *box) {
    grid axes;
    grid_start(&axes, 2);
    for (int d = 0; d < box->rank; d++)
        grid_add(&axes, &(grid_axis){box->shape[d], {box->strides[d], to->strides[d]}});
    const grid_axis cols = grid_take(&axes, axes.rank - 1), rows = grid_take(&axes, axes.rank - 1);
    if (axes.rank > 0 || cols.strides[1] > 1)
        cpu_copy(&cpu_alone, to, box);
    else
        cpu_loops(to->dtype)->convert->load(
            &(tile){box->data, box->dtype, rows.size, cols.size, rows.strides[0], cols.strides[0]}, to->data,
            rows.strides[1]);
}

void stage_load_rows(const neap_layout *from, int64_t first, int64_t count, int dim, int64_t rows,
                     neap_dtype dtype, void *to) {
    for (int64_t done = 0; done < count;) {
        neap_layout box = leading_box(from, first + done, count - done),
                    place = dense_layout(&box, dtype, (char *)to + done * dtype_size(dtype));
        done += box.numel;
        if (rows > 1) {
            box.shape[dim] = place.shape[dim] = rows;
            place.strides[dim] = count;
            layout_refresh(&box);
            layout_refresh(&place);
        }
        load_box(&place, &box);
    }
}

void stage_load(const neap_layout *from, int64_t first, int64_t count, neap_dtype dtype, void *to) {
    if (from->contiguous)
        cpu_loops(dtype)->convert->load(&(tile){layout_at(from, first), from->dtype, 1, count, count, 1}, to,
                                        count);
    else
        stage_load_rows(from, first, count, 0, 1, dtype, to);
}

char *stage_pick_rows(const stage *s, int worker, const int64_t *rows, int64_t count, int64_t width) {
    char *place = stage_place(s, worker, 0);
    const int64_t fetched = min_i64(width * dtype_size(s->layout->dtype), BYTES_AHEAD);
    for (int64_t i = 0; i < count; i++) {
        for (int64_t byte = 0; byte < fetched; byte += CACHE_LINE)
            __builtin_prefetch(layout_at(s->layout, rows[min_i64(i + ROWS_AHEAD, count - 1)] * width) + byte);
        stage_load(s->layout, rows[i] * width, width, s->dtype, place + i * width * dtype_size(s->dtype));
    }
    return place;
}
