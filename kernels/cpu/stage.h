/* Shows an operand of any dtype and strides to the loops as contiguous elements of their type, a piece at a
 * time, so that it is converted within the cache. Positions count elements in row-major order. */
#ifndef NEAP_KERNELS_CPU_STAGE_H
#define NEAP_KERNELS_CPU_STAGE_H

#include "kernels/cpu/cpu.h"

enum { STAGE_PIECE = 16 << 10 }; /* elements */

typedef struct stage {
    const neap_layout *layout;
    neap_dtype dtype; /* the loops' */
    char *whole; /* its own memory if that will do, or a copy if the rooms would be no smaller; else NULL */
    char *rooms; /* one for each thread */
    int64_t room_stride;
} stage;

static inline bool needs_stage(const neap_layout *layout, neap_dtype dtype) {
    return !layout->contiguous || layout->dtype != dtype;
}

/* A good length for the pieces of `layout`. */
int64_t stage_piece(const neap_layout *layout);

/* The same for sums, if each piece of them costs a look at that many indices. */
static inline int64_t stage_window(int64_t looks) {
    return max_i64(STAGE_PIECE, 16 * looks);
}

/* No piece will be longer than `piece`. These return false if there is no memory. */
bool stage_input(kernel_call *call, const neap_layout *input, neap_dtype dtype, int64_t piece, stage *out);
bool stage_output(kernel_call *call, const neap_layout *output, int64_t piece, stage *out);

/* Converts a piece of any layout to contiguous `dtype`. */
void stage_load(const neap_layout *from, int64_t first, int64_t count, neap_dtype dtype, void *to);
/* The same, and then the pieces at the next positions along `dim`: `rows` in all. */
void stage_load_rows(const neap_layout *from, int64_t first, int64_t count, int dim, int64_t rows,
                     neap_dtype dtype, void *to);

/* The place of the piece that starts at `first`. It holds until this worker's next piece. */
static inline char *stage_place(const stage *s, int worker, int64_t first) {
    return s->whole ? s->whole + first * dtype_size(s->dtype) : s->rooms + worker * s->room_stride;
}

static inline char *stage_read(const stage *s, int worker, int64_t first, int64_t count) {
    char *place = stage_place(s, worker, first);
    if (!s->whole)
        stage_load(s->layout, first, count, s->dtype, place);
    return place;
}

/* Rows of `width` elements, by their numbers from 0, as one piece. For a contiguous layout that has rooms. */
char *stage_pick_rows(const stage *s, int worker, const int64_t *rows, int64_t count, int64_t width);

/* Follows the filling of an output's piece. */
static inline void stage_write(const stage *s, int worker, int64_t first, int64_t count) {
    if (!s->whole)
        cpu_loops(s->dtype)->convert->store(
            &(tile){layout_at(s->layout, first), s->layout->dtype, 1, count, count, 1},
            stage_place(s, worker, first));
}

/* Follows the last piece of an output. */
static inline void stage_finish(const kernel_call *call, const stage *s) {
    if (s->whole)
        cpu_commit(call, s->layout, s->whole);
}

#endif
