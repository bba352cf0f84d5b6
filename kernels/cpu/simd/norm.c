/* The loops of layer, RMS and batch norm. A row or a channel is read from memory once, and then sits in the
 * cache for its later passes. */
#include "kernels/cpu/simd/fold.h"

#include <stddef.h>

/* Long sums are taken in stretches, which keeps their rounding error from growing with the length. */
enum { STRETCH = 2048, COLUMN_STRETCH = 256, COLUMN_VECTORS = NORM_COLUMNS / LANES };

/* Two sums, lane by lane. */
typedef struct sums {
    vec plain, weighted;
} sums;

/* The sums of g and of g (x - mean), where g is `grad` times `weight`, or without `grad` x - mean itself. */
INLINE sums sum_deviations(const elem *x, int64_t count, vec mean, const elem *grad, const elem *weight) {
#define ADD_TERMS(k, at, some) \
    do { \
        const vec deviation = v_load_padded(x + (at), some, mean) - mean; \
        vec g = grad ? v_load_some(grad + (at), some) : deviation; \
        g = weight ? g * v_load_some(weight + (at), some) : g; \
        plain[k] += g; \
        weighted[k] = v_fma(g, deviation, weighted[k]); \
    } while (0)
    sums all = {};
    for (int64_t first = 0; first < count; first += STRETCH) {
        const int64_t end = min_i64(first + STRETCH, count);
        vec plain[4] = {}, weighted[4] = {};
        int64_t done = first;
        for (; done + 4 * LANES <= end; done += 4 * LANES)
            FOR_UNROLLED (int k = 0; k < 4; k++)
                ADD_TERMS(k, done + k * LANES, LANES);
        FOR_VECTORS(end - done, ADD_TERMS(0, done + at, some));
        all.plain += (plain[0] + plain[1]) + (plain[2] + plain[3]);
        all.weighted += (weighted[0] + weighted[1]) + (weighted[2] + weighted[3]);
    }
    return all;
}

/* The deviations from a first estimate of the mean give the variance without cancellation, and their own
 * mean corrects that estimate. */
typedef struct moments {
    vec mean, correction, variance, scale;
} moments;

INLINE sums totals_of(sums lanes) {
    return (sums){v_total(lanes.plain), v_total(lanes.weighted)};
}

INLINE moments moments_of(const norm_args *args, vec mean, sums deviations, vec share) {
    const vec correction = args->centers ? deviations.plain * share : ZERO;
    const vec variance = v_greater(ZERO, deviations.weighted * share - correction * correction);
    return (moments){mean, correction, variance, formula_rsqrt(variance + v_splat(args->eps))};
}

INLINE moments row_moments(const norm_args *args, const elem *x, vec share) {
    const vec mean = args->centers ? fold_row(FOLD_SUM, x, args->x.cols) * share : ZERO;
    return moments_of(args, mean, totals_of(sum_deviations(x, args->x.cols, mean, nullptr, nullptr)), share);
}

INLINE vec normal_of(vec x, const moments *own) {
    return (x - own->mean - own->correction) * own->scale;
}

static void normalize_rows(const norm_args *shared) {
    const norm_args args = *shared;
    const int64_t cols = args.x.cols;
    const elem *x = args.x.data, *weight = args.weight, *bias = args.bias;
    elem *y = args.result;
    const vec share = v_splat(1.0 / (double)cols);
    for (int64_t r = 0; r < args.x.rows; r++, x += cols, y += cols) {
        const moments row = row_moments(&args, x, share);
        FOR_VECTORS(cols, {
            __builtin_prefetch(x + at + cols);
            const vec normal = normal_of(v_load_some(x + at, some), &row);
            v_store_some(y + at,
                         v_fma(normal, weight ? v_load_some(weight + at, some) : ONE,
                               bias ? v_load_some(bias + at, some) : ZERO),
                         some);
        });
    }
}

static void rows_backward(const norm_args *shared) {
    const norm_args args = *shared;
    const int64_t cols = args.x.cols;
    const elem *x = args.x.data, *grad = args.grad, *weight = args.weight;
    elem *y = args.result, *weight_grad = args.weight_grad, *bias_grad = args.bias_grad;
    const vec share = v_splat(1.0 / (double)cols);
    for (int64_t r = 0; r < args.x.rows; r++, x += cols, grad += cols, y += cols) {
        const moments row = row_moments(&args, x, share);
        const sums terms = weight ? sum_deviations(x, cols, row.mean, grad, weight)
                                  : sum_deviations(x, cols, row.mean, grad, nullptr);
        const vec level = args.centers ? v_total(terms.plain) * share : ZERO;
        const vec along = (v_total(terms.weighted) * share - level * row.correction) * row.scale;
        FOR_VECTORS(cols, {
            __builtin_prefetch(x + at + cols);
            __builtin_prefetch(grad + at + cols);
            const vec normal = normal_of(v_load_some(x + at, some), &row), g = v_load_some(grad + at, some);
            v_store_some(weight_grad + at, v_fma(g, normal, v_load_some(weight_grad + at, some)), some);
            v_store_some(bias_grad + at, g + v_load_some(bias_grad + at, some), some);
            const vec weighted = weight ? g * v_load_some(weight + at, some) : g;
            v_store_some(y + at, v_fma(-normal, along, weighted - level) * row.scale, some);
        });
    }
}

INLINE sums sum_channel(const panel *x, vec mean, const elem *grad) {
    sums all = {};
    for (int64_t r = 0; r < x->rows; r++) {
        const sums row = sum_deviations((const elem *)x->data + r * x->row_stride, x->cols, mean,
                                        grad ? grad + r * x->row_stride : nullptr, nullptr);
        all.plain += row.plain;
        all.weighted += row.weighted;
    }
    return all;
}

static vec scalar_or(const void *element, elem otherwise) {
    return v_splat(element ? *(const elem *)element : otherwise);
}

static void normalize_channel(const norm_args *shared) {
    norm_args args = *shared;
    args.centers = true;
    const elem *x = args.x.data;
    elem *y = args.result;
    const vec share = v_splat(1.0 / (double)(args.x.rows * args.x.cols));
    const vec mean = v_total(sum_channel(&args.x, ZERO, nullptr).plain) * share;
    const moments own = moments_of(&args, mean, totals_of(sum_channel(&args.x, mean, nullptr)), share);
    const vec weight = scalar_or(args.weight, 1), bias = scalar_or(args.bias, 0);
    for (int64_t r = 0; r < args.x.rows; r++, x += args.x.row_stride, y += args.x.row_stride)
        FOR_VECTORS(
            args.x.cols,
            v_store_some(y + at, v_fma(normal_of(v_load_some(x + at, some), &own), weight, bias), some));
    *(elem *)args.mean = (own.mean + own.correction)[0];
    *(elem *)args.variance = own.variance[0];
}

/* What a channel's gradient needs, from its statistics and the sums of its result's gradient. */
typedef struct slopes {
    vec mean, weight_grad, level, along, gain;
} slopes;

INLINE slopes slopes_of(const norm_args *args, vec mean, vec variance, vec weight, sums terms, vec share) {
    const vec scale = formula_rsqrt(variance + v_splat(args->eps)), weight_grad = terms.weighted * scale;
    return (slopes){mean, weight_grad, terms.plain * share, weight_grad * share * scale, scale * weight};
}

/* Tells the analyzer, which has seen the sums test it for the forward pass. */
INLINE const elem *grad_of(const norm_args *args) {
    if (!args->grad)
        unreachable();
    return args->grad;
}

INLINE vec input_gradient(const slopes *own, vec x, vec grad) {
    return v_fma(own->mean - x, own->along, grad - own->level) * own->gain;
}

static void channel_backward(const norm_args *shared) {
    const norm_args args = *shared;
    const elem *x = args.x.data, *grad = grad_of(&args);
    elem *y = args.result;
    const vec share = v_splat(1.0 / (double)(args.x.rows * args.x.cols)), mean = scalar_or(args.mean, 0);
    const sums terms = totals_of(sum_channel(&args.x, mean, grad));
    const slopes own =
        slopes_of(&args, mean, scalar_or(args.variance, 0), scalar_or(args.weight, 1), terms, share);
    for (int64_t r = 0; r < args.x.rows;
         r++, x += args.x.row_stride, grad += args.x.row_stride, y += args.x.row_stride)
        FOR_VECTORS(
            args.x.cols,
            v_store_some(
                y + at, input_gradient(&own, v_load_some(x + at, some), v_load_some(grad + at, some)), some));
    *(elem *)args.weight_grad = own.weight_grad[0];
    *(elem *)args.bias_grad = terms.plain[0];
}

/* sum_channel, for each column. */
INLINE void sum_columns(const panel *x, const elem *means, const elem *grad, sums *all) {
    const size_t bytes = ceil_div(x->cols, LANES) * sizeof *all;
    memset(all, 0, bytes);
    for (int64_t first = 0; first < x->rows; first += COLUMN_STRETCH) {
        sums parts[COLUMN_VECTORS];
        memset(parts, 0, bytes);
        for (int64_t r = first; r < min_i64(first + COLUMN_STRETCH, x->rows); r++)
            FOR_VECTORS(x->cols, {
                const vec deviation = v_load_some((const elem *)x->data + r * x->row_stride + at, some) -
                                      (means ? v_load_some(means + at, some) : ZERO);
                const vec g = grad ? v_load_some(grad + r * x->row_stride + at, some) : deviation;
                parts[at / LANES].plain += g;
                parts[at / LANES].weighted = v_fma(g, deviation, parts[at / LANES].weighted);
            });
        for (int64_t v = 0; v * LANES < x->cols; v++)
            all[v] = (sums){all[v].plain + parts[v].plain, all[v].weighted + parts[v].weighted};
    }
}

INLINE vec vector_or(const elem *values, int64_t at, int64_t some, elem otherwise) {
    return values ? v_load_some(values + at, some) : v_splat(otherwise);
}

static void normalize_columns(const norm_args *shared) {
    norm_args args = *shared;
    args.centers = true;
    const elem *x = args.x.data;
    elem *y = args.result, *means = args.mean;
    const vec share = v_splat(1.0 / (double)args.x.rows);
    sums totals[COLUMN_VECTORS];
    moments own[COLUMN_VECTORS];
    sum_columns(&args.x, nullptr, nullptr, totals);
    FOR_VECTORS(args.x.cols, v_store_some(means + at, totals[at / LANES].plain * share, some));
    sum_columns(&args.x, means, nullptr, totals);
    FOR_VECTORS(args.x.cols, {
        own[at / LANES] = moments_of(&args, v_load_some(means + at, some), totals[at / LANES], share);
        v_store_some(means + at, own[at / LANES].mean + own[at / LANES].correction, some);
        v_store_some((elem *)args.variance + at, own[at / LANES].variance, some);
    });
    for (int64_t r = 0; r < args.x.rows; r++, x += args.x.row_stride, y += args.x.row_stride)
        FOR_VECTORS(args.x.cols, {
            const vec normal = normal_of(v_load_some(x + at, some), &own[at / LANES]);
            v_store_some(
                y + at, v_fma(normal, vector_or(args.weight, at, some, 1), vector_or(args.bias, at, some, 0)),
                some);
        });
}

static void columns_backward(const norm_args *shared) {
    const norm_args args = *shared;
    const elem *x = args.x.data, *grad = grad_of(&args);
    elem *y = args.result;
    sums terms[COLUMN_VECTORS];
    slopes own[COLUMN_VECTORS];
    sum_columns(&args.x, args.mean, grad, terms);
    FOR_VECTORS(args.x.cols, {
        own[at / LANES] = slopes_of(
            &args, vector_or(args.mean, at, some, 0), vector_or(args.variance, at, some, 0),
            vector_or(args.weight, at, some, 1), terms[at / LANES], v_splat(1.0 / (double)args.x.rows));
        v_store_some((elem *)args.weight_grad + at, own[at / LANES].weight_grad, some);
        v_store_some((elem *)args.bias_grad + at, terms[at / LANES].plain, some);
    });
    for (int64_t r = 0; r < args.x.rows;
         r++, x += args.x.row_stride, grad += args.x.row_stride, y += args.x.row_stride)
        FOR_VECTORS(args.x.cols, v_store_some(y + at,
                                              input_gradient(&own[at / LANES], v_load_some(x + at, some),
                                                             v_load_some(grad + at, some)),
                                              some));
}

const norm_loops SIMD_TABLE(norm) = {normalize_rows,   rows_backward,     normalize_channel,
                                     channel_backward, normalize_columns, columns_backward};
