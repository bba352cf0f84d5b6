/* Loops that normalize a row by its own statistics: softmax and cross entropy.
 *
 * A row is read from memory once and then sits in the cache for its later passes. The busiest pass
 * prefetches the next row, so that memory and arithmetic overlap. */
#include "kernels/cpu/simd/fold.h"

/* Long sums are taken in stretches, which keeps their rounding error from growing with the length. */
enum { STRETCH = 2048, COLUMN_BLOCK = 256, COLUMN_STRETCH = 256 };

/* The sum of e^(x - peak) in every lane. With `keep`, the terms are stored in y. */
INLINE vec sum_exponentials(const elem *x, int64_t count, vec peak, bool keep, elem *y, int64_t ahead) {
    vec total = {};
    for (int64_t first = 0; first < count; first += STRETCH) {
        const int64_t length = min_i64(STRETCH, count - first);
        vec sum = {};
        FOR_VECTORS(length, {
            __builtin_prefetch(x + first + at + ahead);
            vec term = v_exp_nonpositive(v_load_padded(x + first + at, some, -v_infinity()) - peak);
            if (y)
                __builtin_prefetch(y + first + at + ahead, 1);
            if (keep)
                v_store_some(y + first + at, term, some);
            sum += term;
        });
        total += sum;
    }
    return v_total(total);
}

static void softmax_rows(const panel *from, bool logarithm, void *to) {
    const int64_t cols = from->cols, stride = from->row_stride;
    for (int64_t r = 0; r < from->rows; r++) {
        const elem *x = (const elem *)from->data + r * stride;
        elem *y = (elem *)to + r * stride;
        vec peak = fold_row(FOLD_MAX, x, cols);
        if (logarithm) {
            vec log_total = v_log(sum_exponentials(x, cols, peak, false, y, stride));
            FOR_VECTORS(cols, v_store_some(y + at, v_load_some(x + at, some) - peak - log_total, some));
        } else {
            vec scale = ONE / sum_exponentials(x, cols, peak, true, y, stride);
            FOR_VECTORS(cols, v_store_some(y + at, v_load_some(y + at, some) * scale, some));
        }
    }
}

static void softmax_column_block(const elem *x, elem *y, int64_t rows, int64_t cols, int64_t stride,
                                 bool logarithm) {
    vec peaks[COLUMN_BLOCK / LANES], totals[COLUMN_BLOCK / LANES], sums[COLUMN_BLOCK / LANES];
    const int64_t vectors = ceil_div(cols, LANES);
    for (int64_t v = 0; v < vectors; v++) {
        peaks[v] = -v_infinity();
        totals[v] = sums[v] = ZERO;
    }
    for (int64_t r = 0; r < rows; r++)
        FOR_VECTORS(cols,
                    peaks[at / LANES] = v_greater(v_load_some(x + r * stride + at, some), peaks[at / LANES]));
    for (int64_t r = 0; r < rows; r++) {
        FOR_VECTORS(cols, {
            vec shifted = v_load_some(x + r * stride + at, some) - peaks[at / LANES];
            vec term = v_exp_nonpositive(shifted);
            sums[at / LANES] += term;
            v_store_some(y + r * stride + at, logarithm ? shifted : term, some);
        });
        for (int64_t v = 0; (r + 1) % COLUMN_STRETCH == 0 && v < vectors; v++) {
            totals[v] += sums[v];
            sums[v] = ZERO;
        }
    }
    for (int64_t v = 0; v < vectors; v++)
        totals[v] = logarithm ? v_log(totals[v] + sums[v]) : ONE / (totals[v] + sums[v]);
    for (int64_t r = 0; r < rows; r++)
        FOR_VECTORS(cols, {
            vec kept = v_load_some(y + r * stride + at, some), total = totals[at / LANES];
            v_store_some(y + r * stride + at, logarithm ? kept - total : kept * total, some);
        });
}

static void softmax_columns(const panel *from, bool logarithm, void *to) {
    for (int64_t first = 0; first < from->cols; first += COLUMN_BLOCK)
        softmax_column_block((const elem *)from->data + first, (elem *)to + first, from->rows,
                             min_i64(COLUMN_BLOCK, from->cols - first), from->row_stride, logarithm);
}

/* The logarithms of a vector's worth of rows are taken together. */
static void cross_entropy(const panel *logits, const int64_t *labels, void *to) {
    FOR_VECTORS(logits->rows, {
        vec totals = ONE, chosen = ZERO;
        for (int64_t lane = 0; lane < some; lane++) {
            const elem *x = (const elem *)logits->data + (at + lane) * logits->row_stride;
            vec peak = fold_row(FOLD_MAX, x, logits->cols);
            totals[lane] = sum_exponentials(x, logits->cols, peak, false, nullptr, logits->row_stride)[0];
            chosen[lane] = x[labels[at + lane] - 1] - peak[0];
        }
        v_store_some((elem *)to + at, v_log(totals) - chosen, some);
    });
}

static void cross_entropy_grad(const panel *logits, const int64_t *labels, const void *grads, void *to) {
    const int64_t cols = logits->cols, stride = logits->row_stride;
    for (int64_t r = 0; r < logits->rows; r++) {
        const elem *x = (const elem *)logits->data + r * stride;
        elem *y = (elem *)to + r * stride;
        const vec grad = v_splat(((const elem *)grads)[r]), peak = fold_row(FOLD_MAX, x, cols);
        /* A masked store cannot be forwarded to a load, so a short row stays in its register. */
        const vec head = v_exp_nonpositive(v_load_padded(x, cols, -v_infinity()) - peak);
        const vec scale =
            grad / (cols <= LANES ? v_total(head) : sum_exponentials(x, cols, peak, true, y, stride));
        const uint64_t label = (uint64_t)labels[r] - 1;
        FOR_VECTORS(cols, {
            vec share = (at == 0 ? head : v_load_some(y + at, some)) * scale;
            if (label - at < (uint64_t)LANES)
                share -= v_blend(v_first((int64_t)label - at + 1) ^ v_first((int64_t)label - at), grad, ZERO);
            v_store_some(y + at, share, some);
        });
    }
}

const normalize_loops SIMD_TABLE(normalize) = {softmax_rows, softmax_columns, cross_entropy,
                                               cross_entropy_grad};
