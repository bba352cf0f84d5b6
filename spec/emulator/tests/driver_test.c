/* The driver: deferred work, memory, contexts, modules and settings. */
#include "spec/emulator/tests/check.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static int *pinned_int(int value) {
    int *pinned;
    OK(cuMemHostAlloc((void **)&pinned, sizeof *pinned, 0));
    *pinned = value;
    return pinned;
}

static int read_int(CUdeviceptr address) {
    return *(const int *)download(address, sizeof(int));
}

static int status_of_child(void (*run)(const void *), const void *argument) {
    const pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){});
        (void)signal(SIGSEGV, SIG_DFL);
        run(argument);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}

static void touch(const void *address) {
    (void)*(const volatile char *)address;
}

TEST(the_host_faults_on_device_memory) {
    start();
    CUdeviceptr from = upload_sequence(1), to = allocate(sizeof(int));
    OK(status_of_child(touch, pinned_int(0)));
    CHECK(WTERMSIG(status_of_child(touch, as_pointer(to))) == SIGSEGV);
    OK(LAUNCH("copy", 1, 1, 0, &to, &from, INT(1)));
    OK(cuStreamSynchronize(stream));
    CHECK(WTERMSIG(status_of_child(touch, as_pointer(to))) == SIGSEGV);
}

TEST(fresh_memory_holds_garbage) {
    start_context();
    const CUdeviceptr old = upload(&(double){}, sizeof(double));
    CHECK(*(const double *)download(old, sizeof(double)) == 0);
    OK(cuMemFree_v2(old));
    const void *fresh = download(allocate(sizeof(double)), sizeof(double));
    CHECK(isnan(*(const double *)fresh) && isnan(*(const float *)fresh));
}

TEST(a_missing_sync_leaves_the_result_unwritten) {
    start_context();
    int *pinned = pinned_int(0), pageable = 0;
    const CUdeviceptr source = upload(INT(5), sizeof(int));
    OK(cuMemcpyDtoHAsync_v2(pinned, source, sizeof(int), stream));
    OK(cuMemcpyDtoHAsync_v2(&pageable, source, sizeof(int), stream));
    OK(cuStreamSynchronize(nullptr));
    CHECK(*pinned == 0 && pageable == 0);
    OK(cuStreamSynchronize(stream));
    CHECK(*pinned == 5 && pageable == 5);
}

TEST(reusing_pinned_memory_too_soon_changes_the_upload) {
    start_context();
    int *pinned = pinned_int(1), pageable = 1;
    const CUdeviceptr from_pinned = upload(pinned, sizeof(int)),
                      from_pageable = upload(&pageable, sizeof(int));
    *pinned = pageable = 2;
    CHECK(read_int(from_pageable) == 1 && read_int(from_pinned) == 2);
}

TEST(an_event_is_late_and_covers_only_earlier_work) {
    start_context();
    int *before = pinned_int(0), *after = pinned_int(0);
    const CUdeviceptr source = upload(INT(5), sizeof(int));
    CUevent event;
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuEventQuery(event));
    OK(cuMemcpyDtoHAsync_v2(before, source, sizeof(int), stream));
    OK(cuEventRecord(event, stream));
    OK(cuMemcpyDtoHAsync_v2(after, source, sizeof(int), stream));
    CHECK(cuEventQuery(event) == CUDA_ERROR_NOT_READY && *before == 0);
    for (int polls = 0; cuEventQuery(event) != CUDA_SUCCESS; polls++)
        CHECK(polls < 10);
    CHECK(*before == 5 && *after == 0);
    OK(cuEventRecord(event, stream));
    OK(cuEventSynchronize(event));
    CHECK(*after == 5);
    OK(cuEventDestroy_v2(event));
    CHECK(cuEventQuery(event) == CUDA_ERROR_INVALID_HANDLE);
}

TEST(freeing_what_a_queued_kernel_uses_faults) {
    start();
    CUdeviceptr to = allocate(sizeof(int));
    for (int bug = 0; bug < 2; bug++) {
        CUdeviceptr from = upload_sequence(1);
        OK(cuStreamSynchronize(stream));
        OK(LAUNCH("copy", 1, 1, 0, &to, &from, INT(1)));
        if (!bug)
            OK(cuStreamSynchronize(stream));
        OK(cuMemFree_v2(from));
        allocate(sizeof(int));
        CHECK(faults(CUDA_ERROR_ILLEGAL_ADDRESS, "was freed") == bug);
    }
}

TEST(freeing_what_a_queued_copy_uses_faults) {
    start_context();
    for (int bug = 0; bug < 2; bug++) {
        int *pinned = pinned_int(1);
        upload(pinned, sizeof(int));
        if (!bug)
            OK(cuStreamSynchronize(stream));
        OK(cuMemFreeHost(pinned));
        CHECK(faults(CUDA_ERROR_ILLEGAL_ADDRESS, "a queued copy") == bug);
    }
}

TEST(unloading_what_a_queued_launch_uses_faults) {
    start_context();
    for (int bug = 0; bug < 2; bug++) {
        OK(cuModuleLoadData(&module, test_kernels.cubin));
        OK(LAUNCH("leave_early", 1, 1, 0, INT(1)));
        if (!bug)
            OK(cuStreamSynchronize(stream));
        OK(cuModuleUnload(module));
        CHECK(faults(CUDA_ERROR_ILLEGAL_ADDRESS, "unloaded") == bug);
    }
}

TEST(copies_and_frees_check_their_addresses) {
    start_context();
    char host[16] = {};
    const CUdeviceptr address = allocate(8);
    OK(cuMemsetD8Async(address + 4, 1, 4, stream));
    CHECK(read_int(address + 4) == 0x01010101);
    CHECK(cuMemsetD8Async(address + 4, 1, 5, stream) == CUDA_ERROR_INVALID_VALUE);
    CHECK(cuMemcpyHtoDAsync_v2(address, host, 9, stream) == CUDA_ERROR_INVALID_VALUE);
    CHECK(cuMemcpyDtoHAsync_v2(host, address + 1, 8, stream) == CUDA_ERROR_INVALID_VALUE);
    CHECK(cuMemcpyDtoHAsync_v2(pinned_int(0), address, 8, stream) == CUDA_ERROR_INVALID_VALUE);
    CHECK(cuMemcpyDtoHAsync_v2(as_pointer(address), address, 8, stream) == CUDA_ERROR_INVALID_VALUE);
    CHECK(cuMemcpyHtoDAsync_v2((uintptr_t)host, host, 8, stream) == CUDA_ERROR_INVALID_VALUE);
    CHECK(cuMemAlloc_v2(&(CUdeviceptr){}, 0) == CUDA_ERROR_INVALID_VALUE);
    CHECK(cuMemFree_v2(address + 4) == CUDA_ERROR_INVALID_VALUE);
    CHECK(cuMemFreeHost(as_pointer(address)) == CUDA_ERROR_INVALID_VALUE);
    OK(cuMemFree_v2(address));
    CHECK(cuMemFree_v2(address) == CUDA_ERROR_INVALID_VALUE);
}

TEST(running_out_of_memory_is_not_sticky) {
    setenv("NEAP_EMULATOR_MEMORY", "1000", 1);
    start_context();
    CUdeviceptr first = allocate(600), second;
    CHECK(cuMemAlloc_v2(&second, 600) == CUDA_ERROR_OUT_OF_MEMORY);
    CHECK(cuMemAlloc_v2(&second, SIZE_MAX) == CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemFree_v2(first));
    OK(cuMemAlloc_v2(&second, 1000));
}

TEST(addresses_wrap_around_live_memory) {
    start_context();
    const CUdeviceptr kept = upload(INT(5), sizeof(int));
    for (int i = 0; i < 30; i++)
        OK(cuMemFree_v2(allocate((size_t)4 << 30)));
    CHECK(read_int(kept) == 5);
}

/* Linux allows a process 65,530 mappings. */
TEST(allocations_can_outnumber_mappings) {
    start_context();
    for (int i = 0; i < 40000; i++)
        OK(cuMemsetD8Async(allocate(4), 0, 4, stream));
    OK(cuStreamSynchronize(stream));
}

TEST(launches_check_their_sizes) {
    start();
    CUdeviceptr none = 0;
    void *parameters[] = {&none, &none, INT(0)};
    OK(LAUNCH("copy", 1, 1024, 48 << 10, &none, &none, INT(0)));
    CHECK(LAUNCH("copy", 0, 1, 0, &none, &none, INT(0)) == CUDA_ERROR_INVALID_VALUE);
    CHECK(LAUNCH("copy", 1, 1025, 0, &none, &none, INT(0)) == CUDA_ERROR_INVALID_VALUE);
    CHECK(LAUNCH("sum", 1, 257, 0, &none, &none, INT(0)) == CUDA_ERROR_INVALID_VALUE);
    const unsigned shapes[][6] = {{1u << 31, 1, 1, 1, 1, 1},
                                  {1, 65536, 1, 1, 1, 1},
                                  {1, 1, 65536, 1, 1, 1},
                                  {1, 1, 1, 1, 1, 65},
                                  {1, 1, 1, 32, 33, 1}};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        const unsigned *s = shapes[i];
        CHECK(cuLaunchKernel(kernel("copy"), s[0], s[1], s[2], s[3], s[4], s[5], 0, stream, parameters,
                             nullptr) == CUDA_ERROR_INVALID_VALUE);
    }
    OK(cuStreamSynchronize(stream));
}

TEST(large_shared_memory_needs_opting_in) {
    enum { STATIC_BYTES = 32, OPT_IN = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES };
    start();
    int most;
    CUdeviceptr none = 0;
    OK(cuDeviceGetAttribute(&most, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 0));
    OK(LAUNCH("sum", 1, 32, (48 << 10) - STATIC_BYTES, &none, &none, INT(0)));
    CHECK(LAUNCH("sum", 1, 32, 48 << 10, &none, &none, INT(0)) == CUDA_ERROR_INVALID_VALUE);
    CHECK(cuFuncSetAttribute(kernel("sum"), OPT_IN, most) == CUDA_ERROR_INVALID_VALUE);
    OK(cuFuncSetAttribute(kernel("sum"), OPT_IN, most - STATIC_BYTES));
    OK(LAUNCH("sum", 1, 32, most - STATIC_BYTES, &none, &none, INT(0)));
}

static void *allocate_with_no_context(void *unused) {
    CHECK(cuMemAlloc_v2(&(CUdeviceptr){}, 4) == CUDA_ERROR_INVALID_CONTEXT);
    CHECK(cuStreamSynchronize(stream) == CUDA_ERROR_INVALID_CONTEXT);
    CHECK(cuCtxPopCurrent_v2(nullptr) == CUDA_ERROR_INVALID_CONTEXT);
    return unused;
}

TEST(each_thread_needs_a_current_context) {
    CHECK(cuDeviceGet(INT(0), 0) == CUDA_ERROR_NOT_INITIALIZED);
    start_context();
    pthread_t other;
    OK(pthread_create(&other, nullptr, allocate_with_no_context, nullptr));
    OK(pthread_join(other, nullptr));
    allocate(4);
    OK(cuCtxPopCurrent_v2(nullptr));
    allocate_with_no_context(nullptr);
}

TEST(contexts_share_no_handles_memory_or_errors) {
    start();
    CUdeviceptr theirs = upload_sequence(1);
    CUstream their_stream = stream;
    CUcontext own, current;
    OK(cuCtxCreate_v2(&own, 0, 0));
    CHECK(cuStreamSynchronize(their_stream) == CUDA_ERROR_INVALID_HANDLE);
    CHECK(cuModuleUnload(module) == CUDA_ERROR_INVALID_HANDLE);
    OK(cuStreamCreate(&stream, 0));
    OK(cuModuleLoadData(&module, test_kernels.cubin));
    CHECK(cuStreamSynchronize((CUstream)module) == CUDA_ERROR_INVALID_HANDLE);
    OK(LAUNCH("copy", 1, 1, 0, &theirs, &theirs, INT(1)));
    CHECK(faults(CUDA_ERROR_ILLEGAL_ADDRESS, "another context"));
    OK(cuCtxDestroy_v2(own));
    CHECK(cuCtxPushCurrent_v2(own) == CUDA_ERROR_INVALID_CONTEXT);
    OK(cuCtxGetCurrent(&current));
    CHECK(current == primary);
    OK(cuStreamSynchronize(their_stream));
}

static void use_after_fork(const void *unused) {
    (void)unused;
    CHECK(cuStreamSynchronize(stream) == CUDA_ERROR_NOT_INITIALIZED &&
          cuInit(0) == CUDA_ERROR_NOT_INITIALIZED);
}

TEST(a_forked_child_has_no_driver) {
    start_context();
    OK(status_of_child(use_after_fork, nullptr));
    OK(cuStreamSynchronize(stream));
}

static void *sum_repeatedly(void *unused) {
    OK(cuCtxPushCurrent_v2(primary));
    CUdeviceptr values = upload_sequence(100), total = upload(INT(0), sizeof(int));
    for (int i = 1; i <= 300; i++) {
        int got;
        OK(LAUNCH("sum", 2, 64, 0, &total, &values, INT(100)));
        OK(cuMemcpyDtoHAsync_v2(&got, total, sizeof got, stream));
        OK(cuStreamSynchronize(stream));
        CHECK(got == i * 4950);
    }
    return unused;
}

TEST(threads_share_a_stream) {
    start();
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        OK(pthread_create(&threads[i], nullptr, sum_repeatedly, nullptr));
    for (size_t i = 0; i < COUNT(threads); i++)
        OK(pthread_join(threads[i], nullptr));
}

TEST(a_module_has_its_variables_and_c_kernels) {
    start();
    CUdeviceptr table;
    CUfunction function;
    size_t bytes;
    OK(cuModuleGetGlobal_v2(&table, &bytes, module, "table"));
    CHECK(bytes == 12 && read_int(table) == 42 && read_int(table + 4) == 7 && read_int(table + 8) == 3208);
    CHECK(cuMemcpyDtoHAsync_v2((int[4]){}, table, 16, stream) == CUDA_ERROR_INVALID_VALUE);
    CHECK(cuModuleGetGlobal_v2(&table, nullptr, module, "sum") == CUDA_ERROR_NOT_FOUND);
    CHECK(cuModuleGetFunction(&function, module, "with_cpp_linkage") == CUDA_ERROR_NOT_FOUND);
}

TEST(a_damaged_image_is_refused) {
    start();
    test_kernels.cubin[test_kernels.cubin_bytes / 2] ^= 1;
    CHECK(cuModuleLoadData(&module, test_kernels.cubin) == CUDA_ERROR_INVALID_IMAGE);
    CHECK(cuModuleLoadData(&module, "") == CUDA_ERROR_INVALID_IMAGE);
    test_kernels.ptx[test_kernels.ptx_bytes / 2] = 0;
    CHECK(cuModuleLoadData(&module, test_kernels.ptx) == CUDA_ERROR_INVALID_PTX);
}

TEST(a_newer_device_takes_only_ptx) {
    setenv("NEAP_EMULATOR_CAPABILITY", "131", 1);
    start_context();
    int major, minor;
    OK(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
    OK(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
    CHECK(major == 13 && minor == 1);
    CHECK(cuModuleLoadData(&module, test_kernels.cubin) == CUDA_ERROR_NO_BINARY_FOR_GPU);
    OK(cuModuleLoadData(&module, test_kernels.ptx));
    CUdeviceptr out = allocate(sizeof(int));
    OK(LAUNCH("divide", 1, 1, 0, &out, INT(2)));
    CHECK(read_int(out) == 21);
}

TEST(an_older_driver_takes_no_newer_code) {
    setenv("NEAP_EMULATOR_DRIVER", "12080", 1);
    start_context();
    int version;
    OK(cuDriverGetVersion(&version));
    CHECK(version == 12080);
    CHECK(cuModuleLoadData(&module, test_kernels.cubin) == CUDA_ERROR_INVALID_IMAGE);
    CHECK(cuModuleLoadData(&module, test_kernels.ptx) == CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
}

TEST(there_can_be_no_device) {
    setenv("NEAP_EMULATOR_NO_DEVICE", "1", 1);
    const char *name;
    OK(cuGetErrorName(cuInit(0), &name));
    CHECK(strcmp(name, "CUDA_ERROR_NO_DEVICE") == 0);
    CHECK(cuDeviceGet(INT(0), 0) == CUDA_ERROR_NOT_INITIALIZED);
}
