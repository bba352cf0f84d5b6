/* Runs a plan's nodes, one after another. */
#include "runtime/graph/executor.h"

#include "runtime/core/heap.h"
#include "runtime/core/pool.h"

/* The executor and all its arrays are one allocation, which this cuts up. With no memory it only measures. */
typedef struct carver {
    char *memory;
    size_t used;
} carver;

static void *carve(carver *c, size_t count, size_t size) {
    c->used += count * size;
    return c->memory ? c->memory + c->used - count * size : nullptr;
}

static void prepare(carver *c, const node *n, prepared_node *out) {
    neap_layout *layouts = carve(c, operand_count(n), sizeof *layouts);
    const neap_layout **pointers = carve(c, operand_count(n), sizeof(void *));
    prepared_node *attached = n->attached ? carve(c, 1, sizeof *attached) : nullptr;
    if (n->attached)
        prepare(c, n->attached, attached);
    if (!out)
        return;
    for (int k = 0; k < operand_count(n); k++) {
        layouts[k] = n->operands[k].layout;
        pointers[k] = n->operands[k].slot == NO_SLOT ? nullptr : &layouts[k];
    }
    out->call = (kernel_call){.id = n->id,
                              .inputs = pointers,
                              .input_count = n->input_count,
                              .outputs = pointers + n->input_count,
                              .output_count = n->output_count,
                              .attrs = &out->own_attrs,
                              .operand_dtype = n->operand_dtype,
                              .attached = attached ? &attached->call : nullptr};
    out->own_attrs.fused = n->program;
    out->layouts = layouts;
    out->attached = attached;
}

static executor *lay_out(carver *c, const plan *p) {
    executor *self = carve(c, 1, sizeof *self);
    prepared_node *prepared = carve(c, p->node_count, sizeof *prepared);
    char **addresses = carve(c, p->slot_count, sizeof *addresses);
    for (int i = 0; i < p->node_count; i++)
        prepare(c, p->nodes[i], prepared ? &prepared[i] : nullptr);
    if (self)
        *self =
            (executor){.plan = p, .prepared = prepared, .addresses = addresses, .on_gpu = stretch_find(p)};
    return self;
}

neap_status executor_new(neap_context *context, const plan *p, executor **out) {
    carver measure = {};
    lay_out(&measure, p);
    carver real = {heap_alloc(1, measure.used), 0};
    if (!real.memory)
        return NEAP_NO_MEMORY;
    *out = lay_out(&real, p);
    (*out)->context = context;
    return NEAP_OK;
}

void executor_release_memory(executor *self) {
    for (neap_device device = 0; device < NEAP_DEVICE_COUNT; device++) {
        memory_release(&self->arenas[device]);
        memory_release(&self->scratch[device]);
        self->arenas[device] = self->scratch[device] = (allocation){};
        self->rooms[device] = (scratch_room){.wanted = self->rooms[device].wanted};
    }
}

void executor_free(executor *freed) {
    if (!freed)
        return;
    executor_release_memory(freed);
    stretch_release(&freed->on_gpu);
    free(freed);
}

static neap_status reserve_scratch(executor *self, neap_device device) {
    scratch_room *room = &self->rooms[device];
    if (room->wanted <= room->bytes)
        return NEAP_OK;
    memory_release(&self->scratch[device]);
    *room = (scratch_room){.wanted = room->wanted};
    TRY(memory_acquire(self->context->accounts[device], room->wanted, true, &self->scratch[device]));
    *room = (scratch_room){self->scratch[device].buffer->data, room->wanted, room->wanted};
    return NEAP_OK;
}

neap_status executor_reserve(executor *self) {
    const plan *p = self->plan;
    for (neap_device device = 0; device < NEAP_DEVICE_COUNT; device++) {
        TRY(reserve_scratch(self, device));
        if (p->arena_bytes[device] == 0 || self->arenas[device].buffer)
            continue;
        TRY(memory_acquire(self->context->accounts[device], p->arena_bytes[device], true,
                           &self->arenas[device]));
        for (int i = 0; i < p->slot_count; i++)
            if (p->slots[i].kind == SLOT_TEMPORARY && p->slots[i].device == device)
                self->addresses[i] = (char *)self->arenas[device].buffer->data + p->slots[i].place;
    }
    return NEAP_OK;
}

static void set_addresses(const executor *self, const node *n, const prepared_node *own) {
    for (; n; n = n->attached, own = own->attached)
        FOR_OPERANDS (o, n) {
            char *start = self->addresses[o->slot];
            own->layouts[o - n->operands].data = start ? start + o->offset : nullptr;
        }
}

/* A script could change an index that it can reach, between the kernel's check and its use. */
static bool may_pause_in(const plan *p, const node *n) {
    bool may = true;
    FOR_OPERANDS (o, n)
        may &=
            !n->checks_data || p->slots[o->slot].kind != SLOT_CAPTURED || !dtype_is_integer(o->layout.dtype);
    return may;
}

neap_status executor_run_next(executor *self) {
    const node *n = self->plan->nodes[self->next];
    const prepared_node *own = &self->prepared[self->next];
    const recorded_call *recorded = &self->calls[n->call];
    set_addresses(self, n, own);
    kernel_call call = own->call;
    if (!n->program)
        call.attrs = &recorded->attrs;
    call.random = recorded->random;
    if (self->shifts_random)
        call.random = (neap_random_state){
            self->random.seed, self->random.counter + (recorded->random.counter - self->random_base.counter)};
    call.pacer = self->pacer && may_pause_in(self->plan, n) ? self->pacer : nullptr;
    self->context->called = recorded->called;
    /* A replay needs working memory that outlasts the kernel's call. */
    const bool has_room = self->keeps_scratch || n->device == NEAP_CUDA;
    const neap_status status = launch_kernel(self->context, n->device, n->program ? "fused" : n->op->name,
                                             &call, has_room ? &self->rooms[n->device] : nullptr);
    if (status)
        return neap_fail(status, "%s: %s", recorded->called, neap_last_error_detail());
    self->next++;
    return NEAP_OK;
}

neap_status executor_run(executor *self) {
    const char *called = self->context->called;
    const bool holds_pool = self->plan->is_long && self->context->threads > 1;
    neap_status status = NEAP_OK;
    if (holds_pool)
        pool_hold();
    while (!status && self->next < self->plan->node_count)
        status = self->next == self->on_gpu.first ? stretch_run(self) : executor_run_next(self);
    if (holds_pool)
        pool_let_go();
    self->context->called = called;
    return status;
}
