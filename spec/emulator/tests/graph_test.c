/* Graphs: their order, their updates, and what a capture forbids. */
#include "spec/emulator/tests/check.h"

#include <pthread.h>

static int read_int(CUdeviceptr address) {
    return *(const int *)download(address, sizeof(int));
}

static CUDA_KERNEL_NODE_PARAMS one_thread(const char *name, void **parameters) {
    return (CUDA_KERNEL_NODE_PARAMS){kernel(name), 1, 1, 1, 1, 1, 1, .kernelParams = parameters};
}

static CUgraph new_graph(void) {
    CUgraph made;
    OK(cuGraphCreate(&made, 0));
    return made;
}

static CUgraphExec instantiate(CUgraph graph) {
    CUgraphExec made;
    OK(cuGraphInstantiateWithFlags(&made, graph, 0));
    return made;
}

static void begin(void) {
    OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
}

static CUgraph end(void) {
    CUgraph captured;
    OK(cuStreamEndCapture(stream, &captured));
    return captured;
}

static CUgraph capture_fills(CUdeviceptr to, unsigned char value, int count) {
    begin();
    for (int i = 0; i < count; i++)
        OK(cuMemsetD8Async(to, value, 1, stream));
    return end();
}

TEST(only_a_dependency_orders_a_graph) {
    start();
    for (int depends = 0; depends < 2; depends++) {
        CUdeviceptr middle = upload(INT(0), sizeof(int)), out = allocate(sizeof(int));
        const CUDA_KERNEL_NODE_PARAMS write = one_thread("divide", (void *[]){&middle, INT(2)}),
                                      read = one_thread("copy", (void *[]){&out, &middle, INT(1)});
        CUgraph graph = new_graph();
        CUgraphNode first, second;
        OK(cuGraphAddKernelNode_v2(&first, graph, nullptr, 0, &write));
        OK(cuGraphAddKernelNode_v2(&second, graph, &first, depends, &read));
        CHECK(cuGraphAddKernelNode_v2(&second, new_graph(), &first, 1, &read) == CUDA_ERROR_INVALID_VALUE);
        OK(cuGraphLaunch(instantiate(graph), stream));
        CHECK(read_int(out) == 21 * depends);
    }
}

TEST(an_update_reaches_only_later_launches) {
    start();
    CUdeviceptr first = allocate(sizeof(int)), second = allocate(sizeof(int)), out = first;
    int divisor = 2;
    const CUDA_KERNEL_NODE_PARAMS divide = one_thread("divide", (void *[]){&out, &divisor});
    CUgraph graph = new_graph();
    CUgraphNode node;
    OK(cuGraphAddKernelNode_v2(&node, graph, nullptr, 0, &divide));
    out = second;
    divisor = 7;
    CUgraphExec executable = instantiate(graph);
    OK(cuGraphLaunch(executable, stream));
    OK(cuGraphExecKernelNodeSetParams_v2(executable, node, &divide));
    OK(cuGraphLaunch(executable, stream));
    OK(cuGraphDestroy(graph));
    CHECK(cuGraphExecKernelNodeSetParams_v2(executable, node, &divide) == CUDA_ERROR_INVALID_VALUE);
    OK(cuGraphExecDestroy(executable));
    CHECK(cuGraphLaunch(executable, stream) == CUDA_ERROR_INVALID_VALUE);
    CHECK(read_int(first) == 21 && read_int(second) == 6);
}

TEST(a_child_is_updated_only_by_one_of_its_shape) {
    start_context();
    const CUdeviceptr out = upload(INT(0), sizeof(int));
    CUgraph graph = new_graph();
    CUgraphNode node;
    OK(cuGraphAddChildGraphNode(&node, graph, nullptr, 0, capture_fills(out, 1, 1)));
    CUgraphExec executable = instantiate(graph);
    OK(cuGraphExecChildGraphNodeSetParams(executable, node, capture_fills(out, 2, 1)));
    CHECK(cuGraphExecChildGraphNodeSetParams(executable, node, capture_fills(out, 3, 2)) ==
          CUDA_ERROR_INVALID_VALUE);
    CHECK(read_int(out) == 0);
    OK(cuGraphLaunch(executable, stream));
    CHECK(read_int(out) == 2);
}

TEST(a_parameter_has_a_size) {
    start();
    size_t offset, bytes;
    OK(cuFuncGetParamInfo(kernel("divide"), 1, &offset, &bytes));
    CHECK(offset == sizeof(void *) && bytes == sizeof(int));
    CHECK(cuFuncGetParamInfo(kernel("divide"), 2, &offset, &bytes) == CUDA_ERROR_INVALID_VALUE);
}

static CUresult forbidden_call(int which, CUdeviceptr memory, CUevent event, CUgraphExec executable) {
    switch (which) {
    case 0: return cuStreamSynchronize(stream);
    case 1: return cuStreamSynchronize(nullptr);
    case 2: return cuMemAlloc_v2(&memory, 1);
    case 3: return cuMemFree_v2(memory);
    case 4: return cuMemHostAlloc(&(void *){}, 1, 0);
    case 5: return cuEventRecord(event, stream);
    case 6: return cuEventQuery(event);
    case 7: return cuEventSynchronize(event);
    case 8: return cuMemcpyHtoDAsync_v2(memory, INT(0), 1, stream);
    case 9: return cuModuleUnload(module);
    default: return cuGraphLaunch(executable, stream);
    }
}

TEST(a_forbidden_call_spoils_a_capture) {
    start();
    const CUdeviceptr memory = allocate(1);
    CUgraphExec executable = instantiate(new_graph());
    CUevent event;
    OK(cuEventCreate(&event, 0));
    for (int which = 0; which <= 10; which++) {
        begin();
        CHECK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL) == CUDA_ERROR_ILLEGAL_STATE);
        CHECK(forbidden_call(which, memory, event, executable) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        CHECK(cuMemsetD8Async(memory, 0, 1, stream) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        CUgraph graph;
        CHECK(cuStreamEndCapture(stream, &graph) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED && !graph);
    }
    CHECK(reported("cuMemFree is not allowed during a stream capture"));
    CHECK(cuStreamBeginCapture_v2(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL) ==
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    OK(cuStreamSynchronize(stream));
}

static void *allocate_and_try_to_end(void *result) {
    OK(cuCtxPushCurrent_v2(primary));
    *(CUresult *)result = cuMemAlloc_v2(&(CUdeviceptr){}, 1);
    CHECK(cuStreamEndCapture(stream, &(CUgraph){}) == CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    return nullptr;
}

TEST(only_a_global_capture_binds_other_threads) {
    start_context();
    for (int mode = CU_STREAM_CAPTURE_MODE_GLOBAL; mode <= CU_STREAM_CAPTURE_MODE_THREAD_LOCAL; mode++) {
        const bool is_global = mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        CUresult result;
        pthread_t other;
        OK(cuStreamBeginCapture_v2(stream, mode));
        OK(pthread_create(&other, nullptr, allocate_and_try_to_end, &result));
        OK(pthread_join(other, nullptr));
        CHECK((result != CUDA_SUCCESS) == is_global);
        CHECK((cuStreamEndCapture(stream, &(CUgraph){}) != CUDA_SUCCESS) == is_global);
    }
}

static CUresult add_square(cublasHandle_t handle, CUgraph graph, CUdeviceptr from, CUdeviceptr to) {
    begin();
    OK(cublasGemmStridedBatchedEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &(float){1}, as_pointer(from),
                                  CUDA_R_32F, 1, 0, as_pointer(from), CUDA_R_32F, 1, 0, &(float){},
                                  as_pointer(to), CUDA_R_32F, 1, 0, 1, CUBLAS_COMPUTE_32F,
                                  CUBLAS_GEMM_DEFAULT));
    return cuGraphAddChildGraphNode(&(CUgraphNode){}, graph, nullptr, 0, end());
}

TEST(a_captured_product_allocates_unless_it_has_a_workspace) {
    start_context();
    cublasHandle_t handle;
    begin();
    CHECK(cublasCreate_v2(&handle) == CUBLAS_STATUS_NOT_INITIALIZED);
    CHECK(cuStreamEndCapture(stream, &(CUgraph){}) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    OK(cublasCreate_v2(&handle));
    const CUdeviceptr from = upload(&(float){3}, sizeof(float)), to = allocate(sizeof(float)),
                      workspace = allocate(1024);
    CUgraph graph = new_graph();
    OK(cublasSetWorkspace_v2(handle, as_pointer(workspace), 1024));
    OK(cublasSetStream_v2(handle, stream));
    CHECK(add_square(handle, graph, from, to) == CUDA_ERROR_NOT_SUPPORTED);
    CHECK(cublasSetWorkspace_v2(handle, as_pointer(workspace + 16), 512) == CUBLAS_STATUS_INVALID_VALUE);
    OK(cublasSetWorkspace_v2(handle, as_pointer(workspace), 1024));
    OK(add_square(handle, graph, from, to));
    OK(cuGraphLaunch(instantiate(graph), stream));
    CHECK(*(const float *)download(to, sizeof(float)) == 9);
}
