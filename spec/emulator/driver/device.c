/* Starting the driver, the one device and its settings, and the names of errors. */
#include "spec/emulator/driver/driver.h"

#include <pthread.h>
#include <stdio.h>

device_state gpu;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_forked;

int driver_lock(void) {
    return pthread_mutex_lock(&lock);
}

void driver_unlock(const int *held) {
    (void)held;
    pthread_mutex_unlock(&lock);
}

/* CUDA does not survive a fork, and cannot be started again in the child. */
static void disable_in_child(void) {
    pthread_mutex_init(&lock, nullptr);
    gpu.is_initialized = false;
    is_forked = true;
}

/* From the table of compute capabilities in the CUDA C++ Programming Guide. */
static int opt_in_shared_bytes(int capability) {
    if (capability < 80)
        return 64 << 10;
    if (capability == 80 || capability == 87)
        return 163 << 10;
    return capability >= 90 && capability < 120 ? MOST_SHARED_BYTES : 99 << 10;
}

static run_order order_setting(void) {
    static const char *const names[] = {
        [ORDER_MIXED] = "mixed", [ORDER_FORWARD] = "forward", [ORDER_REVERSE] = "reverse"};
    const char *chosen = setting("NEAP_EMULATOR_ORDER");
    for (size_t order = 0; order < COUNT(names); order++)
        if (!chosen || strcmp(chosen, names[order]) == 0)
            return (run_order)order;
    report("NEAP_EMULATOR_ORDER must be mixed, forward or reverse, not '%s'", chosen);
    abort();
}

CUresult cuInit(unsigned flags) {
    __attribute__((cleanup(driver_unlock), unused)) const int held = driver_lock();
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (gpu.is_initialized)
        return CUDA_SUCCESS;
    if (is_forked)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (number_setting("NEAP_EMULATOR_NO_DEVICE", 0))
        return CUDA_ERROR_NO_DEVICE;
    gpu.capability = (int)number_setting("NEAP_EMULATOR_CAPABILITY", 80);
    gpu.shared_bytes = opt_in_shared_bytes(gpu.capability);
    gpu.memory_bytes = number_setting("NEAP_EMULATOR_MEMORY", 8LL << 30);
    gpu.order = order_setting();
    if (!memory_start() || !fiber_start())
        return CUDA_ERROR_OUT_OF_MEMORY;
    catch_bad_divisions();
    pthread_atfork(nullptr, nullptr, disable_in_child);
    gpu.is_initialized = true;
    return CUDA_SUCCESS;
}

int driver_version(void) {
    return (int)number_setting("NEAP_EMULATOR_DRIVER", CUDA_VERSION);
}

CUresult cuDriverGetVersion(int *version) {
    if (!version)
        return CUDA_ERROR_INVALID_VALUE;
    *version = driver_version();
    return CUDA_SUCCESS;
}

static CUresult describe_error(CUresult error, const char **text, bool by_name) {
    if (!text)
        return CUDA_ERROR_INVALID_VALUE;
    *text = nullptr;
#define DESCRIBE(name, value, description) \
    case name: *text = by_name ? #name : description; break;
    switch (error) { DRIVER_RESULTS(DESCRIBE) }
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **text) {
    return describe_error(error, text, true);
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    return describe_error(error, text, false);
}

CUresult check_device(CUdevice device) {
    return device == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER_DRIVER();
    if (!device)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device) {
    ENTER_DRIVER();
    if (!name || capacity <= 0)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(check_device(device));
    (void)snprintf(name, capacity, "CUDA emulator");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
    ENTER_DRIVER();
    if (!value)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(check_device(device));
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = BLOCK_THREADS; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: *value = PLAIN_SHARED_BYTES; break;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: *value = WARP_SIZE; break;
    /* Few, so that a grid sized by this number has to loop over even a small tensor. */
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 4; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = gpu.capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = gpu.capability % 10; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = gpu.shared_bytes; break;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}
