/* The table of devices, and the CPU's memory. */
#include "runtime/core/device.h"
#include "runtime/core/fault.h"
#include "runtime/cuda/faults.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/run.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "kernels/cpu/kernels.h"
#include "runtime/core/error.h"

enum { MAPPED_FROM = 256 << 10, HUGE_PAGE = 2 << 20 };

static neap_allocator hosts_own;

/* Large buffers are mapped directly, so that releasing one always returns it to the system. */
static void *host_allocate(int64_t bytes) {
    if (hosts_own.allocate)
        return hosts_own.allocate(hosts_own.user, bytes, CACHE_LINE);
    if (bytes < MAPPED_FROM)
        return aligned_alloc(CACHE_LINE, bytes);
    const int64_t slack = bytes >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *mapped = mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return nullptr;
    if (!slack)
        return mapped;
    const int64_t before = (int64_t)(-(uintptr_t)mapped % HUGE_PAGE);
    if (before)
        munmap(mapped, before);
    munmap(mapped + before + bytes, slack - before);
    madvise(mapped + before, bytes, MADV_HUGEPAGE);
    return mapped + before;
}

static void host_release(void *data, int64_t bytes) {
    if (hosts_own.release)
        hosts_own.release(hosts_own.user, data, bytes);
    else if (bytes < MAPPED_FROM)
        free(data);
    else
        munmap(data, bytes);
}

static buffer_cache host_cache = {.allocate = host_allocate,
                                  .release = host_release,
                                  .greatest_bound = 512 << 20,
                                  .lock = PTHREAD_MUTEX_INITIALIZER};

neap_status neap_set_allocator(const neap_allocator *allocator) {
    if (allocator && (!allocator->allocate || !allocator->release))
        return invalid("set_allocator: needs both of its functions");
    if (host_cache.busy_bytes > 0)
        return invalid("set_allocator: %" PRId64 " bytes of the present one are in use",
                       host_cache.busy_bytes);
    cache_trim(&host_cache);
    hosts_own = allocator ? *allocator : (neap_allocator){};
    return NEAP_OK;
}

static neap_status cpu_run(kernel_call *call, [[maybe_unused]] neap_context *context) {
    const neap_status status = cpu_kernels[call->id](call);
    return status == NEAP_INVALID ? fault_describe(&call->fault) : status;
}

const backend backends[NEAP_DEVICE_COUNT] = {
    [NEAP_CPU] = {"cpu", cpu_run, .cache = &host_cache},
    [NEAP_CUDA] = {"cuda", cuda_run, &gpu_cache, gpu_open, cuda_trim, faults_close, gpu_disown, cuda_wait}};

neap_status device_check(neap_device device) {
    return neap_device_name(device) ? NEAP_OK : invalid("%d is not a device", (int)device);
}

const char *neap_device_name(neap_device device) {
    return (unsigned)device < NEAP_DEVICE_COUNT ? backends[device].name : nullptr;
}

neap_status neap_device_parse(const char *name, neap_device *out) {
    for (neap_device device = 0; device < NEAP_DEVICE_COUNT; device++)
        if (strcmp(name, backends[device].name) == 0) {
            *out = device;
            return NEAP_OK;
        }
    return invalid("device '%.60s' is not available (the devices are 'cpu' and 'cuda')", name);
}

neap_status devices_agree(neap_device first, neap_device second) {
    if (first == second)
        return NEAP_OK;
    return invalid("devices %s and %s differ (move one with to)", backends[first].name,
                   backends[second].name);
}
