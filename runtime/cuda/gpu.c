/* Starting CUDA, its errors, and its memory. */
#include "runtime/cuda/gpu.h"

#include "kernels/kernel.h"
#include "runtime/cuda/compile.h"

gpu_state gpu;

static _Atomic enum { CLOSED, OPENING, OPEN, INHERITED } phase;
static atomic_uint fatal_error;
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

neap_status gpu_out_of_memory(const char *doing) {
    cache_trim(&gpu_cache);
    return neap_fail(NEAP_NO_MEMORY, "out of memory on cuda while %s", doing);
}

/* After these, cuda.h says, the context gives the same error for all further work. The last four are newer
 * than some toolkits: CONTAINED, TENSOR_MEMORY_LEAK, MPS_CLIENT_TERMINATED and EXTERNAL_DEVICE. */
static bool is_fatal(unsigned result) {
    return result == OUR_CUDA_ERROR_ILLEGAL_ADDRESS || result == OUR_CUDA_ERROR_LAUNCH_TIMEOUT ||
           result == OUR_CUDA_ERROR_ASSERT ||
           (result >= OUR_CUDA_ERROR_HARDWARE_STACK_ERROR && result <= OUR_CUDA_ERROR_LAUNCH_FAILED) ||
           result == 226 || result == 721 || result == 810 || result == 911;
}

/* Whichever call hears of a crash first, it is the reason that later ones give. */
static unsigned noted(unsigned result) {
    if (is_fatal(result))
        fatal_error = result;
    return result;
}

static neap_status describe(unsigned result, const char *doing) {
    const char *name = nullptr, *text = nullptr;
    driver.error_name(result, &name);
    driver.error_text(result, &text);
    return neap_fail(NEAP_DEVICE, "CUDA failed while %s: %s (%s, %u)%s", doing, text ? text : "unknown error",
                     name ? name : "no name", result,
                     is_fatal(result) ? ". A kernel crashed, and this process cannot use the GPU again" : "");
}

neap_status gpu_check(unsigned result, const char *doing) {
    return result == 0                                               ? NEAP_OK
           : result == OUR_CUDA_ERROR_OUT_OF_MEMORY && gpu_is_open() ? gpu_out_of_memory(doing)
                                                                     : describe(noted(result), doing);
}

static neap_status start(void) {
    int device, major, minor;
    TRY(load_driver());
    TRY(gpu_check(driver.init(0), "looking for a GPU"));
    TRY(gpu_check(driver.device(&device, 0), "looking for a GPU"));
    TRY(load_nvrtc());
    const char *doing = "opening the GPU";
    TRY(gpu_check(driver.device_name(gpu.name, sizeof gpu.name, device), doing));
    TRY(gpu_check(driver.device_attribute(&major, OUR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device),
                  doing));
    TRY(gpu_check(driver.device_attribute(&minor, OUR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device),
                  doing));
    gpu.architecture = 10 * major + minor;
    TRY(choose_target(gpu.architecture));
    if (!gpu.context)
        TRY(gpu_check(driver.retain_context(&gpu.context, device), doing));
    TRY(gpu_check(driver.push_context(gpu.context), doing));
    return gpu_leave(gpu_check(driver.create_stream(&gpu.stream, OUR_CU_STREAM_NON_BLOCKING), doing));
}

/* A failure to open is not remembered: a GPU that was full may have room later. */
neap_status gpu_open(void) {
    if (phase == OPEN)
        return fatal_error ? describe(fatal_error, "running a kernel") : NEAP_OK;
    if (phase == INHERITED)
        return neap_fail(NEAP_DEVICE,
                         "CUDA cannot be used in the child of a fork, once the parent has used it");
    pthread_mutex_lock(&opening);
    neap_status status = NEAP_OK;
    if (phase != OPEN) {
        phase = OPENING;
        status = start();
        phase = status ? CLOSED : OPEN;
    }
    pthread_mutex_unlock(&opening);
    return status;
}

bool gpu_is_open(void) {
    return phase == OPEN;
}

void gpu_disown(void) {
    if (phase != CLOSED)
        phase = INHERITED;
}

neap_status gpu_enter(void) {
    TRY(gpu_open());
    return gpu_check(driver.push_context(gpu.context), "entering its context");
}

neap_status gpu_leave(neap_status status) {
    driver_context left;
    driver.pop_context(&left);
    return status;
}

static void *allocate_on_device(int64_t bytes) {
    device_address address = 0;
    if (gpu_enter() == NEAP_OK &&
        gpu_leave(noted(driver.allocate(&address, bytes)) ? NEAP_NO_MEMORY : NEAP_OK))
        address = 0;
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

/* The driver does not promise to wait for queued work. Releasing never sets the last error. */
static void release_on_device(void *data, [[maybe_unused]] int64_t bytes) {
    if (!gpu_is_open() || driver.push_context(gpu.context))
        return;
    noted(driver.wait_for_stream(gpu.stream));
    gpu.releases++;
    driver.release(address_of(data));
    gpu_leave(NEAP_OK);
}

static void *allocate_pinned(int64_t bytes) {
    void *data;
    return noted(driver.allocate_pinned(&data, bytes, 0)) ? nullptr : data;
}

static void release_pinned(void *data, [[maybe_unused]] int64_t bytes) {
    driver.release_pinned(data);
}

/* Freeing device memory stops the whole GPU, so its cache has no fixed bound. */
buffer_cache gpu_cache = {.allocate = allocate_on_device,
                          .release = release_on_device,
                          .greatest_bound = INT64_MAX,
                          .on_device = true,
                          .lock = PTHREAD_MUTEX_INITIALIZER};

/* Only for use between gpu_enter and gpu_leave. */
buffer_cache pinned_cache = {.allocate = allocate_pinned,
                             .release = release_pinned,
                             .greatest_bound = 256 << 20,
                             .lock = PTHREAD_MUTEX_INITIALIZER};

neap_status neap_cuda_available(void) {
    return error_in("cuda", gpu_open());
}

const char *neap_cuda_name(void) {
    return gpu_open() ? nullptr : gpu.name;
}

neap_cuda_counts neap_cuda_stats(void) {
    return (neap_cuda_counts){gpu.compiled, gpu.cache_hits, gpu.launches, gpu.replays};
}
