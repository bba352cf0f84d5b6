/* The concat builder: one tensor, written row by row, from any threads. Rows are copied outside the lock. */
#include "runtime/autograd/tape.h"
#include "runtime/core/device.h"
#include "runtime/core/heap.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/builder.h"
#include "runtime/resources/object.h"

enum { ROW_WRITTEN = 1, ROW_BUSY = 2 };

struct neap_concat_builder {
    reference_count references;
    neap_layout layout;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t row_done;
    neap_tensor *result; /* NULL once finished */
    uint8_t *rows;       /* flags */
    int busy_rows;
    /* For each row that came from a tensor being differentiated, a view of it that stands for that value on
     * the tapes. NULL until there is one. */
    neap_tensor **links;
};

/* Each run of a frozen plan then has a result of its own. */
static neap_status replace_with_zeros(neap_context *context, neap_tensor **tensor) {
    builder b;
    builder_start(&b, context);
    return builder_finish(&b, filled(&b, &builder_own(&b, *tensor)->layout, 0), tensor);
}

static neap_status builder_new(neap_context *context, neap_dtype dtype, neap_device device, int rank,
                               const int64_t *shape, neap_concat_builder **out) {
    if (rank == 0)
        return invalid("the shape {} has no rows");
    neap_tensor *result;
    TRY(neap_empty(context, dtype, device, rank, shape, &result));
    if (is_freezing(context))
        TRY(replace_with_zeros(context, &result));
    neap_concat_builder *made = memory_new(context->accounts[NEAP_CPU], sizeof *made + shape[0]);
    if (!made) {
        neap_release(result);
        return NEAP_NO_MEMORY;
    }
    *made = (neap_concat_builder){.references = 1,
                                  .layout = result->layout,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .row_done = PTHREAD_COND_INITIALIZER,
                                  .result = result,
                                  .rows = (uint8_t *)(made + 1)};
    made->layout.data = nullptr;
    *out = made;
    return NEAP_OK;
}

neap_status neap_concat_builder_new(neap_context *context, neap_dtype dtype, neap_device device, int rank,
                                    const int64_t *shape, neap_concat_builder **out) {
    return error_in("concat_builder", builder_new(context, dtype, device, rank, shape, out));
}

neap_concat_builder *concat_builder_retain(neap_concat_builder *builder) {
    reference_take(&builder->references);
    return builder;
}

static void close_builder(neap_concat_builder *builder) {
    for (int64_t row = 0; builder->links && row < builder->layout.shape[0]; row++)
        neap_release(builder->links[row]);
    free(builder->links);
    neap_release(builder->result);
    builder->links = nullptr;
    builder->result = nullptr;
}

void neap_concat_builder_release(neap_concat_builder *builder) {
    if (!builder || !reference_drop(&builder->references))
        return;
    close_builder(builder);
    pthread_cond_destroy(&builder->row_done);
    pthread_mutex_destroy(&builder->lock);
    memory_free(builder);
}

const neap_layout *neap_concat_builder_layout(const neap_concat_builder *builder) {
    return &builder->layout;
}

static neap_status check_open(const neap_concat_builder *builder) {
    return builder->result ? NEAP_OK : invalid("the builder has already been finished");
}

static neap_status check_row(const neap_layout *whole, const neap_tensor *tensor) {
    if (!tensor)
        return invalid("the tensor is a null pointer");
    const neap_layout *given = &tensor->layout;
    neap_layout wanted = *whole;
    wanted.shape[0] = 1;
    if (!same_shape(given, &wanted))
        return invalid("a row of shape %s must have shape %s, got %s", shape_text(whole).text,
                       shape_text(&wanted).text, shape_text(given).text);
    if (given->dtype != whole->dtype)
        return invalid("the builder is %s, but the tensor is %s", neap_dtype_name(whole->dtype),
                       neap_dtype_name(given->dtype));
    return devices_agree(whole->device, given->device);
}

static neap_status reserve_links(neap_concat_builder *builder) {
    if (builder->layout.shape[0] > INT32_MAX)
        return invalid("a gradient cannot be taken through more than %d rows", INT32_MAX);
    if (!builder->links && !(builder->links = heap_alloc(builder->layout.shape[0], sizeof(void *))))
        return NEAP_NO_MEMORY;
    return NEAP_OK;
}

/* Waits until no other thread is writing the row, and gives a view of it. */
static neap_status claim_row(neap_context *context, neap_concat_builder *builder, int64_t row, bool tracked,
                             neap_tensor **view) {
    while (builder->rows[row] & ROW_BUSY)
        pthread_cond_wait(&builder->row_done, &builder->lock);
    TRY(check_open(builder));
    if (tracked)
        TRY(reserve_links(builder));
    const neap_layout layout = layout_sliced(&builder->result->layout, 0, row, 1, 1);
    TRY(tensor_view(context, builder->result, &layout, view));
    builder->rows[row] |= ROW_BUSY;
    builder->busy_rows++;
    return NEAP_OK;
}

/* To the tapes, the view is a clone of the tensor. It is recorded first, since only that can fail. */
static neap_status copy_row(neap_context *context, neap_tensor *tensor, bool tracked, neap_tensor *view) {
    const op_call clone = {context, &clone_op, &tensor, 1, &no_attrs};
    neap_tensor *outputs[NEAP_MAX_RESULTS] = {view};
    op_plan plan;
    TRY(op_infer(&clone, &plan));
    if (tracked)
        TRY(tape_record(&clone, outputs, nullptr));
    return view->layout.numel > 0 ? op_launch(&clone, &plan, outputs) : NEAP_OK;
}

static neap_status update(neap_context *context, neap_concat_builder *builder, int64_t row,
                          neap_tensor *tensor) {
    TRY(position_resolve(row, builder->layout.shape[0], "row", &builder->layout, &row));
    TRY(check_row(&builder->layout, tensor));
    if (is_freezing(context) && builder->result && !neap_is_pending(builder->result) &&
        builder->result->layout.numel > 0)
        return invalid("cannot be part of a frozen plan, unless the builder is made inside it");
    const bool tracked = tape_tracks(context, tensor);
    neap_tensor *view;
    pthread_mutex_lock(&builder->lock);
    neap_status status = claim_row(context, builder, row, tracked, &view);
    pthread_mutex_unlock(&builder->lock);
    TRY(status);

    status = copy_row(context, tensor, tracked, view);
    /* Another thread may finish the builder as soon as the row is marked. */
    if (!status && !reference_is_only(&builder->references))
        status = settle_all(context);

    pthread_mutex_lock(&builder->lock);
    if (!status && builder->links) {
        neap_release(builder->links[row]);
        builder->links[row] = tracked ? neap_retain(view) : nullptr;
    }
    neap_release(view);
    builder->rows[row] = status ? builder->rows[row] & ROW_WRITTEN : ROW_WRITTEN;
    builder->busy_rows--;
    pthread_cond_broadcast(&builder->row_done);
    pthread_mutex_unlock(&builder->lock);
    return status;
}

neap_status neap_concat_builder_update(neap_context *context, neap_concat_builder *builder, int64_t row,
                                       neap_tensor *tensor) {
    return error_in("update", update(context, builder, row, tensor));
}

/* Each attempt gives the elements a new identity, so that one that fails leaves no trace on the tapes. */
static neap_status hand_over(neap_context *context, const neap_concat_builder *builder, neap_tensor **out) {
    neap_tensor *outputs[NEAP_MAX_RESULTS] = {nullptr};
    TRY(tensor_view(context, builder->result, &builder->result->layout, outputs));
    const op_call join = {context, &parallel_concat_op, builder->links, (int)builder->layout.shape[0],
                          &no_attrs};
    const neap_status status = builder->links ? tape_record(&join, outputs, nullptr) : NEAP_OK;
    if (status)
        neap_release(outputs[0]);
    else
        *out = outputs[0];
    return status;
}

static neap_status finish(neap_context *context, neap_concat_builder *builder, neap_tensor **out) {
    while (builder->busy_rows > 0)
        pthread_cond_wait(&builder->row_done, &builder->lock);
    TRY(check_open(builder));
    const uint8_t *unwritten = memchr(builder->rows, 0, builder->layout.shape[0]);
    if (unwritten)
        return invalid("row %td of shape %s has not been written", unwritten - builder->rows + 1,
                       shape_text(&builder->layout).text);
    TRY(hand_over(context, builder, out));
    close_builder(builder);
    tensor_forget_views(*out);
    return NEAP_OK;
}

neap_status neap_concat_builder_finish(neap_context *context, neap_concat_builder *builder,
                                       neap_tensor **out) {
    pthread_mutex_lock(&builder->lock);
    const neap_status status = finish(context, builder, out);
    pthread_mutex_unlock(&builder->lock);
    return error_in("finish", status);
}
