/* Stops kernels when the host asks. */
#include "runtime/core/interrupt.h"

#include "kernels/calls.h"
#include "runtime/core/error.h"
#include "runtime/core/pool.h"

/* About 10 ms of a thread's time, and the multiply-adds of a product that is worth cutting up. */
constexpr double SLICE_WORK = 0x1p27;
constexpr double LONG_PRODUCT = 0x1p32;

void neap_set_interrupt(neap_context *context, const volatile int *flag) {
    context->interrupt = flag;
}

static void run_until_interrupted(kernel_pacer *pacer, int threads, int64_t count, int64_t item_work,
                                  kernel_task task, void *job) {
    interrupter *self = (interrupter *)pacer;
    const int64_t items = threads * (int64_t)(SLICE_WORK / (double)item_work + 1);
    for (int64_t first = 0; first < count && !self->has_skipped; first += items) {
        pool_run_range(threads, first, min_i64(first + items, count), item_work, task, job);
        self->has_skipped = *self->flag != 0;
    }
}

/* Only a product is stopped part way: it follows no index and writes only its result, so whatever it skips is
 * harmless. Other kernels are about as quick as memory. */
neap_status interrupter_start(interrupter *self, const neap_context *context, kernel_call *call) {
    *self = (interrupter){{run_until_interrupted}, context->interrupt, *context->interrupt != 0};
    if (!call->pacer && call->output_count > 0 &&
        multiply_adds(call->id, call->inputs, call->outputs[0]) > LONG_PRODUCT)
        call->pacer = &self->pacer;
    return interrupter_status(self);
}

neap_status interrupter_status(const interrupter *self) {
    return self->has_skipped ? neap_fail(NEAP_INTERRUPTED, "interrupted") : NEAP_OK;
}
