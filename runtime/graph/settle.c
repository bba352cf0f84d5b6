/* Decides when a recording must run before its end: when something is about to touch elements. */
#include "runtime/graph/recorder.h"

static neap_status flush_or_refuse(recorder *self) {
    return self->flush ? self->flush(self)
                       : invalid("cannot read a value inside freeze, which runs no op (return the tensor, "
                                 "and read it outside)");
}

static neap_status settle(const neap_tensor *tensor, bool writes) {
    const storage *own = tensor->storage;
    for (recorder *self = innermost_recorder; self; self = self->outer_on_thread) {
        const graph_slot *captured = recorder_captured(self, own);
        if (own->pending_in == &self->pending || (captured && (writes || captured->written)) ||
            (!self->flush && !writes && own->state < STORAGE_LOST))
            TRY(flush_or_refuse(self));
    }
    if (own->state == STORAGE_READY)
        return NEAP_OK;
    if (own->state == STORAGE_REVOKED)
        return invalid("the memory of a tensor of shape %s was lent, and has been revoked (clone what must "
                       "outlast a loan)",
                       shape_text(&tensor->layout).text);
    return invalid("a tensor of shape %s has no value: it was made inside freeze, or in a compiled call that "
                   "failed first",
                   shape_text(&tensor->layout).text);
}

neap_status settle_for_reading(const neap_tensor *tensor) {
    return !innermost_recorder && tensor->storage->state == STORAGE_READY ? NEAP_OK : settle(tensor, false);
}

neap_status settle_for_writing(const neap_tensor *tensor) {
    return !innermost_recorder && tensor->storage->state == STORAGE_READY ? NEAP_OK : settle(tensor, true);
}

/* A frozen plan checks its loans at each run. */
neap_status settle_for_revoking(const neap_tensor *tensor) {
    for (recorder *self = innermost_recorder; self; self = self->outer_on_thread)
        if (self->flush && recorder_captured(self, tensor->storage))
            TRY(self->flush(self));
    return NEAP_OK;
}

neap_status settle_all(neap_context *context) {
    if (is_freezing(context))
        return invalid("cannot be part of a frozen plan");
    return context->recorder ? context->recorder->flush(context->recorder) : NEAP_OK;
}

neap_status neap_settle(const neap_tensor *tensor) {
    TRY(settle_for_reading(tensor));
    return settle_for_writing(tensor);
}

neap_mode neap_mode_of(const neap_context *context) {
    return !context->recorder ? NEAP_EAGER : is_freezing(context) ? NEAP_FREEZING : NEAP_COMPILING;
}
