/* Launches, working memory, and the shapes that device kernels work in. */
#include "kernels/cuda/plan.h"

#include <stdckdint.h>

void cuda_launch_blocks(cuda_job *job, program code, const char *entry, int64_t blocks, const void *args) {
    if (!job->status && blocks > 0)
        job->status = job->services->launch(&code, entry, job->rehearsing ? 0 : blocks, args);
}

void cuda_launch(cuda_job *job, program code, const char *entry, int64_t threads, const void *args) {
    cuda_launch_blocks(job, code, entry, ceil_div(threads, BLOCK_THREADS), args);
}

void *cuda_scratch(cuda_job *job, int64_t count, int64_t size) {
    if (job->status)
        return nullptr;
    int64_t bytes;
    void *lent = job->call->services->scratch(job->call, ckd_mul(&bytes, count, size) ? INT64_MAX : bytes);
    job->status = lent ? NEAP_OK : NEAP_NO_MEMORY;
    return lent;
}

void cuda_clear(cuda_job *job, void *data, int64_t bytes) {
    if (!job->status && bytes > 0)
        job->status = job->services->clear(data, bytes);
}

fault_sink cuda_watch(cuda_job *job, int kind) {
    fault_sink sink = {.site = {.kind = kind, .rank = 1}};
    if (!job->status)
        job->status = job->services->watch(job, &sink);
    return sink;
}

/* n / size is (n + the high half of n * multiplier) >> shift (Granlund and Montgomery, 1994). */
device_grid grid_for_device(const grid *g) {
    device_grid out = {
        .cells = grid_cells(g), .rank = g->rank > 0 ? g->rank : 1, .axes[0] = {.size = 1, .multiplier = 1}};
    for (int d = 0; d < g->rank; d++) {
        device_axis *axis = &out.axes[d];
        axis->size = g->axes[d].size;
        memcpy(axis->strides, g->axes[d].strides, g->operands * sizeof *axis->strides);
        if (d > 0 && out.cells > 0 && out.cells <= INT32_MAX) {
            axis->shift = bits_for(axis->size - 1);
            axis->multiplier = (uint32_t)((((1ULL << axis->shift) - axis->size) << 32) / axis->size + 1);
        }
    }
    return out;
}

grid grid_over(const neap_layout *const *layouts, int count) {
    grid g;
    grid_start(&g, count);
    for (int d = 0; d < layouts[0]->rank; d++) {
        grid_axis axis = {.size = layouts[0]->shape[d]};
        for (int k = 0; k < count; k++)
            axis.strides[k] = layouts[k] ? layout_broadcast_stride(layouts[k], layouts[0]->rank, d) : 0;
        grid_add(&g, &axis);
    }
    return g;
}

/* A lane gets about eight elements, or past a warp and on a full GPU four times that, which spreads the cost
 * of folding the lanes. Across lines, a warp's worth of them comes first, so that loads coalesce. */
team_shape team_for(int64_t lines, int64_t length, bool across) {
    enum { CROWDED_FROM = 1 << 21, WARP_BITS = 5 };
    const int most = BLOCK_BITS - (across ? bits_for(min_i64(lines, WARP) - 1) : 0);
    int64_t bits = bits_for(max_i64(length - 1, 0) / 8);
    if (!across && bits > WARP_BITS && lines * length >= CROWDED_FROM)
        bits = max_i64(bits - 2, WARP_BITS);
    return (team_shape){(int)min_i64(bits, most), across, false};
}

/* A lane gets at least THREAD_ITEMS vectors, which it loads together. A short line is not worth it. */
team_shape team_in_vectors(int64_t length, neap_dtype dtype) {
    const int64_t lanes = length / (THREAD_ITEMS * vector_length(dtype));
    if (lanes < 2)
        return team_for(1, length, false);
    return (team_shape){(int)min_i64(bits_for(lanes) - 1, BLOCK_BITS), .in_vectors = true};
}
