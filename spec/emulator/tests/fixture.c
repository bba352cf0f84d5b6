/* Short ways for a test to compile, start the driver and move data. */
#include "spec/emulator/tests/check.h"

#include <stdio.h>

static const char test_kernel_source[] = {
#embed "kernels.cu"
    , 0};

compiled test_kernels;
CUcontext primary;
CUstream stream;
CUmodule module;

compiled compile(const char *source, const char *option) {
    const char *const names[] = {"stdint.h", "some/folder/answer.h"};
    const char *const headers[] = {"typedef long int64_t;", "#include <stdint.h>\nenum { ANSWER = 42 };"};
    const char *const options[] = {"--std=c++17",     "--fmad=false",    "-default-device",
                                   "--device-int128", "-DGIVEN=(3 + 4)", option};
    nvrtcProgram program;
    OK(nvrtcCreateProgram(&program, source, "test.cu", COUNT(names), headers, names));
    compiled c = {.result = nvrtcCompileProgram(program, COUNT(options), options)};
    size_t log_bytes;
    OK(nvrtcGetProgramLogSize(program, &log_bytes));
    OK(nvrtcGetProgramLog(program, c.log = zeroed(log_bytes)));
    OK(nvrtcGetCUBINSize(program, &c.cubin_bytes));
    OK(nvrtcGetCUBIN(program, c.cubin = zeroed(c.cubin_bytes)));
    OK(nvrtcGetPTXSize(program, &c.ptx_bytes));
    OK(nvrtcGetPTX(program, c.ptx = zeroed(c.ptx_bytes)));
    OK(nvrtcDestroyProgram(&program));
    (void)fputs(c.log, stderr);
    return c;
}

void compile_test_kernels(void) {
    test_kernels = compile(test_kernel_source, "--gpu-architecture=sm_80");
    OK(test_kernels.result);
}

void start_context(void) {
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&primary, 0));
    OK(cuCtxPushCurrent_v2(primary));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
}

void start(void) {
    start_context();
    OK(cuModuleLoadData(&module, test_kernels.cubin));
}

CUdeviceptr allocate(size_t bytes) {
    CUdeviceptr address;
    OK(cuMemAlloc_v2(&address, bytes));
    return address;
}

CUdeviceptr upload(const void *values, size_t bytes) {
    const CUdeviceptr address = allocate(bytes);
    OK(cuMemcpyHtoDAsync_v2(address, values, bytes, stream));
    return address;
}

CUdeviceptr upload_sequence(int count) {
    int *values = zeroed(count * sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = i;
    const CUdeviceptr address = upload(values, count * sizeof *values);
    free(values);
    return address;
}

const void *download(CUdeviceptr address, size_t bytes) {
    static void *values;
    free(values);
    values = zeroed(bytes);
    OK(cuMemcpyDtoHAsync_v2(values, address, bytes, stream));
    OK(cuStreamSynchronize(stream));
    return values;
}

void *as_pointer(CUdeviceptr address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr): CUDA's addresses are integers
}

CUfunction kernel(const char *name) {
    CUfunction found;
    OK(cuModuleGetFunction(&found, module, name));
    return found;
}

bool faults(CUresult error, const char *text) {
    return cuStreamSynchronize(stream) == error && reported(text);
}
