/* Calls a kernel: lends it threads and working memory. */
#include "runtime/core/launch.h"

#include "runtime/core/device.h"
#include "runtime/core/error.h"
#include "runtime/core/interrupt.h"
#include "runtime/core/pool.h"
#include "runtime/core/profile.h"
#include "runtime/core/sanitizer.h"

enum { STACK_SCRATCH = UNDER_SANITIZER ? SCRATCH_ALIGNMENT : 2048 };

typedef struct launch {
    account *payer;
    scratch_room *room;
    int64_t room_used, asked;
    int buffer_count;
    allocation buffers[MAX_SCRATCH_BUFFERS];
} launch;

static void *lend_scratch(kernel_call *kernel, int64_t bytes) {
    launch *self = kernel->launch;
    if (self->room->data && bytes <= self->room->bytes - self->room_used) {
        char *lent = self->room->data + self->room_used;
        self->room_used += round_up(bytes, SCRATCH_ALIGNMENT);
        self->asked += round_up(bytes, SCRATCH_ALIGNMENT);
        return lent;
    }
    if (self->buffer_count == MAX_SCRATCH_BUFFERS) {
        neap_fail(NEAP_NO_MEMORY, "needs more than %d working buffers", MAX_SCRATCH_BUFFERS);
        return nullptr;
    }
    if (memory_acquire(self->payer, max_i64(bytes, 1), true, &self->buffers[self->buffer_count]))
        return nullptr;
    self->asked += round_up(max_i64(bytes, 1), SCRATCH_ALIGNMENT);
    return self->buffers[self->buffer_count++].buffer->data;
}

static const kernel_services services = {lend_scratch, pool_run};

neap_status launch_kernel(neap_context *context, neap_device device, const char *name, kernel_call *call,
                          scratch_room *room) {
    alignas(SCRATCH_ALIGNMENT) char stack[STACK_SCRATCH];
    scratch_room on_stack = {device == NEAP_CPU ? stack : nullptr, STACK_SCRATCH, 0};
    launch self;
    interrupter watch;
    if (context->interrupt)
        TRY(interrupter_start(&watch, context, call));
    call->threads = context->threads;
    call->services = &services;
    call->launch = &self;
    self.payer = context->accounts[device];
    self.room = room ? room : &on_stack;
    self.room_used = self.asked = self.buffer_count = 0;
    const neap_status status =
        context->profile ? profile_kernel(context, device, name, call) : backends[device].run(call, context);
    call->launch = nullptr;
    self.room->wanted = max_i64(self.room->wanted, self.asked);
    while (self.buffer_count > 0)
        memory_release(&self.buffers[--self.buffer_count]);
    return context->interrupt && !status ? interrupter_status(&watch) : status;
}
