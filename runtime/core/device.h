/* The devices: for each, its memory and its table of kernels. */
#ifndef NEAP_CORE_DEVICE_H
#define NEAP_CORE_DEVICE_H

#include "kernels/kernel.h"
#include "runtime/core/cache.h"

typedef struct backend {
    const char *name;
    const kernel_fn *kernels; /* by kernel_id */
    buffer_cache *cache;
} backend;

extern const backend backends[NEAP_DEVICE_COUNT];

neap_status device_check(neap_device device);

#endif
