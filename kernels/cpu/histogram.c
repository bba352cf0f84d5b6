/* The histograms of kernels/bins.h. Their sums are exact, so work may be shared out in any way.
 *
 * The wanted rows are sorted by node. Threads then take equal parts of that list, and add a block of rows to
 * a few columns at a time, whose sums stay in the L1 cache. */
#include "kernels/bins.h"
#include "kernels/cpu/cpu.h"

enum { CHUNK = 1 << 14, CHUNK_WORK = 8 * CHUNK, UPDATE_WORK = 5 };
enum { GROUP_COLUMNS = 7, BAND_GROUPS = 4, BAND_COLUMNS = GROUP_COLUMNS * BAND_GROUPS };
enum {
    BLOCK_ROWS = 2048,
    NEAR_ROWS = 16,
    SPARE_ROWS = BLOCK_ROWS + BAND_GROUPS,
    PARTS_PER_THREAD = 4,
    LEAST_PART = 4096
};

typedef double pair __attribute__((vector_size(2 * sizeof(double))));

typedef struct picked_row {
    uint16_t offset, node; /* within its chunk, and among the wanted */
} picked_row;

typedef struct histogram_job {
    const int32_t *nodes;
    const uint8_t *bins;
    const float *terms;
    pair *sums;
    int64_t rows, row_stride, first_node, node_count, columns, width;

    picked_row *picked; /* each chunk's, from that chunk's first row on */
    uint32_t *picked_counts;
    uint32_t *places; /* for each chunk and node: a count, and then a place in the list */

    /* The list. Without `listed_rows` it is every row in order. */
    uint32_t *listed_rows;
    float *listed_terms;
    int64_t *starts; /* of each node, and then the end */

    int64_t parts;
    pair *carried; /* for each part but the first: its share of a node that began earlier */
} histogram_job;

/* Threads that count side by side must not share a cache line. */
static int64_t places_stride(const histogram_job *job) {
    return round_up(job->node_count, 32);
}

static void pick_rows(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const histogram_job job = *(histogram_job *)shared;
    for (int64_t chunk = first; chunk < end; chunk++) {
        const int32_t *nodes = job.nodes + chunk * CHUNK;
        picked_row *picked = job.picked + chunk * CHUNK;
        uint32_t count = 0, *counts = job.places + chunk * places_stride(&job);
#pragma GCC unroll 4
        for (uint32_t i = 0, rows = (uint32_t)min_i64(CHUNK, job.rows - chunk * CHUNK); i < rows; i++) {
            const uint32_t node = (uint32_t)nodes[i] - (uint32_t)job.first_node;
            picked[count] = (picked_row){(uint16_t)i, (uint16_t)node};
            count += node < (uint32_t)job.node_count;
        }
        job.picked_counts[chunk] = count;
        memset(counts, 0, job.node_count * sizeof *counts);
        if (job.node_count == 1)
            counts[0] = count;
        for (uint32_t i = 0; i < count && job.node_count > 1; i++)
            counts[picked[i].node]++;
    }
}

static void list_rows(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const histogram_job job = *(histogram_job *)shared;
    for (int64_t chunk = first; chunk < end; chunk++) {
        const picked_row *picked = job.picked + chunk * CHUNK;
        uint32_t *places = job.places + chunk * places_stride(&job);
        for (uint32_t i = 0, count = job.picked_counts[chunk]; i < count; i++) {
            const int64_t row = chunk * CHUNK + picked[i].offset, place = places[picked[i].node]++;
            job.listed_rows[place] = (uint32_t)row;
            memcpy(job.listed_terms + 2 * place, job.terms + 2 * row, 2 * sizeof(float));
        }
    }
}

static bool sort_rows(kernel_call *call, histogram_job *job) {
    const int64_t chunks = ceil_div(job->rows, CHUNK);
    job->picked = cpu_scratch(call, job->rows, sizeof *job->picked);
    job->picked_counts = cpu_scratch(call, chunks, sizeof *job->picked_counts);
    job->places = cpu_scratch(call, chunks * places_stride(job), sizeof *job->places);
    if (!job->picked || !job->picked_counts || !job->places)
        return false;
    cpu_parallel(call, chunks, CHUNK_WORK, pick_rows, job);
    int64_t total = 0;
    for (int64_t node = 0; node < job->node_count; node++) {
        for (int64_t chunk = 0; chunk < chunks; chunk++) {
            uint32_t *place = &job->places[chunk * places_stride(job) + node];
            const int64_t count = *place;
            *place = (uint32_t)total;
            total += count;
        }
        job->starts[node + 1] = total;
    }
    /* One size for every call is found in the allocator's cache. */
    const int64_t room = job->rows + SPARE_ROWS;
    job->listed_rows = cpu_scratch(call, room, sizeof *job->listed_rows);
    job->listed_terms = cpu_scratch(call, room, 2 * sizeof(float));
    if (!job->listed_rows || !job->listed_terms)
        return false;
    cpu_parallel(call, chunks, CHUNK_WORK, list_rows, job);
    memset(job->listed_rows + total, 0, SPARE_ROWS * sizeof *job->listed_rows);
    return true;
}

/* Rows first..end-1 of the list, for one group of columns. */
typedef struct block {
    int64_t first, end, column;
    int64_t ahead; /* each group of a band fetches its share of the next block, from so far on */
    pair *sums;
} block;

INLINE const uint8_t *row_at(bool is_listed, const histogram_job *job, const uint8_t *bins, int64_t i) {
    return bins + (is_listed ? job->listed_rows[i] : i) * job->row_stride;
}

INLINE void add_block(int columns, bool is_listed, const histogram_job *shared, block own) {
    const histogram_job job = *shared;
    const uint8_t *bins = job.bins + own.column;
    const float *terms = is_listed ? job.listed_terms : job.terms;
    char *sums[GROUP_COLUMNS];
#pragma GCC unroll 8
    for (int c = 0; c < columns; c++)
        sums[c] = (char *)(own.sums + c * job.width);
    for (int64_t i = own.first; i < own.end; i++) {
        if (i % BAND_GROUPS == 0)
            __builtin_prefetch(row_at(is_listed, &job, bins, i + own.ahead), 0, 2);
        if (is_listed)
            __builtin_prefetch(row_at(is_listed, &job, bins, i + NEAR_ROWS));
        const uint8_t *row = row_at(is_listed, &job, bins, i);
        const pair term = {terms[2 * i], terms[2 * i + 1]};
#pragma GCC unroll 8
        for (int c = 0; c < columns; c++)
            *(pair *)(sums[c] + row[c] * sizeof(pair)) += term;
    }
}

INLINE void add_group(bool is_listed, const histogram_job *job, block own, int64_t columns) {
    switch (columns) {
    case 1: add_block(1, is_listed, job, own); break;
    case 2: add_block(2, is_listed, job, own); break;
    case 3: add_block(3, is_listed, job, own); break;
    case 4: add_block(4, is_listed, job, own); break;
    case 5: add_block(5, is_listed, job, own); break;
    case 6: add_block(6, is_listed, job, own); break;
    default: add_block(GROUP_COLUMNS, is_listed, job, own); break;
    }
}

/* `sums` is a node's whole histogram. */
static void sum_band(const histogram_job *job, int64_t first, int64_t end, int64_t column, pair *sums) {
    const int64_t columns = min_i64(BAND_COLUMNS, job->columns - column);
    const int64_t group = even_piece(columns, GROUP_COLUMNS);
    memset(sums + column * job->width, 0, columns * job->width * sizeof *sums);
    for (int64_t stop; first < end; first = stop) {
        stop = min_i64(first + BLOCK_ROWS, end);
        for (int64_t c = 0; c < columns; c += group) {
            const block own = {first, stop, column + c, BLOCK_ROWS + c / group,
                               sums + (column + c) * job->width};
            if (job->listed_rows)
                add_group(true, job, own, min_i64(group, columns - c));
            else
                add_group(false, job, own, min_i64(group, columns - c));
        }
    }
}

static int64_t part_start(const histogram_job *job, int64_t part) {
    return job->starts[job->node_count] * part / job->parts;
}

static int64_t node_cells(const histogram_job *job) {
    return job->columns * job->width;
}

static bool is_carried_into(const histogram_job *job, int64_t node, int64_t part) {
    return job->starts[node] < part_start(job, part) && job->starts[node + 1] > part_start(job, part);
}

/* A node belongs to the part that it starts in, even if it is empty. */
static void sum_parts(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const histogram_job *job = shared;
    const int64_t bands = ceil_div(job->columns, BAND_COLUMNS);
    for (; first < end; first++) {
        const int64_t part = first / bands, column = first % bands * BAND_COLUMNS;
        const int64_t start = part_start(job, part), stop = part_start(job, part + 1);
        for (int64_t node = 0; node < job->node_count; node++) {
            const int64_t from = job->starts[node], to = min_i64(job->starts[node + 1], stop);
            if (is_carried_into(job, node, part))
                sum_band(job, start, to, column, job->carried + (part - 1) * node_cells(job));
            else if (from >= start && (from < stop || part == job->parts - 1))
                sum_band(job, from, to, column, job->sums + node * node_cells(job));
        }
    }
}

static void add_carried(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const histogram_job *job = shared;
    for (int64_t part = 1, node = 0; part < job->parts; part++) {
        while (job->starts[node + 1] <= part_start(job, part))
            node++;
        pair *to = job->sums + node * node_cells(job);
        const pair *from = job->carried + (part - 1) * node_cells(job);
        if (is_carried_into(job, node, part))
            for (int64_t cell = first; cell < end; cell++)
                to[cell] += from[cell];
    }
}

neap_status cpu_histogram_kernel(kernel_call *call) {
    const neap_layout *bins = call->inputs[1], *output = call->outputs[0];
    histogram_job job = {.nodes = call->inputs[0] ? call->inputs[0]->data : nullptr,
                         .bins = bins->data,
                         .terms = call->inputs[2]->data,
                         .sums = output->data,
                         .rows = bins->shape[0],
                         .row_stride = bins->strides[0],
                         .first_node = call->attrs->histogram.first_node,
                         .node_count = output->shape[0],
                         .columns = output->shape[1],
                         .width = output->shape[2]};
    if (!(job.starts = cpu_scratch(call, job.node_count + 1, sizeof *job.starts)))
        return NEAP_NO_MEMORY;
    job.starts[0] = 0;
    job.starts[1] = job.rows;
    if (job.nodes && !sort_rows(call, &job))
        return NEAP_NO_MEMORY;
    const int64_t listed = job.starts[job.node_count], bands = ceil_div(job.columns, BAND_COLUMNS);
    const int64_t wanted = call->threads > 1 ? ceil_div((int64_t)call->threads * PARTS_PER_THREAD, bands) : 1;
    job.parts = max_i64(1, min_i64(wanted, listed / LEAST_PART));
    if (!(job.carried = cpu_scratch(call, (job.parts - 1) * node_cells(&job), sizeof(pair))))
        return NEAP_NO_MEMORY;
    const int64_t work = (listed * UPDATE_WORK + job.node_count * job.width * 4) * job.columns;
    cpu_parallel(call, job.parts * bands, 1 + work / (job.parts * bands), sum_parts, &job);
    if (job.parts > 1)
        cpu_parallel(call, node_cells(&job), 8 * job.parts, add_carried, &job);
    return NEAP_OK;
}
