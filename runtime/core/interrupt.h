/* Watches a context's interrupt flag during one call of a kernel. */
#ifndef NEAP_CORE_INTERRUPT_H
#define NEAP_CORE_INTERRUPT_H

#include "kernels/kernel.h"
#include "runtime/core/context.h"

typedef struct interrupter {
    kernel_pacer pacer; /* first, so that a loop can find the rest */
    const volatile int *flag;
    bool has_skipped;
} interrupter;

/* Fails if the flag is up already. */
neap_status interrupter_start(interrupter *self, const neap_context *context, kernel_call *call);
/* Fails if the kernel's result is incomplete. */
neap_status interrupter_status(const interrupter *self);

#endif
