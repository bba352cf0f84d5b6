/* Making and releasing tensors. */
#include "runtime/core/tensor.h"

#include "runtime/core/device.h"
#include "runtime/core/heap.h"
#include "runtime/core/sanitizer.h"

/* Each thread keeps freed headers. Lua frees them by the hundred, which overflows malloc's own thread cache.
 */
enum { MAX_SPARE_HEADERS = UNDER_SANITIZER ? 0 : 4096 };

typedef struct spare_headers {
    neap_tensor *first; /* linked through layout.data */
    int count;
    enum { UNREGISTERED, OPEN, CLOSED } state;
} spare_headers;

static thread_local spare_headers spares;
static pthread_key_t spares_key;
static bool has_spares_key;

static void free_spares(void *own) {
    spare_headers *list = own;
    while (list->first) {
        neap_tensor *header = list->first;
        list->first = header->layout.data;
        free(header);
    }
    list->state = CLOSED;
}

static void create_spares_key(void) {
    has_spares_key = pthread_key_create(&spares_key, free_spares) == 0;
}

static void header_give(neap_tensor *header) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    spare_headers *list = &spares;
    if (list->state == UNREGISTERED) {
        pthread_once(&once, create_spares_key);
        list->state = has_spares_key && pthread_setspecific(spares_key, list) == 0 ? OPEN : CLOSED;
    }
    if (list->state == CLOSED || list->count == MAX_SPARE_HEADERS) {
        free(header);
        return;
    }
    header->layout.data = list->first;
    list->first = header;
    list->count++;
}

static neap_tensor *header_take(neap_context *context) {
    spare_headers *list = &spares;
    neap_tensor *header = list->first;
    if (header) {
        list->first = header->layout.data;
        list->count--;
        /* The collector freed the next one thousands of tensors ago, so it has left the nearest cache. */
        for (size_t offset = 0; offset < sizeof *header; offset += 64)
            __builtin_prefetch((char *)list->first + offset, 1);
    } else if (!(header = heap_alloc(1, sizeof *header))) {
        return nullptr;
    }
    atomic_init(&header->references, 1);
    header->weak = false;
    header->pending.next = nullptr;
    header->id = context_new_id(context);
    return header;
}

static neap_tensor *owner_of(storage *own) {
    return (neap_tensor *)((char *)own - offsetof(neap_tensor, own));
}

static inline neap_status new_header(neap_context *context, const neap_layout *like, neap_tensor **out) {
    TRY(shape_check(like->shape, like->rank));
    TRY(device_open(like->device));
    neap_tensor *tensor = *out = header_take(context);
    if (!tensor)
        return NEAP_NO_MEMORY;
    neap_layout *layout = &tensor->layout;
    layout->dtype = like->dtype;
    layout->device = like->device;
    shape_assign(layout, like->shape, like->rank);
    layout_make_contiguous(layout);
    storage *own = tensor->storage = &tensor->own;
    atomic_init(&own->references, 1);
    atomic_init(&own->viewed, false);
    atomic_init(&own->version, 0);
    own->state = STORAGE_READY;
    own->sharing = STORAGE_PRIVATE;
    own->pending_in = nullptr;
    return NEAP_OK;
}

static inline neap_status acquire_elements(neap_context *context, neap_tensor *owner) {
    const neap_layout *layout = &owner->layout;
    const int64_t bytes = layout_bytes(layout);
    const bool fits_inline = layout->device == NEAP_CPU && bytes <= INLINE_BYTES;
    return memory_acquire(context->accounts[layout->device], bytes, !fits_inline, &owner->own.memory);
}

neap_status tensor_new(neap_context *context, const neap_layout *like, neap_tensor **out) {
    neap_tensor *tensor;
    TRY(new_header(context, like, &tensor));
    if (acquire_elements(context, tensor)) {
        header_give(tensor);
        return NEAP_NO_MEMORY;
    }
    tensor->layout.data = storage_data(&tensor->own);
    *out = tensor;
    return NEAP_OK;
}

static void join_ring(neap_tensor *tensor, pending_link *ring) {
    tensor->pending = (pending_link){ring->previous, ring};
    ring->previous = ring->previous->next = &tensor->pending;
}

static void leave_ring(neap_tensor *tensor) {
    tensor->pending.previous->next = tensor->pending.next;
    tensor->pending.next->previous = tensor->pending.previous;
    tensor->pending.next = nullptr;
}

/* It says how many bytes it will have, for the collector's sake, though nobody pays for them yet. */
void storage_take_back_memory(storage *pending) {
    memory_release(&pending->memory);
    pending->memory = (allocation){.bytes = layout_bytes(&owner_of(pending)->layout)};
}

neap_status tensor_new_pending(neap_context *context, const neap_layout *like, pending_link *ring,
                               neap_tensor **out) {
    TRY(new_header(context, like, out));
    storage *own = (*out)->storage;
    own->state = STORAGE_PENDING;
    own->pending_in = ring;
    own->memory = (allocation){.bytes = layout_bytes(&(*out)->layout)};
    (*out)->layout.data = own->inline_elements;
    join_ring(*out, ring);
    return NEAP_OK;
}

neap_status storage_give_memory(neap_context *context, storage *pending) {
    const neap_status status = acquire_elements(context, owner_of(pending));
    if (status)
        storage_take_back_memory(pending);
    return status;
}

void tensor_end_pending(neap_tensor *tensor) {
    storage *own = tensor->storage;
    own->state = own->memory.payer ? STORAGE_READY : STORAGE_LOST;
    own->pending_in = nullptr;
    tensor->layout.data = (char *)storage_data(own) + pending_offset(tensor);
    leave_ring(tensor);
}

bool neap_is_pending(const neap_tensor *tensor) {
    return tensor->storage->state == STORAGE_PENDING;
}

neap_status tensor_view(neap_context *context, const neap_tensor *base, const neap_layout *layout,
                        neap_tensor **out) {
    TRY(shape_check(layout->shape, layout->rank));
    neap_tensor *view = header_take(context);
    if (!view)
        return NEAP_NO_MEMORY;
    view->layout = *layout;
    layout_refresh(&view->layout);
    view->storage = base->storage;
    reference_take(&view->storage->references);
    atomic_store_explicit(&view->storage->viewed, true, memory_order_relaxed);
    if (view->storage->pending_in)
        join_ring(view, view->storage->pending_in);
    *out = view;
    return NEAP_OK;
}

neap_status tensor_weak(neap_context *context, neap_value number, neap_tensor **out) {
    neap_layout scalar;
    scalar.dtype = number.kind == NEAP_REAL      ? NEAP_FLOAT64
                   : number.kind == NEAP_INTEGER ? NEAP_INT64
                                                 : NEAP_BOOL;
    scalar.device = NEAP_CPU;
    scalar.rank = 0;
    TRY(tensor_new(context, &scalar, out));
    (*out)->weak = true;
    element_write((*out)->layout.data, scalar.dtype, number);
    return NEAP_OK;
}

neap_status tensor_charge_header(neap_context *context, neap_tensor *tensor) {
    account *payer = context->accounts[NEAP_CPU];
    allocation *memory = &tensor->storage->memory, header;
    if (!tensor_is_exclusive(tensor) || tensor->storage->state != STORAGE_READY ||
        (memory->payer && memory->payer != payer))
        return NEAP_OK;
    TRY(memory_acquire(payer, sizeof *tensor, false, &header));
    memory->payer = payer;
    memory->bytes += header.bytes;
    return NEAP_OK;
}

/* Whether each stride clears all that the smaller ones reach. Only a host's strides can fail to. */
static bool strides_nest(const neap_layout *layout) {
    for (int d = 0; d < layout->rank; d++) {
        int64_t reach = 0;
        for (int other = 0; other < layout->rank; other++)
            if (other != d && layout->strides[other] <= layout->strides[d])
                reach += (layout->shape[other] - 1) * layout->strides[other];
        if (layout->shape[d] > 1 && layout->strides[d] <= reach)
            return false;
    }
    return true;
}

neap_status neap_check_writable(const neap_tensor *tensor) {
    const neap_layout *layout = &tensor->layout;
    for (int d = 0; d < layout->rank && !layout->contiguous; d++)
        if (layout->strides[d] == 0 && layout->shape[d] > 1)
            return invalid(
                "cannot write to a view that was expanded to shape %s: its positions along dimension "
                "%d are all one element (clone it first)",
                shape_text(layout).text, d + 1);
    if (!layout->contiguous && neap_is_lent(tensor) && !strides_nest(layout))
        return invalid(
            "cannot write to lent memory of shape %s: its strides interleave, so several positions "
            "may be one element (clone it first)",
            shape_text(layout).text);
    return NEAP_OK;
}

neap_status layout_describe(neap_layout *layout, int rank, const int64_t *shape) {
    if (!neap_dtype_name(layout->dtype))
        return invalid("%d is not a dtype", (int)layout->dtype);
    if (rank < 0 || rank > NEAP_MAX_RANK)
        return invalid("%d dimensions are outside 0..%d", rank, NEAP_MAX_RANK);
    shape_assign(layout, shape, rank);
    return device_check(layout->device);
}

neap_status neap_empty(neap_context *context, neap_dtype dtype, neap_device device, int rank,
                       const int64_t *shape, neap_tensor **out) {
    neap_layout like = {.dtype = dtype, .device = device};
    TRY(error_in("tensor", layout_describe(&like, rank, shape)));
    return error_in("tensor", tensor_new(context, &like, out));
}

neap_status neap_from_data(neap_context *context, neap_dtype dtype, int rank, const int64_t *shape,
                           const void *data, neap_tensor **out) {
    TRY(neap_empty(context, dtype, NEAP_CPU, rank, shape, out));
    const neap_layout *layout = &(*out)->layout;
    if (dtype == NEAP_BOOL) /* kernels count on 0 and 1 */
        for (int64_t i = 0; i < layout->numel; i++)
            ((uint8_t *)layout->data)[i] = ((const uint8_t *)data)[i] != 0;
    else if (layout->numel > 0)
        memcpy(layout->data, data, layout->numel * dtype_size(dtype));
    return NEAP_OK;
}

neap_tensor *neap_retain(neap_tensor *tensor) {
    if (tensor)
        reference_take(&tensor->references);
    return tensor;
}

void storage_release(storage *released) {
    if (released && reference_drop(&released->references)) {
        if (released->sharing == STORAGE_LENT)
            lease_end(released, owner_of(released)->layout.device);
        memory_release(&released->memory);
        header_give(owner_of(released));
    }
}

void neap_release(neap_tensor *tensor) {
    if (!tensor || !reference_drop(&tensor->references))
        return;
    storage *shared = tensor->storage;
    if (tensor->pending.next)
        leave_ring(tensor);
    if (shared != &tensor->own)
        header_give(tensor);
    storage_release(shared);
}

const neap_layout *neap_layout_of(const neap_tensor *tensor) {
    return &tensor->layout;
}

neap_status neap_size(const neap_tensor *tensor, int64_t dim, int64_t *out) {
    TRY(error_in("size", position_resolve(dim, tensor->layout.rank, "dimension", &tensor->layout, &dim)));
    *out = tensor->layout.shape[dim];
    return NEAP_OK;
}

int64_t neap_owned_bytes(const neap_tensor *tensor) {
    return tensor_is_exclusive(tensor) ? tensor->storage->memory.bytes : 0;
}
