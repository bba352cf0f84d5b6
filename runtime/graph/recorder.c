/* Appends calls to a recording. */
#include "runtime/graph/recorder.h"

#include "runtime/core/heap.h"

/* A longer recording is run in pieces; a frozen one cannot be. */
enum { CALLS_PER_PIECE = 1 << 14, MOST_FROZEN_CALLS = 1 << 20 };

enum {
    OPERAND_WORDS = sizeof(operand_word) / sizeof(int64_t),
    CALL_WORDS = sizeof(call_word) / sizeof(int64_t)
};

thread_local recorder *innermost_recorder;

void recorder_start(recorder *self, neap_context *context) {
    self->context = context;
    self->pending.previous = self->pending.next = &self->pending;
    self->generation += self->generation == 0;
    self->reseeded = false;
    self->outer = context->recorder;
    self->outer_on_thread = innermost_recorder;
    context->recorder = innermost_recorder = self;
}

void recorder_stop(recorder *self) {
    recorder **link = &innermost_recorder;
    while (*link != self)
        link = &(*link)->outer_on_thread;
    *link = self->outer_on_thread;
    self->context->recorder = self->outer;
}

void recorder_reset(recorder *self) {
    recording *r = &self->recorded;
    while (self->pending.next != &self->pending)
        tensor_end_pending(pending_tensor(self->pending.next));
    for (size_t i = 0; i < r->slot_count; i++)
        storage_release(r->slots[i].storage);
    r->key_length = r->slot_count = r->call_count = self->address_count = 0;
    self->stalled = false;
    if (++self->generation == 0 && self->addresses)
        memset(self->addresses, 0, self->address_capacity * sizeof *self->addresses);
    self->generation += self->generation == 0;
}

void recorder_destroy(recorder *self) {
    free(self->recorded.key);
    free(self->recorded.slots);
    free(self->recorded.calls);
    free(self->addresses);
}

static address_entry *find_address(const recorder *self, const void *address) {
    size_t place = (uintptr_t)address * 0x9E3779B97F4A7C15U >> 32;
    for (;; place++) {
        address_entry *entry = &self->addresses[place & (self->address_capacity - 1)];
        if (entry->generation != self->generation || entry->address == address)
            return entry;
    }
}

/* A plan does not know addresses, so all storages that may overlap count as one buffer, under this key. */
static const char shared_memory;

const graph_slot *recorder_captured(const recorder *self, const storage *sought) {
    const recording *r = &self->recorded;
    const graph_slot *found = nullptr;
    for (const graph_slot *slot = r->slots; sought->sharing && slot < r->slots + r->slot_count; slot++)
        if (slot->kind == SLOT_CAPTURED && slot->storage && storages_overlap(slot->storage, sought) &&
            (!found || slot->written))
            found = slot;
    if (sought->sharing)
        return found;
    const address_entry *entry = self->address_count > 0 ? find_address(self, sought) : nullptr;
    return entry && entry->generation == self->generation ? &self->recorded.slots[entry->slot] : nullptr;
}

static neap_status grow_addresses(recorder *self, size_t capacity) {
    address_entry *old = self->addresses, *fresh = heap_alloc(capacity, sizeof *fresh);
    const size_t old_capacity = self->address_capacity;
    if (!fresh)
        return NEAP_NO_MEMORY;
    self->addresses = fresh;
    self->address_capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].generation == self->generation)
            *find_address(self, old[i].address) = old[i];
    free(old);
    return NEAP_OK;
}

/* Makes room for one call of that many operands, so that adding it cannot fail half way. */
static neap_status reserve(recorder *self, size_t operands) {
    recording *r = &self->recorded;
    TRY(heap_reserve(&r->key, &r->key_capacity,
                     r->key_length + CALL_WORDS + operands * (OPERAND_WORDS + 2 * NEAP_MAX_RANK),
                     sizeof *r->key));
    TRY(heap_reserve(&r->slots, &r->slot_capacity, r->slot_count + 2 * operands + 1, sizeof *r->slots));
    TRY(heap_reserve(&r->calls, &r->call_capacity, r->call_count + 1, sizeof *r->calls));
    const size_t places = 2 * (self->address_count + 2 * operands + 1) + 1;
    return places > self->address_capacity ? grow_addresses(self, (size_t)2 << (63 - __builtin_clzll(places)))
                                           : NEAP_OK;
}

static int add_slot(recording *r, slot_kind kind, void *data) {
    const int slot = (int)r->slot_count++;
    r->slots[slot] = (graph_slot){.kind = kind, .buffer = slot, .data = data};
    return slot;
}

static int slot_at(recorder *self, const void *address, void *data, bool *is_new) {
    address_entry *entry = find_address(self, address);
    if ((*is_new = entry->generation != self->generation)) {
        *entry = (address_entry){address, add_slot(&self->recorded, SLOT_CAPTURED, data), self->generation};
        self->address_count++;
    }
    return entry->slot;
}

static int captured_slot(recorder *self, const neap_tensor *tensor, bool written) {
    graph_slot *slots = self->recorded.slots;
    bool is_new;
    const int whole = slot_at(self, tensor->storage, tensor->layout.data, &is_new);
    if (is_new) {
        slots[whole].storage = tensor->storage;
        reference_take(&tensor->storage->references);
        if (tensor->storage->sharing)
            slots[whole].buffer = slot_at(self, &shared_memory, nullptr, &is_new);
    }
    slots[whole].written |= written;
    if (slots[whole].data == tensor->layout.data)
        return whole;
    const int view = slot_at(self, tensor->layout.data, tensor->layout.data, &is_new);
    slots[view].buffer = slots[whole].buffer;
    return view;
}

static int slot_of(recorder *self, const neap_tensor *tensor, bool written) {
    recording *r = &self->recorded;
    storage *own = tensor->storage;
    if (own->state == STORAGE_PENDING)
        return own->slot != NO_SLOT ? own->slot : (own->slot = add_slot(r, SLOT_TEMPORARY, nullptr));
    if (!tensor->weak)
        return captured_slot(self, tensor, written);
    const int slot = add_slot(r, SLOT_NUMBER, nullptr);
    memcpy(&r->slots[slot].number, tensor->layout.data, sizeof r->slots[slot].number);
    return slot;
}

static void add_operand(recorder *self, const neap_tensor *tensor, bool written) {
    recording *r = &self->recorded;
    operand_word *word = (operand_word *)(r->key + r->key_length);
    int64_t *sizes = (int64_t *)(word + 1);
    r->key_length += OPERAND_WORDS;
    if (!tensor) {
        *word = (operand_word){.slot = NO_SLOT};
        return;
    }
    const neap_layout *layout = &tensor->layout;
    const int64_t offset = tensor->storage->state == STORAGE_PENDING ? pending_offset(tensor) : 0;
    *word = (operand_word){
        slot_of(self, tensor, written), layout->dtype, layout->rank, layout->device, written, offset};
    r->slots[r->slots[word->slot].buffer].written |= written;
    for (int d = 0; d < layout->rank; d++, r->key_length += 2) {
        *sizes++ = layout->shape[d];
        *sizes++ = layout->strides[d];
    }
}

/* Attributes that say which op this is, rather than with what number. Only such calls can be found equal. */
static bool plain_attrs_of(kernel_id id, const op_attrs *attrs, uint64_t *out) {
    *out = 0;
    if (id == KERNEL_FLIP || (id >= KERNEL_SUM && id <= KERNEL_MAX))
        *out = attrs->reduce.dims;
    else if ((id >= KERNEL_ARGMIN && id <= KERNEL_LOG_SOFTMAX) ||
             (id >= KERNEL_INDEX_SELECT && id <= KERNEL_SCATTER_ADD) || id == KERNEL_CAT ||
             id == KERNEL_STACK || id == KERNEL_SORT)
        *out = (uint32_t)attrs->along.dim | (uint64_t)attrs->along.flag << 32;
    else
        return id <= KERNEL_TRANSFER || id == KERNEL_MATMUL || id == KERNEL_LINEAR;
    return true;
}

static neap_status make_way(recorder *self) {
    const size_t calls = self->recorded.call_count;
    if (self->flush)
        return self->stalled || calls >= CALLS_PER_PIECE ? self->flush(self) : NEAP_OK;
    return calls < MOST_FROZEN_CALLS ? NEAP_OK
                                     : invalid("a frozen plan has at most %d ops", MOST_FROZEN_CALLS);
}

static neap_status add_pending(recorder *self, const neap_layout *like, neap_tensor **out) {
    TRY(tensor_new_pending(self->context, like, &self->pending, out));
    (*out)->storage->slot = NO_SLOT;
    return NEAP_OK;
}

/* The first result of a call makes way for it, so that no flush comes between a result and its call. */
neap_status record_result(recorder *self, const neap_layout *like, neap_tensor **out) {
    const bool is_first = self->pending.previous == &self->pending ||
                          pending_tensor(self->pending.previous)->storage->slot != NO_SLOT;
    if (is_first)
        TRY(make_way(self));
    TRY(shape_check(like->shape, like->rank));
    return layout_span(like, 0, like->rank) == 0 ? tensor_new(self->context, like, out)
                                                 : add_pending(self, like, out);
}

neap_status record_argument(recorder *self, const neap_layout *like, neap_tensor **out) {
    TRY(reserve(self, 1));
    TRY(add_pending(self, like, out));
    (*out)->storage->slot = add_slot(&self->recorded, SLOT_ARGUMENT, nullptr);
    return NEAP_OK;
}

neap_status record_call(recorder *self, const op_call *call, neap_device device, neap_dtype operand_dtype,
                        neap_tensor *const *outputs) {
    const neap_op *op = call->op;
    const bool in_place = op->effect == NEAP_WRITES;
    const int output_count = in_place ? op_writes_one(op) : op_results(op);
    if (in_place || self->stalled)
        TRY(make_way(self));
    for (int i = 0; i < call->input_count; i++) {
        const storage *own = call->inputs[i] ? call->inputs[i]->storage : nullptr;
        if (own && own->state != STORAGE_READY && own->pending_in != &self->pending)
            TRY(settle_for_reading(call->inputs[i]));
    }
    TRY(reserve(self, call->input_count + output_count));
    recording *r = &self->recorded;
    call_word *word = (call_word *)(r->key + r->key_length);
    *word = (call_word){op,
                        call->input_count,
                        output_count,
                        device,
                        op->kernel < KERNEL_FORMULA_END ? operand_dtype : NO_DTYPE,
                        false,
                        0};
    word->has_plain_attrs = plain_attrs_of(op->kernel, call->attrs, &word->plain_attrs);
    r->key_length += CALL_WORDS;
    for (int i = 0; i < call->input_count; i++)
        add_operand(self, call->inputs[i], in_place && output_count == 0 && op->writes(call, i));
    for (int i = 0; i < output_count; i++)
        add_operand(self, outputs[i], true);
    recorded_call *own = &r->calls[r->call_count++];
    own->called = self->context->called;
    own->random = self->context->random;
    own->attrs = *call->attrs;
    return NEAP_OK;
}

neap_status recorder_finish_key(recorder *self, size_t *length) {
    recording *r = &self->recorded;
    *length = r->key_length + r->slot_count;
    TRY(heap_reserve(&r->key, &r->key_capacity, *length, sizeof *r->key));
    for (size_t i = 0; i < r->slot_count; i++)
        r->key[r->key_length + i] = (int64_t)r->slots[i].buffer << 8 | r->slots[i].kind;
    return NEAP_OK;
}
