/* A tensor is a strided view of a reference-counted storage. */
#ifndef NEAP_CORE_TENSOR_H
#define NEAP_CORE_TENSOR_H

#include "runtime/core/context.h"
#include "runtime/core/dtype.h"
#include "runtime/core/references.h"
#include "runtime/core/shape.h"

enum { INLINE_BYTES = 64 };

/* A graph's results have no memory until it runs, and are lost if it never gets that far. */
typedef enum storage_state : uint8_t {
    STORAGE_READY,
    STORAGE_PENDING,
    STORAGE_LOST,
    STORAGE_REVOKED
} storage_state;

/* Two storages can be over the same memory only if the host has the address of both. */
typedef enum storage_sharing : uint8_t { STORAGE_PRIVATE, STORAGE_EXPOSED, STORAGE_LENT } storage_sharing;

typedef struct lease {
    void (*give_back)(void *user);
    void *user;
    const char *start, *end;
} lease;

/* A ring of the tensors that wait for one graph. */
typedef struct pending_link {
    struct pending_link *previous, *next;
} pending_link;

typedef struct storage {
    reference_count references;
    atomic_bool viewed; /* whether a second tensor has ever shared it */
    storage_state state;
    storage_sharing sharing;
    int slot; /* while it is pending: in the recording */
    pending_link *pending_in;
    atomic_uint_fast64_t version; /* counts writes, so that a tape can tell that a value has changed */
    allocation memory;
    union {
        alignas(16) char inline_elements[INLINE_BYTES];
        lease lease; /* of lent memory */
    };
} storage;

/* A tensor and the storage that it was made with are one allocation, which lasts as long as the storage. */
struct neap_tensor {
    neap_layout layout; /* first, so that an array of tensors serves kernels as an array of layouts */
    reference_count references;
    bool weak; /* a Lua number: it takes its dtype from the other operands */
    uint64_t id;
    storage *storage;
    pending_link pending; /* `next` is NULL unless it is in a ring */
    storage own;          /* unused in a view */
};

/* A contiguous tensor with the dtype, device and shape of `like`. */
neap_status tensor_new(neap_context *context, const neap_layout *like, neap_tensor **out);
/* A tensor with `layout`, which lies in the storage of `base`. */
neap_status tensor_view(neap_context *context, const neap_tensor *base, const neap_layout *layout,
                        neap_tensor **out);
neap_status tensor_weak(neap_context *context, neap_value number, neap_tensor **out);

/* For a new tensor that a container keeps, where no handle tells the collector or the limit of its header. */
neap_status tensor_charge_header(neap_context *context, neap_tensor *tensor);

/* The same as tensor_new, but with no memory. It and its views are in `ring` until tensor_end_pending. */
neap_status tensor_new_pending(neap_context *context, const neap_layout *like, pending_link *ring,
                               neap_tensor **out);
neap_status storage_give_memory(neap_context *context, storage *pending);
void storage_take_back_memory(storage *pending);
/* Points a pending tensor into the memory that its storage was given. With none, it is lost. */
void tensor_end_pending(neap_tensor *tensor);
/* Accepts NULL. */
void storage_release(storage *released);

/* Checks and sets the rank and shape that a host gave, and checks the layout's dtype and device. */
neap_status layout_describe(neap_layout *layout, int rank, const int64_t *shape);

/* lent.c */
void lease_end(storage *lent, neap_device device);
bool shared_storages_overlap(const storage *a, const storage *b);

static inline bool storages_overlap(const storage *a, const storage *b) {
    return a == b || (a->sharing && b->sharing && shared_storages_overlap(a, b));
}

static inline void *storage_data(storage *own) {
    return own->memory.buffer ? own->memory.buffer->data : own->inline_elements;
}

static inline neap_tensor *pending_tensor(pending_link *link) {
    return (neap_tensor *)((char *)link - offsetof(neap_tensor, pending));
}

/* In bytes. A pending tensor's `data` counts from where small elements would be, and is never followed. */
static inline int64_t pending_offset(const neap_tensor *tensor) {
    return (int64_t)((uintptr_t)tensor->layout.data - (uintptr_t)tensor->storage->inline_elements);
}

static inline void storage_mark_written(storage *written) {
    atomic_fetch_add_explicit(&written->version, 1, memory_order_relaxed);
}

static inline uint64_t tensor_version(const neap_tensor *tensor) {
    return atomic_load_explicit(&tensor->storage->version, memory_order_relaxed);
}

static inline void tensor_mark_written(neap_tensor *tensor) {
    storage_mark_written(tensor->storage);
}

static inline bool tensor_was_viewed(const neap_tensor *tensor) {
    return atomic_load_explicit(&tensor->storage->viewed, memory_order_relaxed);
}

/* For a tensor that is now the only way to its storage. */
static inline void tensor_forget_views(neap_tensor *tensor) {
    atomic_store_explicit(&tensor->storage->viewed, false, memory_order_relaxed);
}

/* Whether the caller's reference is the only way to these elements. */
static inline bool tensor_is_exclusive(const neap_tensor *tensor) {
    return reference_is_only(&tensor->references) && reference_is_only(&tensor->storage->references) &&
           tensor->storage->sharing != STORAGE_LENT;
}

static inline neap_value tensor_first(const neap_tensor *tensor) {
    return element_read(tensor->layout.data, tensor->layout.dtype);
}

#endif
