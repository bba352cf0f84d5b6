/* Max pooling and depthwise convolution. A task turns a band of several planes so that each pixel is a
 * vector, which makes any window, stride and padding as quick as any other. */
#include "kernels/cpu/correlation.h"

enum {
    BAND_PIXELS = 256 /* of the input */,
    CACHED_ELEMENTS = 2048,
    TAP_WORK = 12 /* for all lanes */,
    TURNING_WORK = 24
};

typedef struct plane_job {
    const plane_loops *loops;
    window_attrs window;
    neap_layout images, results;
    neap_layout values; /* of a pool, where they may be absent; or the weights' gradient */
    const correlation *pass;
    const kernel_call *epilogue;
    int64_t stacks;      /* of a vector's worth of planes, in an image */
    int64_t rows, bands; /* of the output in a band, and bands in a plane */
    int64_t halo;        /* earlier rows of the output whose windows reach into a band */
    int64_t area_bytes, work;
    char *workspace;
} plane_job;

/* Each thread has this many areas, any of which can hold a band of the input or the output, or the weights.
 */
enum { AREAS = 3 };

static plane_job plan_planes(const window_attrs *window, const neap_layout *images,
                             const neap_layout *results, int64_t halo) {
    plane_job job = {.loops = cpu_loops(images->dtype)->planes,
                     .window = *window,
                     .images = *images,
                     .results = *results,
                     .halo = halo};
    const window_axis *y = &window->y, *x = &window->x;
    job.stacks = ceil_div(images->shape[1], job.loops->lanes);
    job.rows = band_rows(
        window, max_i64(BAND_PIXELS / (y->stride * x->stride), 4 * (y->taps - 1) / y->stride * x->outputs));
    job.bands = ceil_div(y->outputs, job.rows);
    const int64_t read = min_i64(window_span(y, job.rows + halo + 1), y->size) * x->size,
                  written = (job.rows + halo) * x->outputs;
    const int64_t taps = y->taps * x->taps;
    job.area_bytes =
        workspace_stride(bounded_product(max_i64(max_i64(read, written), 2 * taps), WIDEST_VECTOR));
    job.work = bounded_product(written, taps * TAP_WORK) + (read + written) * TURNING_WORK;
    return job;
}

static char *area(const plane_job *job, int worker, int number) {
    return job->workspace + (worker * AREAS + number) * job->area_bytes;
}

static int64_t item_count(const plane_job *job) {
    return job->images.shape[0] * job->stacks * job->bands;
}

/* The item's rows of the output, after up to `halo` earlier ones. */
static band band_at(const plane_job *job, int64_t item, int64_t halo) {
    const int64_t row = item % job->bands * job->rows, first = max_i64(row - halo, 0);
    band own = band_of(&job->window, item / job->bands / job->stacks, first, row - first + job->rows);
    own.input.plane = own.output.plane = item / job->bands % job->stacks * job->loops->lanes;
    own.input.planes = own.output.planes = min_i64(job->loops->lanes, job->images.shape[1] - own.input.plane);
    return own;
}

static void store_and_finish(const plane_job *job, const neap_layout *images, const image_box *box,
                             char *from) {
    store_pixels(images, box, from, job->loops->lanes);
    finish_box(job->epilogue, images, box);
}

/* Weights with a group in their first dimension and the taps in their last two, as one image. */
static neap_layout as_image(const neap_layout *weights) {
    const int last = weights->rank - 1;
    return (neap_layout){.data = weights->data,
                         .dtype = weights->dtype,
                         .strides = {0, weights->strides[0], last > 0 ? weights->strides[last - 1] : 0,
                                     weights->strides[last]}};
}

static image_box taps_of(const band *own) {
    return (image_box){0, own->input.plane, own->input.planes, 0, own->window.y.taps, 0, own->window.x.taps};
}

static void convolve_bands(void *shared, int64_t first, int64_t end, int worker) {
    const plane_job *job = shared;
    const int64_t lanes = job->loops->lanes;
    const neap_layout weights = as_image(&job->pass->weights),
                      bias = as_image(job->pass->bias ? job->pass->bias : &job->pass->weights);
    char *start = area(job, worker, 2), *taps = start + WIDEST_VECTOR;
    for (int64_t i = first; i < end; i++) {
        const band own = band_at(job, i, 0);
        if (i == first || i % job->bands == 0) {
            const image_box box = taps_of(&own);
            load_pixels(&weights, &box, taps, lanes);
            load_pixels(&bias, &(image_box){0, box.plane, job->pass->bias ? box.planes : 0, 0, 1, 0, 1},
                        start, lanes);
        }
        load_pixels(&job->images, &own.input, area(job, worker, 0), lanes);
        job->loops->convolve(&own.window, area(job, worker, 0), taps, start, area(job, worker, 1));
        store_and_finish(job, &job->results, &own.output, area(job, worker, 1));
    }
}

int64_t correlate_planes(const kernel_call *call, const correlation *pass, char *room) {
    plane_job job = plan_planes(&pass->window, &pass->images, &pass->results, 0);
    job.pass = pass;
    job.epilogue = pass->epilogue;
    job.workspace = room;
    if (room)
        cpu_parallel(call, item_count(&job), job.work, convolve_bands, &job);
    return bounded_product(job.area_bytes, (int64_t)AREAS * call->threads);
}

static bool take_areas(kernel_call *call, plane_job *job) {
    return (job->workspace = cpu_scratch(call, (int64_t)AREAS * call->threads, job->area_bytes)) != nullptr;
}

/* A task has some planes of every image. Each band's sums start from 0, which keeps their rounding error
 * small. */
static void sum_stacks(void *shared, int64_t first, int64_t end, int worker) {
    const plane_job *job = shared;
    const int64_t lanes = job->loops->lanes, count = job->window.y.taps * job->window.x.taps * lanes;
    const int64_t bytes = count * dtype_size(dtype_widened(job->images.dtype));
    char *total = area(job, worker, 2), *sums = total + bytes;
    for (int64_t stack = first; stack < end; stack++) {
        memset(total, 0, bytes);
        for (int64_t k = 0; k < job->images.shape[0] * job->bands; k++) {
            const band own =
                band_at(job, (k / job->bands * job->stacks + stack) * job->bands + k % job->bands, 0);
            load_pixels(&job->images, &own.input, area(job, worker, 0), lanes);
            load_pixels(&job->results, &own.output, area(job, worker, 1), lanes);
            job->loops->add_weight_grad(&own.window, area(job, worker, 0), area(job, worker, 1),
                                        memset(sums, 0, bytes));
            cpu_loops(job->images.dtype)
                ->map->formulas[KERNEL_ADD](&(map_args){{total, sums, total}, {-1, -1}, nullptr}, count);
        }
        const band any = band_at(job, stack * job->bands, 0);
        const image_box box = taps_of(&any);
        store_pixels(&job->values, &box, total, lanes);
    }
}

neap_status differentiate_plane_weights(kernel_call *call) {
    plane_job job = plan_planes(&call->attrs->window, call->inputs[0], call->inputs[1], 0);
    job.values = as_image(call->outputs[0]);
    if (!take_areas(call, &job))
        return NEAP_NO_MEMORY;
    cpu_parallel(call, job.stacks, bounded_product(job.work, job.images.shape[0] * job.bands), sum_stacks,
                 &job);
    return NEAP_OK;
}

static void pick_in_bands(void *shared, int64_t first, int64_t end, int worker) {
    const plane_job *job = shared;
    char *x = area(job, worker, 0), *values = job->values.data ? area(job, worker, 1) : nullptr;
    for (int64_t i = first; i < end; i++) {
        const band own = band_at(job, i, 0);
        load_pixels(&job->images, &own.input, x, job->loops->lanes);
        if (values)
            load_pixels(&job->values, &own.input, values, job->loops->lanes);
        job->loops->pick(&own.window, x, values, area(job, worker, 2));
        store_and_finish(job, &job->results, &own.output, area(job, worker, 2));
    }
}

/* A task writes the rows from where its own first window starts to where the next task's does. */
static void spread_in_bands(void *shared, int64_t first, int64_t end, int worker) {
    const plane_job *job = shared;
    const window_axis *y = &job->window.y;
    const int64_t lanes = job->loops->lanes,
                  row_bytes = job->window.x.size * lanes * dtype_size(dtype_widened(job->images.dtype));
    char *sums = area(job, worker, 2);
    for (int64_t i = first; i < end; i++) {
        const band own = band_at(job, i, job->halo);
        const int64_t next = own.output.top + own.output.rows;
        const int64_t bottom = next < y->outputs ? max_i64(next * y->stride - y->padding, 0) : y->size;
        image_box written = own.input;
        written.top = max_i64(i % job->bands * job->rows * y->stride - y->padding, 0);
        written.rows = bottom - written.top;
        load_pixels(&job->images, &own.input, area(job, worker, 0), lanes);
        load_pixels(&job->values, &own.output, area(job, worker, 1), lanes);
        memset(sums, 0, max_i64(own.input.rows, bottom - own.input.top) * row_bytes);
        job->loops->spread(&own.window, area(job, worker, 0), area(job, worker, 1), sums);
        store_and_finish(job, &job->results, &written, sums + (written.top - own.input.top) * row_bytes);
    }
}

static bool halves(const window_axis *axis) {
    return axis->taps == 2 && axis->stride == 2 && axis->padding == 0;
}

static void halve_planes(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const plane_job *job = shared;
    const window_axis *y = &job->window.y, *x = &job->window.x;
    const int64_t plane = y->size * x->size, at_once = y->size % 2 ? 1 : ceil_div(CACHED_ELEMENTS, plane);
    for (int64_t planes; first < end; first += planes) {
        planes = min_i64(at_once, end - first);
        const panel rows = {layout_at(&job->images, first * plane), planes * y->size, x->size, x->size};
        char *to = layout_at(&job->results, first * job->results.strides[1]);
        if (!job->values.data)
            job->loops->halve(&rows, to);
        else
            job->loops->spread_halves(
                &rows, layout_at(&job->values, first * job->values.strides[1]),
                (y->size | x->size) % 2 ? memset(to, 0, planes * plane * dtype_size(job->images.dtype)) : to);
        finish_box(job->epilogue, &job->results,
                   &(image_box){0, first, planes, 0, job->results.shape[2], 0, job->results.shape[3]});
    }
}

/* The planes of all images as those of one, so that images of few channels fill the lanes too. */
static neap_layout all_planes(const neap_layout *like, const void *dense) {
    const int last = like->rank - 1;
    const neap_layout shape = {
        .rank = 4, .shape = {1, layout_span(like, 0, last - 1), like->shape[last - 1], like->shape[last]}};
    return dense_layout(&shape, like->dtype, dense);
}

/* Also the kernel of the gradient. */
neap_status cpu_max_pool_kernel(kernel_call *call) {
    const window_attrs *window = &call->attrs->window;
    const neap_layout *x = call->inputs[0], *values = call->inputs[1];
    const neap_layout images = all_planes(x, cpu_dense(call, x, x->dtype)),
                      results = all_planes(call->outputs[0], call->outputs[0]->data);
    const bool spreads = call->id == KERNEL_MAX_POOL_GRAD;
    plane_job job =
        plan_planes(window, &images, &results, spreads ? (window->y.taps - 1) / window->y.stride : 0);
    job.epilogue = call->attached;
    if (values)
        job.values = all_planes(values, cpu_dense(call, values, values->dtype));
    if (!images.data || (values && !job.values.data) || !take_areas(call, &job))
        return NEAP_NO_MEMORY;
    if (halves(&window->y) && halves(&window->x) && spreads == (values != nullptr) &&
        x->dtype == dtype_widened(x->dtype))
        cpu_parallel(call, images.shape[1], 2 * images.strides[1], halve_planes, &job);
    else
        cpu_parallel(call, item_count(&job), job.work, spreads ? spread_in_bands : pick_in_bands, &job);
    return NEAP_OK;
}
