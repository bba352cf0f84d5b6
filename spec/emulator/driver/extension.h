/* What the driver offers to the cuBLAS stand-in beyond CUDA's own calls. */
#ifndef NEAP_EMULATOR_EXTENSION_H
#define NEAP_EMULATOR_EXTENSION_H

#include "spec/emulator/api.h"

/* Runs when its stream gets that far. An error is sticky: the context fails from then on. */
typedef CUresult work_function(void *payload);

#pragma GCC visibility push(default)

/* Queues a function with a copy of its payload. */
CUresult emulator_enqueue(CUstream stream, work_function *run, const void *payload, size_t bytes);

/* For a call that allocates memory, which a capture may forbid. */
CUresult emulator_allocate(const char *call);
/* For an allocation in the stream's order, which a capture makes part of its graph. */
CUresult emulator_allocate_on(CUstream stream);

/* For work that is running: makes device memory accessible, or reports why `who` may not use it. */
bool emulator_reach(const char *who, const void *address, size_t bytes);

#pragma GCC visibility pop

#endif
