/* What the CPU back end offers the runtime. */
#ifndef NEAP_KERNELS_CPU_KERNELS_H
#define NEAP_KERNELS_CPU_KERNELS_H

#include "kernels/kernel.h"

extern const kernel_fn cpu_kernels[KERNEL_COUNT];

/* Chooses an instruction set by name, or the best for NULL. False if this machine lacks it. Call it once,
 * before any kernel. */
bool cpu_select_isa(const char *name);
const char *cpu_selected_isa(void);
/* The sets that this machine can run, best first; NULL after the last. */
const char *cpu_available_isa(int index);

#endif
