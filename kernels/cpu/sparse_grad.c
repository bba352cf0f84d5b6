/* The gradient of filling empty rows: the elements that a map names, and the sum of the others.
 *
 * That sum is not the total less the named ones, which would lose it beside large values. Each chunk has a
 * sum of its own, so the order does not depend on the threads. */
#include <stdatomic.h>

#include "kernels/cpu/sparse.h"

enum { CHUNK = 1024, CHUNK_WORK = 8 * CHUNK, GROUP = 8 };

/* Only the one that suits the dtype is used. */
typedef struct partial_sum {
    double real;
    uint64_t integer;
} partial_sum;

typedef struct split_job {
    const int64_t *map;
    const char *from;
    char *to;
    int64_t count, limit;
    neap_dtype dtype;
    partial_sum *sums;
    uint64_t *named; /* a bit for each element */
    atomic_bool outside, unordered;
} split_job;

INLINE void add_range(const split_job *job, int64_t first, int64_t end, partial_sum *sum) {
    for (; job->dtype == NEAP_FLOAT32 && first < end; first++)
        sum->real += ((const float *)job->from)[first];
    for (; first < end; first++) {
        const neap_value element = element_read(job->from + first * dtype_size(job->dtype), job->dtype);
        if (element.kind == NEAP_REAL)
            sum->real += element.as.real;
        else
            sum->integer += element.as.integer;
    }
}

/* Sets bit i of `jumps` if position i does not follow `previous`. False if one is outside the gradient. */
INLINE bool gather_group(int64_t size, int64_t count, const int64_t *map, uint64_t previous, const char *from,
                         uint64_t limit, char *to, uint8_t *jumps) {
    unsigned bits = 0;
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; i++) {
        const uint64_t offset = (uint64_t)map[i] - 1;
        if (offset >= limit)
            return false;
        memcpy(to + i * size, from + offset * size, size);
        bits |= (unsigned)(offset != previous) << i;
        previous = map[i];
    }
    *jumps = (uint8_t)bits;
    return true;
}

static int64_t position_before(const int64_t *map, int64_t i) {
    return i > 0 ? map[i - 1] : 0;
}

INLINE bool gather_chunk(int64_t size, const split_job *job, int64_t i, int64_t end, uint8_t *jumps) {
    const int64_t *map = job->map, limit = job->limit;
    const char *from = job->from;
    char *to = job->to;
    uint64_t previous = position_before(map, i);
    for (; i + GROUP <= end; previous = map[i + GROUP - 1], i += GROUP) {
        if (!gather_group(size, GROUP, map + i, previous, from, limit, to + i * size, jumps++))
            return false;
        prefetch_ahead(map + i);
        prefetch_ahead(from + map[i] * size);
        prefetch_ahead(to + i * size);
    }
    return i == end || gather_group(size, end - i, map + i, previous, from, limit, to + i * size, jumps);
}

/* A rising map, which ordered input gives, leaves out just what it jumps over. False if this chunk does not
 * rise. */
static bool sum_jumped(const split_job *job, int64_t first, const uint64_t *jumps, partial_sum *out) {
    partial_sum sum = {0, 0};
    for (int word = 0; word < CHUNK / 64; word++, first += 64) {
        for (uint64_t left = jumps[word]; left; left &= left - 1) {
            const int64_t i = first + __builtin_ctzll(left), before = position_before(job->map, i);
            if ((uint64_t)before >= (uint64_t)job->map[i])
                return false;
            add_range(job, before, job->map[i] - 1, &sum);
        }
    }
    *out = sum;
    return true;
}

static void gather_chunks(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    split_job *job = shared;
    for (; first < end; first++) {
        const int64_t start = first * CHUNK, stop = min_i64(start + CHUNK, job->count);
        uint64_t jumps[CHUNK / 64] = {};
        if (!WITH_CONSTANT_SIZE(dtype_size(job->dtype), gather_chunk, job, start, stop, (uint8_t *)jumps))
            job->outside = true;
        else if (!job->unordered && !sum_jumped(job, start, jumps, &job->sums[first]))
            job->unordered = true;
    }
}

static void sum_unnamed_chunks(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const split_job *job = shared;
    for (; first < end; first++) {
        partial_sum sum = {0, 0};
        for (int64_t start = first * CHUNK; start < min_i64((first + 1) * CHUNK, job->limit); start += 64)
            for (uint64_t left = ~job->named[start / 64]; left; left &= left - 1)
                add_range(job, start + __builtin_ctzll(left),
                          min_i64(start + __builtin_ctzll(left) + 1, job->limit), &sum);
        job->sums[first] = sum;
    }
}

/* One thread marks: with more, they would fight over the cache lines. */
static neap_status sum_unnamed(kernel_call *call, split_job *job) {
    const int64_t words = ceil_div(job->limit, 64);
    uint64_t *named = job->named = cpu_scratch(call, words, sizeof *named);
    if (!named)
        return NEAP_NO_MEMORY;
    memset(named, 0, words * sizeof *named);
    for (const int64_t *position = job->map, *end = position + job->count; position < end; position++)
        named[(uint64_t)(*position - 1) / 64] |= (uint64_t)1 << (uint64_t)(*position - 1) % 64;
    cpu_parallel(call, ceil_div(job->limit, CHUNK), CHUNK_WORK, sum_unnamed_chunks, job);
    return NEAP_OK;
}

neap_status cpu_sparse_fill_grad_kernel(kernel_call *call) {
    const neap_layout *map = call->inputs[0], *grad = call->inputs[1];
    split_job job = {
        .map = cpu_dense(call, map, NEAP_INT64),
        .from = cpu_dense(call, grad, grad->dtype),
        .to = call->outputs[0]->data,
        .count = map->numel,
        .limit = grad->numel,
        .dtype = grad->dtype,
        .sums = cpu_scratch(call, ceil_div(max_i64(map->numel, grad->numel), CHUNK), sizeof(partial_sum))};
    if (!job.map || !job.from || !job.sums)
        return NEAP_NO_MEMORY;
    cpu_parallel(call, ceil_div(job.count, CHUNK), CHUNK_WORK, gather_chunks, &job);
    neap_layout checked;
    if (job.outside)
        return cpu_checked_index(call, map, job.limit, &checked);
    partial_sum total = {0, 0};
    if (!job.unordered)
        add_range(&job, position_before(job.map, job.count), job.limit, &total);
    else if (sum_unnamed(call, &job))
        return NEAP_NO_MEMORY;
    for (int64_t i = 0; i < ceil_div(job.unordered ? job.limit : job.count, CHUNK); i++)
        total = (partial_sum){total.real + job.sums[i].real, total.integer + job.sums[i].integer};
    element_write(call->outputs[1]->data, job.dtype,
                  dtype_is_float(job.dtype) ? neap_real(total.real) : neap_integer((int64_t)total.integer));
    return NEAP_OK;
}
