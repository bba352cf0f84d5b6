/* Reads and checks the sizes of windows. */
#include "runtime/ops/window.h"

/* It keeps every product of two of them, and of one and a size, from overflowing. */
enum { LARGEST_SETTING = 1 << 20 };

static neap_status read_pair(integer_list given, const char *name, int64_t least, int64_t *pair) {
    if (!given.given)
        return NEAP_OK;
    if (given.count != 1 && given.count != 2)
        return invalid("'%s' must be a number or {height, width}, got %" PRId64 " numbers", name,
                       given.count);
    for (int i = 0; i < 2; i++) {
        pair[i] = given.values[i % given.count];
        if (pair[i] < least || pair[i] > LARGEST_SETTING)
            return invalid("'%s' must be in %" PRId64 "..%d, got %" PRId64, name, least, LARGEST_SETTING,
                           pair[i]);
    }
    return NEAP_OK;
}

neap_status window_of(const op_call *call, const neap_layout *image, const int64_t *taps, window_attrs *out) {
    const window_options *options = &call->attrs->window_options;
    TRY(require_float(image, "the input"));
    if ((image->rank != 3 && image->rank != 4) || layout_span(image, image->rank - 3, image->rank) == 0)
        return invalid("needs images of shape {n, channels, height, width} or {channels, height, width} that "
                       "are not empty, got %s",
                       shape_text(image).text);
    int64_t size[2] = {1, 1}, padding[2] = {0, 0}, dilation[2] = {1, 1};
    TRY(read_pair(taps ? (integer_list){true, 2, taps} : options->size, taps ? "weight" : "size", 1, size));
    int64_t stride[2] = {taps ? 1 : size[0], taps ? 1 : size[1]};
    TRY(read_pair(options->stride, "stride", 1, stride));
    TRY(read_pair(options->padding, "padding", 0, padding));
    TRY(read_pair(options->dilation, "dilation", 1, dilation));
    for (int i = 0; i < 2; i++) {
        window_axis *axis = i == 0 ? &out->y : &out->x;
        *axis =
            (window_axis){image->shape[image->rank - 2 + i], 0, size[i], stride[i], padding[i], dilation[i]};
        const int64_t room = axis->size + 2 * axis->padding - window_span(axis, 1);
        if (!taps && 2 * padding[i] > size[i])
            return invalid("a padding of %" PRId64 " is more than half of the size %" PRId64, padding[i],
                           size[i]);
        if (room < 0)
            return invalid(
                "a window that spans %" PRId64 " %s does not fit in shape %s with a padding of %" PRId64,
                window_span(axis, 1), i == 0 ? "rows" : "columns", shape_text(image).text, padding[i]);
        axis->outputs = room / axis->stride + 1;
    }
    out->groups = options->groups;
    return NEAP_OK;
}

void plan_image(const op_call *call, bool is_input, op_plan *plan) {
    const window_attrs *window = &call->attrs->window;
    neap_layout *out = &plan->outputs[0];
    out->shape[out->rank - 2] = is_input ? window->y.size : window->y.outputs;
    out->shape[out->rank - 1] = is_input ? window->x.size : window->x.outputs;
}
