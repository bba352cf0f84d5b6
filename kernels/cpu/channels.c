/* Convolutions that mix channels, as gathered products.
 *
 * A task copies a band of the input into zeros that stand for the padding. Two tables then give each pixel's
 * place there and each tap's. Pixels by taps, times the weights, is the convolution; taps by pixels, times
 * the output's gradient, is the weights'. Result channels lie across the lanes in both, unless there are too
 * few to fill them. */
#include "kernels/cpu/correlation.h"

enum {
    MOST_PIXELS = 1024,
    FEWEST_PIXELS = 48,
    BAND_ELEMENTS = 1 << 16, /* of the input, so that it stays in the L2 cache */
    /* The weights' gradient is cut into at least this many tasks if it can be, whatever the thread count. */
    GRADIENT_TASKS = 16,
    GRADIENT_TAPS = 512 /* in one task */
};

typedef struct channel_job {
    const gathered_loops *loops;
    neap_dtype dtype;
    window_attrs window;
    int64_t channels, results; /* in a group */
    int64_t taps;              /* in a channel */
    int64_t blocks, width;     /* of result channels: how many a group has, and their padded length */
    int64_t rows, bands;       /* of the output in a band, and bands in an image */
    int64_t padded_cols, padded_plane;
    int64_t tap_rows, tap_cols; /* from one tap to the next in a padded plane */
    int64_t *pixel_offsets, *tap_offsets;
    char *workspace, *weights;
    int64_t workspace_bytes, padded_bytes;
    const correlation *pass;
    const int64_t *result_offsets,
        *channel_offsets; /* in the weights. Set only if pixels lie across the lanes */
    /* For the gradient: a task sums one part of the bands, for a chunk of the channels. */
    const kernel_call *call;
    int64_t chunk, chunks, parts;
} channel_job;

/* Where a dilation leaves a gap between what two taps read, the padded copy leaves it out. */
static int64_t padded_length(window_axis axis, int64_t outputs, int64_t *tap_step) {
    *tap_step = axis.dilation = min_i64(axis.dilation, (outputs - 1) * axis.stride + 1);
    return window_span(&axis, outputs);
}

static void plan_bands(channel_job *job, int64_t channels_held, int64_t pixels) {
    const int64_t size = dtype_size(job->dtype), lanes = cpu_loops(job->dtype)->planes->lanes;
    job->loops = cpu_loops(job->dtype)->gathered;
    job->taps = job->window.y.taps * job->window.x.taps;
    job->width = round_up(even_piece(job->results, job->loops->block_cols), lanes);
    job->blocks = ceil_div(job->results, job->width);
    const int64_t fitting = BAND_ELEMENTS / channels_held / (job->window.y.stride * job->window.x.stride);
    job->rows =
        band_rows(&job->window, max_i64(min_i64(min_i64(pixels, fitting), MOST_PIXELS), FEWEST_PIXELS));
    job->bands = ceil_div(job->window.y.outputs, job->rows);
    job->padded_cols = padded_length(job->window.x, job->window.x.outputs, &job->tap_cols);
    /* An odd number of cache lines, so that the planes do not all fall in a few of the cache's sets. */
    job->padded_plane =
        round_up(bounded_product(job->padded_cols, padded_length(job->window.y, job->rows, &job->tap_rows)),
                 32) +
        16;
    job->padded_bytes = bounded_product(job->padded_plane, channels_held * size);
    job->workspace_bytes = workspace_stride(
        job->padded_bytes + bounded_product(job->rows * job->window.x.outputs + lanes, job->width * size));
}

static int64_t table_bytes(const channel_job *job, int64_t channels_held) {
    return round_up((job->rows * job->window.x.outputs + channels_held * (job->taps + 1) + job->width) *
                        (int64_t)sizeof(int64_t),
                    WIDEST_VECTOR);
}

static void make_tables(channel_job *job, int64_t channels_held, int64_t *room) {
    const window_axis *y = &job->window.y, *x = &job->window.x;
    job->pixel_offsets = room;
    for (int64_t row = 0; row < job->rows; row++)
        for (int64_t col = 0; col < x->outputs; col++)
            *room++ = row * y->stride * job->padded_cols + col * x->stride;
    job->tap_offsets = room;
    for (int64_t channel = 0; channel < channels_held; channel++)
        for (int64_t i = 0; i < y->taps; i++)
            for (int64_t j = 0; j < x->taps; j++)
                *room++ =
                    channel * job->padded_plane + i * job->tap_rows * job->padded_cols + j * job->tap_cols;
}

/* Narrows an axis to all of its taps, or to one if they lie apart. Returns where that is in a padded plane.
 */
static int64_t narrow_taps(window_axis *axis, int64_t tap, int64_t tap_step, int64_t *start) {
    axis->taps = tap_step < axis->dilation ? 1 : axis->taps;
    axis->padding -= tap * axis->dilation;
    *start += narrow_axis(axis, 0, axis->outputs);
    return tap * tap_step + axis->padding;
}

static void load_padded(const channel_job *job, const neap_layout *images, const band *own, char *to) {
    const int64_t size = dtype_size(job->dtype);
    const window_axis *all_rows = &own->window.y, *all_cols = &own->window.x;
    if (all_rows->padding > 0 || all_cols->padding > 0 ||
        all_rows->size < window_span(all_rows, all_rows->outputs) ||
        all_cols->size + all_cols->padding < window_span(all_cols, all_cols->outputs))
        memset(to, 0, own->input.planes * job->padded_plane * size);
    window_axis y = *all_rows, x;
    for (int64_t i = 0; i < all_rows->taps; i += y.taps)
        for (int64_t j = 0; j < all_cols->taps; j += x.taps) {
            image_box box = own->input;
            y = *all_rows;
            x = *all_cols;
            const int64_t row = narrow_taps(&y, i, job->tap_rows, &box.top),
                          col = narrow_taps(&x, j, job->tap_cols, &box.left);
            const neap_layout from = box_within(images, &box);
            for (int64_t plane = 0; plane < box.planes && y.size > 0 && x.size > 0; plane++)
                cpu_loops(job->dtype)
                    ->convert->load(&(tile){layout_at(&from, plane * from.strides[0]), from.dtype, y.size,
                                            x.size, from.strides[1], from.strides[2]},
                                    to + (plane * job->padded_plane + row * job->padded_cols + col) * size,
                                    job->padded_cols);
        }
}

static int64_t block_length(const channel_job *job, int64_t block) {
    return min_i64(job->width, job->results - block * job->width);
}

/* A block of the weights is a row for each tap, and then one for the bias. */
static char *weight_block(const channel_job *job, int64_t number) {
    return job->weights + number * (job->channels * job->taps + 1) * job->width * dtype_size(job->dtype);
}

/* A block's results, as the planes of an image of its taps. */
static neap_layout packed_layout(const channel_job *job, char *packed, int64_t results) {
    const int64_t across = job->window.x.taps * job->width;
    neap_layout layout = {packed,
                          job->dtype,
                          NEAP_CPU,
                          4,
                          false,
                          0,
                          {results, job->channels, job->window.y.taps, job->window.x.taps},
                          {1, job->taps * job->width, across, job->width}};
    layout_refresh(&layout);
    return layout;
}

static void pack_weights(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const channel_job *job = shared;
    for (int64_t i = first; i < end; i++) {
        const int64_t group = i / job->blocks, result = i % job->blocks * job->width,
                      count = block_length(job, i % job->blocks);
        neap_layout from = layout_sliced(&job->pass->weights, 0, group, 1, 1);
        layout_remove_dim(&from, 0);
        from = layout_sliced(&from, 0, result, count, 1);
        const neap_layout packed = packed_layout(job, weight_block(job, i), count);
        if (count < job->width)
            memset(packed.data, 0, weight_block(job, i + 1) - (char *)packed.data);
        cpu_copy(&cpu_alone, &packed, &from);
        if (!job->pass->bias)
            continue;
        const neap_layout bias = layout_sliced(job->pass->bias, 0, group * job->results + result, count, 1);
        const neap_layout row =
            dense_layout(&bias, job->dtype, layout_at(&packed, job->channels * job->taps * job->width));
        cpu_copy(&cpu_alone, &row, &bias);
    }
}

static void correlate_block(const channel_job *job, const image_box *box, const char *weights, char *padded) {
    const int64_t depth = job->channels * job->taps;
    char *sums = padded + job->padded_bytes;
    job->loops->multiply(
        &(gathered_product){padded,
                            {job->pixel_offsets, box->rows * box->cols},
                            {job->tap_offsets, depth},
                            weights,
                            job->width,
                            sums,
                            job->width,
                            job->width,
                            job->pass->bias ? weights + depth * job->width * dtype_size(job->dtype) : nullptr,
                            false});
    store_pixels(&job->pass->results, box, sums, job->width);
}

/* For few results and a stride of 1: each tap is the weights times the padded planes, shifted. The pixels
 * that lie in the padding are worked out too, and dropped. */
static void correlate_along_rows(const channel_job *job, const image_box *box, const char *weights,
                                 char *padded) {
    const int64_t size = dtype_size(job->dtype), length = round_up(box->rows * job->padded_cols, job->width);
    char *sums = padded + job->padded_bytes;
    for (int64_t i = 0; job->pass->bias && i < box->planes; i++)
        cpu_loops(job->dtype)
            ->convert->repeat(weights + (job->channels * job->taps * job->width + i) * size,
                              sums + i * length * size, length);
    for (int64_t tap = 0; tap < job->taps; tap++)
        job->loops->multiply(&(gathered_product){weights + tap * job->width * size,
                                                 {job->result_offsets, box->planes},
                                                 {job->channel_offsets, job->channels},
                                                 padded + job->tap_offsets[tap] * size,
                                                 job->padded_plane,
                                                 sums,
                                                 length,
                                                 (box->rows - 1) * job->padded_cols + box->cols,
                                                 nullptr,
                                                 tap > 0 || job->pass->bias});
    const neap_layout to = box_within(&job->pass->results, box),
                      from = box_layout(sums, job->dtype, box, length, job->padded_cols, 1);
    cpu_copy(&cpu_alone, &to, &from);
}

static void correlate_bands(void *shared, int64_t first, int64_t end, int worker) {
    const channel_job *job = shared;
    const correlation *pass = job->pass;
    const int64_t groups = job->window.groups;
    char *padded = job->workspace + worker * job->workspace_bytes;
    for (int64_t i = first; i < end; i++) {
        const int64_t group = i / job->bands % groups;
        band own = band_of(&job->window, i / job->bands / groups, i % job->bands * job->rows, job->rows);
        own.input.plane = group * job->channels;
        own.input.planes = job->channels;
        load_padded(job, &pass->images, &own, padded);
        for (int64_t block = 0; block < job->blocks; block++) {
            const char *weights = weight_block(job, group * job->blocks + block);
            own.output.plane = group * job->results + block * job->width;
            own.output.planes = block_length(job, block);
            (job->result_offsets ? correlate_along_rows : correlate_block)(job, &own.output, weights, padded);
            finish_box(pass->epilogue, &pass->results, &own.output);
        }
    }
}

int64_t correlate_channels(const kernel_call *call, const correlation *pass, char *room) {
    channel_job job = {.dtype = dtype_widened(pass->images.dtype),
                       .window = pass->window,
                       .channels = pass->weights.shape[2],
                       .results = pass->weights.shape[1],
                       .pass = pass};
    const int64_t stacks = pass->images.shape[0] * job.window.groups,
                  pixels = job.window.y.outputs * job.window.x.outputs;
    /* No result depends on the bands, so a few small images are cut finer, for the threads. */
    plan_bands(&job, job.channels, pixels * stacks / call->threads);
    const int64_t blocks = job.window.groups * job.blocks,
                  block_size = (job.channels * job.taps + 1) * job.width;
    const int64_t tables = table_bytes(&job, job.channels),
                  weight_bytes = round_up(blocks * block_size * dtype_size(job.dtype), WIDEST_VECTOR);
    if (!room)
        return tables + weight_bytes + bounded_product(job.workspace_bytes, call->threads);
    make_tables(&job, job.channels, (int64_t *)room);
    if (job.window.y.stride * job.window.x.stride == 1 &&
        2 * job.results <= cpu_loops(job.dtype)->planes->lanes &&
        job.padded_cols <= 2 * job.window.x.outputs) {
        job.result_offsets = multiples(job.tap_offsets + job.channels * job.taps, job.results, 1).offsets;
        job.channel_offsets = multiples(job.tap_offsets + job.channels * job.taps + job.results, job.channels,
                                        job.taps * job.width)
                                  .offsets;
    }
    job.weights = room + tables;
    job.workspace = job.weights + weight_bytes;
    cpu_parallel(call, blocks, 3 * block_size, pack_weights, &job);
    cpu_parallel(call, stacks * job.bands,
                 job.rows * job.window.x.outputs * job.blocks *
                     (block_size / MULTIPLY_ADDS_PER_WORK + 3 * job.width),
                 correlate_bands, &job);
    return 0;
}

/* A part's sums have the layout of packed weights. */
static char *part_block(const channel_job *job, int64_t part, int64_t number) {
    return weight_block(job, part * job->window.groups * job->blocks + number);
}

static void sum_bands(void *shared, int64_t first, int64_t end, int worker) {
    const channel_job *job = shared;
    const neap_layout *images = job->call->inputs[0], *grad = job->call->inputs[1];
    const int64_t bands = images->shape[0] * job->bands, blocks = job->window.groups * job->blocks;
    char *padded = job->workspace + worker * job->workspace_bytes, *pixels = padded + job->padded_bytes;
    for (int64_t i = first; i < end; i++) {
        const int64_t channel = i % job->chunks * job->chunk, number = i / job->chunks % blocks,
                      part = i / job->chunks / blocks;
        const int64_t group = number / job->blocks, block = number % job->blocks,
                      first_band = bands * part / job->parts;
        char *sums =
            part_block(job, part, number) + channel * job->taps * job->width * dtype_size(job->dtype);
        for (int64_t k = first_band; k < bands * (part + 1) / job->parts; k++) {
            band own = band_of(&job->window, k / job->bands, k % job->bands * job->rows, job->rows);
            own.input.plane = group * job->channels + channel;
            own.input.planes = min_i64(job->chunk, job->channels - channel);
            own.output.plane = group * job->results + block * job->width;
            own.output.planes = block_length(job, block);
            load_padded(job, images, &own, padded);
            load_pixels(grad, &own.output, pixels, job->width);
            job->loops->multiply(&(gathered_product){padded,
                                                     {job->tap_offsets, own.input.planes * job->taps},
                                                     {job->pixel_offsets, own.output.rows * own.output.cols},
                                                     pixels,
                                                     job->width,
                                                     sums,
                                                     job->width,
                                                     job->width,
                                                     nullptr,
                                                     k > first_band});
        }
    }
}

/* Adds the parts into the first, and unpacks that, for a chunk of a block at a time. */
static void gather_parts(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const channel_job *job = shared;
    const int64_t size = dtype_size(job->dtype), part_stride = (part_block(job, 1, 0) - job->weights) / size;
    for (int64_t i = first; i < end; i++) {
        const int64_t channel = i % job->channels, number = i / job->channels, block = number % job->blocks;
        const int64_t channels = min_i64(end - i, job->channels - channel), count = block_length(job, block);
        neap_layout sums = packed_layout(job, weight_block(job, number), count);
        sums = layout_sliced(&sums, 1, channel, channels, 1);
        for (int64_t part = 1; part < job->parts; part++)
            cpu_loops(job->dtype)
                ->map->formulas[KERNEL_ADD](
                    &(map_args){
                        {sums.data, layout_at(&sums, part * part_stride), sums.data}, {-1, -1}, nullptr},
                    channels * job->taps * job->width);
        neap_layout to = layout_sliced(job->call->outputs[0], 0,
                                       number / job->blocks * job->results + block * job->width, count, 1);
        to = layout_sliced(&to, 1, channel, channels, 1);
        cpu_copy(&cpu_alone, &to, &sums);
        i += channels - 1;
    }
}

neap_status differentiate_channel_weights(kernel_call *call) {
    const neap_layout *weights = call->outputs[0];
    channel_job job = {.dtype = dtype_widened(weights->dtype),
                       .window = call->attrs->window,
                       .channels = weights->shape[1],
                       .call = call};
    job.results = weights->shape[0] / job.window.groups;
    job.chunk = even_piece(job.channels, max_i64(GRADIENT_TAPS / (weights->shape[2] * weights->shape[3]), 1));
    job.chunks = ceil_div(job.channels, job.chunk);
    plan_bands(&job, job.chunk, MOST_PIXELS);
    const int64_t blocks = job.window.groups * job.blocks, bands = call->inputs[0]->shape[0] * job.bands;
    job.parts = min_i64(ceil_div(GRADIENT_TASKS, blocks * job.chunks), bands);
    int64_t *tables = cpu_scratch(call, table_bytes(&job, job.chunk), 1);
    job.weights = cpu_scratch(call, job.parts * blocks * (job.channels * job.taps + 1),
                              job.width * dtype_size(job.dtype));
    job.workspace = cpu_scratch(call, call->threads, job.workspace_bytes);
    if (!tables || !job.weights || !job.workspace)
        return NEAP_NO_MEMORY;
    make_tables(&job, job.chunk, tables);
    const int64_t band_work =
        job.rows * job.window.x.outputs * job.width * (job.chunk * job.taps / MULTIPLY_ADDS_PER_WORK + 3);
    cpu_parallel(call, job.parts * blocks * job.chunks,
                 bounded_product(ceil_div(bands, job.parts), band_work), sum_bands, &job);
    cpu_parallel(call, blocks * job.channels, (job.parts + 3) * job.taps * job.width, gather_parts, &job);
    return NEAP_OK;
}
