/* Loops that combine many elements: reductions, running sums and scattered sums. */
#include "kernels/cpu/simd/fold.h"

/* Rows read side by side: enough to amortize the update of the result, few enough for the prefetcher. */
enum { ROW_GROUP = 8 };

/* Long rows are read four at a time, because one stream leaves the memory system half idle. */
INLINE void fold_rows(fold_kind kind, panel from, elem *to, int64_t to_stride) {
    const elem *x = from.data;
    int64_t r = 0;
    for (; from.cols >= 16 * LANES && r + 4 <= from.rows; r += 4) {
        const vec identity = fold_identity(kind);
        vec chains[4][2];
        FOR_UNROLLED (int k = 0; k < 8; k++)
            chains[k / 2][k % 2] = identity;
        int64_t done = 0;
        for (; done + 2 * LANES <= from.cols; done += 2 * LANES)
            FOR_UNROLLED (int k = 0; k < 8; k++)
                chains[k / 2][k % 2] =
                    fold_pair(kind, chains[k / 2][k % 2],
                              v_load(x + (r + k / 2) * from.row_stride + done + k % 2 * LANES));
        FOR_UNROLLED (int k = 0; k < 4; k++)
            to[(r + k) * to_stride] = fold_rest(kind, fold_pair(kind, chains[k][0], chains[k][1]),
                                                x + (r + k) * from.row_stride + done, from.cols - done)[0];
    }
    for (; r < from.rows; r++)
        to[r * to_stride] = fold_row(kind, x + r * from.row_stride, from.cols)[0];
}

INLINE vec fold_down(fold_kind kind, const elem *x, int64_t stride, int64_t rows, int64_t some) {
    vec even = fold_identity(kind), odd = even;
    int64_t r = 0;
    for (; r + 2 <= rows; r += 2) {
        even = fold_pair(kind, even, v_load_some(x + r * stride, some));
        odd = fold_pair(kind, odd, v_load_some(x + (r + 1) * stride, some));
    }
    if (r < rows)
        even = fold_pair(kind, even, v_load_some(x + r * stride, some));
    return fold_pair(kind, even, odd);
}

INLINE void fold_columns(fold_kind kind, panel from, elem *to) {
    const elem *x = from.data;
    /* The leftover rows go first, and start the result. Narrow rows all count as left over. */
    int64_t done = from.cols <= 4 * LANES ? from.rows : from.rows % ROW_GROUP;
    FOR_VECTORS(from.cols, v_store_some(to + at, fold_down(kind, x + at, from.row_stride, done, some), some));
    for (; done < from.rows; done += ROW_GROUP) {
        const elem *group = x + done * from.row_stride;
        FOR_VECTORS(from.cols, {
            vec part = fold_down(kind, group + at, from.row_stride, ROW_GROUP, some);
            v_store_some(to + at, fold_pair(kind, v_load_some(to + at, some), part), some);
        });
    }
}

#define DEFINE_FOLDS(name, kind) \
    static void name##_rows(const panel *from, void *to, int64_t to_stride) { \
        fold_rows(kind, *from, to, to_stride); \
    } \
    static void name##_columns(const panel *from, void *to) { \
        fold_columns(kind, *from, to); \
    }

DEFINE_FOLDS(sum, FOLD_SUM)
DEFINE_FOLDS(prod, FOLD_PROD)
DEFINE_FOLDS(min, FOLD_MIN)
DEFINE_FOLDS(max, FOLD_MAX)

/* Finding the extreme and then its place is faster than carrying positions along. */
static void arg_rows(const panel *from, bool largest, int64_t *to) {
    for (int64_t r = 0; r < from->rows; r++) {
        const elem *x = (const elem *)from->data + r * from->row_stride;
        vec best = largest ? fold_row(FOLD_MAX, x, from->cols) : fold_row(FOLD_MIN, x, from->cols);
        int64_t i = 0;
        while (i + LANES < from->cols && v_all((v_load(x + i) != best) & ~v_isnan(v_load(x + i))))
            i += LANES;
        while (i + 1 < from->cols && x[i] != best[0] && !isnan((double)x[i]))
            i++;
        to[r] = i + 1;
    }
}

enum { COLUMN_BLOCK = 256 };

/* Rows are numbered within a stretch, since a lane may be too narrow for the whole count. */
static void arg_column_block(panel from, bool largest, int64_t *to) {
    const int64_t stretch = INT32_MAX;
    vec best[COLUMN_BLOCK / LANES];
    mask found[COLUMN_BLOCK / LANES];
    FOR_VECTORS(from.cols, best[at / LANES] = v_load_some((const elem *)from.data + at, some));
    for (int64_t c = 0; c < from.cols; c++)
        to[c] = 1;
    for (int64_t first = 0; first < from.rows; first += stretch) {
        memset(found, 0, sizeof found);
        for (int64_t r = 0; r < min_i64(stretch, from.rows - first); r++) {
            const elem *row = (const elem *)from.data + (first + r) * from.row_stride;
            FOR_VECTORS(from.cols, {
                vec x = v_load_some(row + at, some), old = best[at / LANES];
                mask wins = ~((largest ? (mask)(x <= old) : (mask)(x >= old)) | v_isnan(old));
                best[at / LANES] = v_blend(wins, x, old);
                found[at / LANES] = (wins & (elem_bits)(r + 1)) | (~wins & found[at / LANES]);
            });
        }
        for (int64_t c = 0; c < from.cols; c++)
            if (found[c / LANES][c % LANES])
                to[c] = first + found[c / LANES][c % LANES];
    }
}

static panel column_block(const panel *from, int64_t first) {
    return (panel){(const elem *)from->data + first, from->rows, min_i64(COLUMN_BLOCK, from->cols - first),
                   from->row_stride};
}

static void arg_columns(const panel *from, bool largest, int64_t *to) {
    for (int64_t first = 0; first < from->cols; first += COLUMN_BLOCK)
        arg_column_block(column_block(from, first), largest, to + first);
}

/* Running sums of floats are kept in double, as PyTorch keeps them. */
#if ELEM_IS_FLOAT
typedef double running;
#else
typedef elem running;
#endif

static void scan_rows(const panel *from, void *to) {
    for (int64_t r = 0; r < from->rows; r++) {
        const elem *x = (const elem *)from->data + r * from->row_stride;
        elem *y = (elem *)to + r * from->row_stride;
        running sum = 0;
        for (int64_t c = 0, cols = from->cols; c < cols; c++)
            y[c] = (elem)(sum += x[c]);
    }
}

static void scan_columns(const panel *from, void *to) {
    for (int64_t first = 0; first < from->cols; first += COLUMN_BLOCK) {
        const panel block = column_block(from, first);
        running sums[COLUMN_BLOCK] = {};
        for (int64_t r = 0; r < block.rows; r++) {
            const elem *x = (const elem *)block.data + r * block.row_stride;
            elem *y = (elem *)to + first + r * block.row_stride;
            for (int64_t c = 0; c < block.cols; c++)
                y[c] = (elem)(sums[c] += x[c]);
        }
    }
}

INLINE void add_row(elem *to, const elem *from, int64_t count) {
    FOR_VECTORS(count,
                v_store_some(to + at, v_load_some(to + at, some) + v_load_some(from + at, some), some));
}

static void scatter_add(void *target, int64_t to_step, int64_t to_stride, const int64_t *index,
                        int64_t index_step, const void *source, int64_t from_step, int64_t count) {
    elem *to = target;
    const elem *from = source;
    if (index_step == 0 && to_step == 1 && from_step == 1) {
        add_row(to + (index[0] - 1) * to_stride, from, count);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        to[i * to_step + (index[i * index_step] - 1) * to_stride] += from[i * from_step];
}

/* The rows that belong here are listed first, since a branch for each would be mispredicted. */
static void add_segments(const panel *from, const int64_t *picks, const int64_t *ids, int64_t first,
                         int64_t end, void *target) {
    enum { BATCH = 256, AHEAD = 8, FETCHED = 512 / ELEM_BYTES };
    const elem *rows = from->data;
    const int64_t width = from->cols;
    elem *to = target;
    for (int64_t start = 0; start < from->rows; start += BATCH) {
        int64_t own[BATCH], count = 0;
        for (int64_t i = start, stop = min_i64(start + BATCH, from->rows); i < stop; i++) {
            own[count] = i;
            count += (uint64_t)(ids[i] - 1 - first) < (uint64_t)(end - first);
        }
        for (int64_t i = 0; i < count; i++) {
            elem *sums = to + (ids[own[i]] - 1 - first) * width;
            const elem *row = rows + (picks ? picks[own[i]] - 1 : own[i]) * from->row_stride;
            const int64_t later = own[min_i64(i + AHEAD, count - 1)];
            __builtin_prefetch(to + (ids[later] - 1 - first) * width, 1);
            for (int64_t c = 0; picks && c < min_i64(width, FETCHED); c += 64 / ELEM_BYTES)
                __builtin_prefetch(rows + (picks[later] - 1) * from->row_stride + c);
            if (width < LANES)
                for (int64_t c = 0; c < width; c++)
                    sums[c] += row[c];
            else
                add_row(sums, row, width);
        }
    }
}

const fold_loops SIMD_TABLE(fold) = {
    .rows = {sum_rows, prod_rows, min_rows, max_rows},
    .columns = {sum_columns, prod_columns, min_columns, max_columns},
    .arg_rows = arg_rows,
    .arg_columns = arg_columns,
    .scan_rows = scan_rows,
    .scan_columns = scan_columns,
    .scatter_add = scatter_add,
    .add_segments = add_segments,
};
