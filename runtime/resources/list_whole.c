/* The calls that work on a whole list, with one op for each run of its slots. */
#include "runtime/core/device.h"
#include "runtime/resources/list.h"

static neap_status refuse_shapes(int64_t first, const neap_layout *a, int64_t second, const neap_layout *b) {
    return invalid("element %" PRId64 " has shape %s, but element %" PRId64 " has shape %s", first + 1,
                   shape_text(a).text, second + 1, shape_text(b).text);
}

/* Gives the shape that all elements share, and counts the runs. */
static neap_status check_stackable(const neap_list *list, neap_layout *element, int64_t *runs) {
    if (list->type.holds_lists)
        return invalid("a list of lists is not one tensor");
    int64_t model = 0;
    *runs = 0;
    FOR_RUNS(run, &list->slots) {
        const neap_layout own = run_element(run);
        if ((*runs)++ == 0) {
            *element = own;
            model = run.first;
        }
        if (!same_shape(&own, element))
            return refuse_shapes(model, element, run.first, &own);
    }
    if (*runs == 0 && !list_known_element(&list->type, element))
        return invalid("no element is set, and the element shape %s does not say what shape to give",
                       element_shape_text(&list->type).text);
    return NEAP_OK;
}

static neap_tensor *zero_rows(builder *b, neap_layout rows, int64_t count) {
    rows.shape[0] = count;
    return constant(b, &rows, 0);
}

static neap_status stack(neap_context *context, const neap_list *list, int64_t expected_count,
                         neap_tensor **out) {
    if (expected_count != NEAP_UNKNOWN && expected_count != list->length)
        return invalid("expected %" PRId64 " elements, but the list has %" PRId64, expected_count,
                       list->length);
    neap_layout rows;
    int64_t runs, done = 0;
    TRY(check_stackable(list, &rows, &runs));
    TRY(shape_insert_dim(&rows, 0, list->length));
    builder b;
    builder_start(&b, context);
    if (runs == 0)
        return builder_finish(&b, filled(&b, &rows, 0), out);
    neap_tensor **pieces = builder_list(&b, nullptr, (int)min_i64(2 * runs + 1, list->length));
    int count = 0;
    FOR_RUNS(run, &list->slots) {
        if (b.status)
            break;
        if (run.first > done)
            pieces[count++] = zero_rows(&b, rows, run.first - done);
        pieces[count++] = run.start.row == WHOLE_TENSOR
                              ? unsqueezed(&b, run.start.tensor, 0)
                              : narrowed(&b, run.start.tensor, 0, run.start.row, run.count);
        done = run.first + run.count;
    }
    if (!b.status && done < list->length)
        pieces[count++] = zero_rows(&b, rows, list->length - done);
    return builder_finish(&b, emit(&b, &cat_op, pieces, count, nullptr), out);
}

neap_status neap_list_stack(neap_context *context, const neap_list *list, int64_t expected_count,
                            neap_tensor **out) {
    return error_in("stack", stack(context, list, expected_count, out));
}

typedef struct change {
    neap_tensor *(*of_tensor)(builder *b, neap_tensor *tensor, neap_device device);
    neap_device device; /* NO_DEVICE keeps each list's own */
} change;

static neap_status changed(neap_context *context, const neap_list *list, change how, neap_list **out);

static neap_status change_runs(neap_context *context, const neap_list *list, change how, neap_list *result) {
    FOR_RUNS(run, &list->slots) {
        if (list->type.holds_lists) {
            neap_list *element;
            TRY(changed(context, run.start.list, how, &element));
            TRY(list_put_nested(context, result, run.first, element));
            continue;
        }
        builder b;
        builder_start(&b, context);
        neap_tensor *tensor = run_tensor(&b, run);
        TRY(list_put_made(&b, result, run, tensor ? how.of_tensor(&b, tensor, how.device) : nullptr));
    }
    return NEAP_OK;
}

static neap_status changed(neap_context *context, const neap_list *list, change how, neap_list **out) {
    neap_list_type type = list->type;
    type.device = how.device == NO_DEVICE ? type.device : how.device;
    neap_list *result;
    TRY(list_check_extent(list));
    TRY(neap_list_new(context, &type, list->length, &result));
    return list_finish(change_runs(context, list, how, result), result, out);
}

/* Nothing writes to an element, so one zero serves for all of them. */
static neap_tensor *zeroed(builder *b, neap_tensor *tensor, [[maybe_unused]] neap_device device) {
    return constant(b, &tensor->layout, 0);
}

static neap_tensor *detached(builder *b, neap_tensor *tensor, [[maybe_unused]] neap_device device) {
    return unary(b, &detach_op, tensor);
}

neap_status neap_list_zeros_like(neap_context *context, const neap_list *list, neap_list **out) {
    return error_in("zeros_like", changed(context, list, (change){zeroed, NO_DEVICE}, out));
}

neap_status neap_list_detach(neap_context *context, const neap_list *list, neap_list **out) {
    return error_in("detach", changed(context, list, (change){detached, NO_DEVICE}, out));
}

neap_status neap_list_to(neap_context *context, const neap_list *list, neap_device device, neap_list **out) {
    TRY(error_in("to", device_check(device)));
    return error_in("to", changed(context, list, (change){moved, device}, out));
}

static neap_status merge_types(const neap_list_type *a, const neap_list_type *b, neap_list_type *out) {
    if (strcmp(list_dtype_name(a), list_dtype_name(b)) != 0)
        return invalid("the lists' dtypes %s and %s differ", list_dtype_name(a), list_dtype_name(b));
    TRY(devices_agree(a->device, b->device));
    *out = a->rank == NEAP_UNKNOWN ? *b : *a;
    bool compatible = b->rank == NEAP_UNKNOWN || b->rank == out->rank;
    for (int d = 0; compatible && d < b->rank; d++) {
        out->shape[d] = out->shape[d] == NEAP_UNKNOWN ? b->shape[d] : out->shape[d];
        compatible = b->shape[d] == NEAP_UNKNOWN || b->shape[d] == out->shape[d];
    }
    if (compatible)
        return NEAP_OK;
    return invalid("the element shapes %s and %s are not compatible", element_shape_text(a).text,
                   element_shape_text(b).text);
}

static neap_status add(neap_context *context, const neap_list *a, const neap_list *b, neap_list **out);

static neap_status in_element(slot_run run, neap_status status) {
    return status == NEAP_INVALID
               ? invalid("element %" PRId64 ": %s", run.first + 1, neap_last_error_detail())
               : status;
}

/* The runs cover the same slots. */
static neap_status put_sum(neap_context *context, neap_list *sum, slot_run x, slot_run y) {
    if (sum->type.holds_lists) {
        neap_list *element;
        TRY(in_element(x, add(context, x.start.list, y.start.list, &element)));
        return list_put_nested(context, sum, x.first, element);
    }
    const neap_layout left = run_element(x), right = run_element(y);
    if (!same_shape(&left, &right))
        return invalid("element %" PRId64 " has shape %s in one list and %s in the other", x.first + 1,
                       shape_text(&left).text, shape_text(&right).text);
    builder b;
    builder_start(&b, context);
    return list_put_made(&b, sum, x, plus(&b, run_tensor(&b, x), run_tensor(&b, y)));
}

/* Where the other list is unset. The merged element shape may say more than this run's own list did. */
static neap_status put_alone(neap_context *context, neap_list *sum, slot_run run) {
    if (!sum->type.holds_lists) {
        const neap_layout element = run_element(run);
        TRY(in_element(run, list_check_element(&sum->type, &element)));
    }
    return list_put_run(context, sum, run);
}

/* Returns the first `count` slots of a run, and leaves the rest of it, or else the list's next run. */
static slot_run take_front(const neap_list *list, slot_run *run, int64_t count) {
    const slot_run front = {run->first, count, run->start};
    run->first += count;
    run->start.row += count;
    if ((run->count -= count) == 0)
        *run = slots_run_from(&list->slots, run->first);
    return front;
}

static neap_status add_runs(neap_context *context, const neap_list *a, const neap_list *b, neap_list *sum) {
    for (slot_run x = slots_run_from(&a->slots, 0), y = slots_run_from(&b->slots, 0);
         x.count + y.count > 0;) {
        const int64_t both = min_i64(x.count, y.count);
        if (x.first < y.first)
            TRY(put_alone(context, sum, take_front(a, &x, min_i64(x.count, y.first - x.first))));
        else if (y.first < x.first)
            TRY(put_alone(context, sum, take_front(b, &y, min_i64(y.count, x.first - y.first))));
        else
            TRY(put_sum(context, sum, take_front(a, &x, both), take_front(b, &y, both)));
    }
    return NEAP_OK;
}

static neap_status add(neap_context *context, const neap_list *a, const neap_list *b, neap_list **out) {
    neap_list_type type;
    TRY(merge_types(&a->type, &b->type, &type));
    if (a->length != b->length)
        return invalid("the lists' lengths %" PRId64 " and %" PRId64 " differ", a->length, b->length);
    neap_list *sum;
    TRY(list_check_extent(a));
    TRY(neap_list_new(context, &type, a->length, &sum));
    return list_finish(add_runs(context, a, b, sum), sum, out);
}

neap_status neap_list_add(neap_context *context, const neap_list *a, const neap_list *b, neap_list **out) {
    return error_in("add", add(context, a, b, out));
}
