/* While a context has a recorder, its ops check and infer as always, but their results have no memory yet. */
#ifndef NEAP_GRAPH_RECORDER_H
#define NEAP_GRAPH_RECORDER_H

#include "runtime/graph/recording.h"

typedef struct recorder recorder;

typedef struct address_entry {
    const void *address;
    int slot;
    uint32_t generation; /* of the recording that it belongs to */
} address_entry;

struct recorder {
    neap_context *context;
    recording recorded;
    /* Runs what has been recorded, and starts afresh. NULL while freezing, when nothing may run. */
    neap_status (*flush)(recorder *self);
    bool stalled;  /* a flush ran out of memory half way, and must end before anything more is recorded */
    bool reseeded; /* since it started */
    pending_link pending;     /* the tensors that have no memory */
    address_entry *addresses; /* storages and first elements that have a slot */
    size_t address_count, address_capacity;
    uint32_t generation;
    recorder *outer, *outer_on_thread;
};

/* Reading an element takes no context, so it finds the recordings through its thread. Hidden, so that
 * reaching it costs what a static would. */
extern thread_local recorder *innermost_recorder __attribute__((visibility("hidden")));

void recorder_start(recorder *self, neap_context *context);
void recorder_stop(recorder *self);
/* Forgets what was recorded. Each pending tensor gets the memory of its storage, or is lost if that has none.
 */
void recorder_reset(recorder *self);
void recorder_destroy(recorder *self);

/* A tensor like `like`, for the next call to define. */
neap_status record_result(recorder *self, const neap_layout *like, neap_tensor **out);
neap_status record_argument(recorder *self, const neap_layout *like, neap_tensor **out);
neap_status record_call(recorder *self, const op_call *call, neap_device device, neap_dtype operand_dtype,
                        neap_tensor *const *outputs);
/* The slot of a storage that it has captured, or NULL. */
const graph_slot *recorder_captured(const recorder *self, const storage *sought);
/* Adds the slots to the key, which is then `length` long. The recording may still go on afterwards. */
neap_status recorder_finish_key(recorder *self, size_t *length);

/* settle.c, for code that touches elements itself: each runs what it must of this thread's recordings. */
neap_status settle_for_reading(const neap_tensor *tensor);
neap_status settle_for_writing(const neap_tensor *tensor);
neap_status settle_for_revoking(const neap_tensor *tensor);
/* For what another thread may see next. */
neap_status settle_all(neap_context *context);

static inline bool is_freezing(const neap_context *context) {
    return context->recorder && !context->recorder->flush;
}

#endif
