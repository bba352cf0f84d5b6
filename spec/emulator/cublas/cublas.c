/* cuBLAS's handles, and the checks on a matrix product before it is queued. */
#include "spec/emulator/cublas/gemm.h"
#include "spec/emulator/support.h"

#include <stdatomic.h>

struct cublasContext {
    CUcontext owner;
    _Atomic(CUstream) stream;
    atomic_int math_mode;
    atomic_bool has_workspace;
    cublasHandle_t next;
};

static _Atomic(cublasHandle_t) handles;

static bool is_handle(cublasHandle_t handle) {
    for (cublasHandle_t known = handles; known; known = known->next)
        if (known == handle)
            return true;
    return false;
}

static CUcontext current_context(void) {
    CUcontext current;
    return cuCtxGetCurrent(&current) == CUDA_SUCCESS ? current : nullptr;
}

/* With no current context, the real one would make the primary context current and leave it so. That would
 * surprise a host, so it is refused. */
cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
    if (!handle)
        return CUBLAS_STATUS_INVALID_VALUE;
    int driver = 0;
    cuDriverGetVersion(&driver);
    if (!current_context() || driver / 1000 < CUDA_VERSION / 1000 || emulator_allocate("cublasCreate"))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    cublasHandle_t created = zeroed(sizeof *created);
    created->owner = current_context();
    created->next = handles;
    while (!atomic_compare_exchange_weak(&handles, &created->next, created))
        continue;
    *handle = created;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, CUstream stream) {
    if (!is_handle(handle))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    handle->stream = stream;
    handle->has_workspace = false;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void *workspace, size_t bytes) {
    if (!is_handle(handle))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    if ((uintptr_t)workspace % 256 || (!workspace && bytes))
        return CUBLAS_STATUS_INVALID_VALUE;
    handle->has_workspace = true;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, int mode) {
    if (!is_handle(handle))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    mode &= ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    if (mode < CUBLAS_DEFAULT_MATH || mode > CUBLAS_TF32_TENSOR_OP_MATH)
        return CUBLAS_STATUS_INVALID_VALUE;
    handle->math_mode = mode;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status) {
#define RETURN_DESCRIPTION(name, value, description) \
    case name: return description;
    switch (status) { CUBLAS_RESULTS(RETURN_DESCRIPTION) }
    return "<unknown>";
}

/* The leading dimension must cover the rows as they are stored, and be at least 1 even if there are none. */
static bool describe(matrix *m, int op, int rows, int columns, const void *data, int type, int leading,
                     long long batch_stride) {
    const bool is_transposed = op != CUBLAS_OP_N;
    *m = (matrix){.data = (char *)data,
                  .type = type,
                  .rows = rows,
                  .columns = columns,
                  .row_stride = is_transposed ? leading : 1,
                  .column_stride = is_transposed ? 1 : leading,
                  .batch_stride = batch_stride};
    return op >= CUBLAS_OP_N && op <= CUBLAS_OP_C && rows >= 0 && columns >= 0 && leading >= 1 &&
           leading >= (is_transposed ? columns : rows) && (uintptr_t)data % element_bytes(type) == 0;
}

static bool types_are_supported(int a, int b, int c, int compute) {
    if (a != b)
        return false;
    switch (compute) {
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
        return (a == CUDA_R_16F || a == CUDA_R_16BF || a == CUDA_R_32F) && (c == a || c == CUDA_R_32F);
    case CUBLAS_COMPUTE_32F_FAST_TF32: return a == CUDA_R_32F && c == a;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC: return a == CUDA_R_64F && c == a;
    default: return false;
    }
}

/* alpha and beta have the type of the computation, whatever the matrices hold. */
static double read_scalar(const void *scalar, int matrix_type) {
    return matrix_type == CUDA_R_64F ? *(const double *)scalar : *(const float *)scalar;
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, int a_op, int b_op, int m, int n, int k,
                                          const void *alpha, const void *a, int a_type, int lda,
                                          long long a_stride, const void *b, int b_type, int ldb,
                                          long long b_stride, const void *beta, void *c, int c_type, int ldc,
                                          long long c_stride, int batches, int compute_type, int algorithm) {
    if (!is_handle(handle))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    if (!types_are_supported(a_type, b_type, c_type, compute_type) ||
        (algorithm != CUBLAS_GEMM_DEFAULT && algorithm != CUBLAS_GEMM_DEFAULT_TENSOR_OP))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    gemm_call call = {.batches = batches};
    if (!describe(&call.a, a_op, m, k, a, a_type, lda, a_stride) ||
        !describe(&call.b, b_op, k, n, b, b_type, ldb, b_stride) ||
        !describe(&call.c, CUBLAS_OP_N, m, n, c, c_type, ldc, c_stride) || batches < 0 || !alpha || !beta)
        return CUBLAS_STATUS_INVALID_VALUE;
    if (!m || !n || !batches)
        return CUBLAS_STATUS_SUCCESS;
    /* The results of a batch must not overlap, which cuBLAS leaves undefined. */
    if (batches > 1 && !c_stride)
        return CUBLAS_STATUS_INVALID_VALUE;
    call.alpha = read_scalar(alpha, c_type);
    call.beta = read_scalar(beta, c_type);
    const bool allows_tf32 =
        compute_type == CUBLAS_COMPUTE_32F &&
        (handle->math_mode == CUBLAS_TENSOR_OP_MATH || handle->math_mode == CUBLAS_TF32_TENSOR_OP_MATH);
    call.rounds_to_tf32 =
        a_type == CUDA_R_32F && (allows_tf32 || compute_type == CUBLAS_COMPUTE_32F_FAST_TF32);
    if (current_context() != handle->owner ||
        (!handle->has_workspace && emulator_allocate_on(handle->stream)) ||
        emulator_enqueue(handle->stream, gemm_run, &call, sizeof call))
        return CUBLAS_STATUS_EXECUTION_FAILED;
    return CUBLAS_STATUS_SUCCESS;
}
