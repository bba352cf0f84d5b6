/* cuBLAS: products against a plain loop, and the calls that it must refuse. */
#include "spec/emulator/tests/check.h"

static cublasHandle_t handle;

static void start_cublas(void) {
    start_context();
    OK(cublasCreate_v2(&handle));
    OK(cublasSetStream_v2(handle, stream));
}

/* One matrix in each operand, neither transposed. */
static cublasStatus_t multiply(int m, int n, int k, CUdeviceptr a, int lda, CUdeviceptr b, int ldb,
                               CUdeviceptr c, int ldc, int type) {
    return cublasGemmStridedBatchedEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &(float){1}, as_pointer(a),
                                      type, lda, 0, as_pointer(b), type, ldb, 0, &(float){}, as_pointer(c),
                                      type, ldc, 0, 1, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

/* Two products that share B, in buffers with padding that must stay as it is. */
static void check_product(int a_op, int b_op) {
    enum { M = 11, N = 6, K = 7, LEADING = 13, SIZE = LEADING * LEADING };
    double a[2 * SIZE], b[SIZE], c[2 * SIZE];
    for (int i = 0; i < 2 * SIZE; i++) {
        a[i] = i % 17 - 8;
        b[i / 2] = i % 23;
        c[i] = i;
    }
    const CUdeviceptr result = upload(c, sizeof c);
    OK(cublasGemmStridedBatchedEx(handle, a_op, b_op, M, N, K, &(double){2}, as_pointer(upload(a, sizeof a)),
                                  CUDA_R_64F, LEADING, SIZE, as_pointer(upload(b, sizeof b)), CUDA_R_64F,
                                  LEADING, 0, &(double){-1}, as_pointer(result), CUDA_R_64F, LEADING, SIZE, 2,
                                  CUBLAS_COMPUTE_64F, CUBLAS_GEMM_DEFAULT));
    const double *got = download(result, sizeof c);
    for (int at = 0; at < 2 * SIZE; at++) {
        const int batch = at / SIZE, i = at % LEADING, j = at % SIZE / LEADING;
        const bool is_padding = i >= M || j >= N;
        double sum = 0;
        for (int k = 0; k < K; k++)
            sum += a[batch * SIZE + (a_op ? k + i * LEADING : i + k * LEADING)] *
                   b[b_op ? j + k * LEADING : k + j * LEADING];
        CHECK(got[at] == (is_padding ? c[at] : 2 * sum - c[at]));
    }
}

TEST(products_are_column_major_with_every_transposition) {
    start_cublas();
    for (int ops = 0; ops < 4; ops++)
        check_product(ops / 2, ops % 2);
}

static uint16_t short_product(int type, uint16_t a, uint16_t b) {
    const CUdeviceptr c = allocate(sizeof a);
    OK(multiply(1, 1, 1, upload(&a, sizeof a), 1, upload(&b, sizeof b), 1, c, 1, type));
    return *(const uint16_t *)download(c, sizeof a);
}

/* Fresh memory holds NaN, so these also show that C is not read when beta is 0. */
TEST(sixteen_bit_results_round_to_even) {
    start_cublas();
    CHECK(short_product(CUDA_R_16F, 0x3C01, 0xBE00) == 0xBE02);  /* (1 + ulp) * -1.5 */
    CHECK(short_product(CUDA_R_16F, 0x3C03, 0x3E00) == 0x3E04);  /* (1 + 3 ulp) * 1.5 */
    CHECK(short_product(CUDA_R_16F, 0x0003, 0x3800) == 0x0002);  /* half of a subnormal */
    CHECK(short_product(CUDA_R_16F, 0x7BFF, 0x4000) == 0x7C00);  /* twice the greatest */
    CHECK(short_product(CUDA_R_16BF, 0x3F81, 0x3FC0) == 0x3FC2); /* (1 + ulp) * 1.5 */
}

TEST(tf32_loses_bits_only_when_asked_for) {
    start_cublas();
    const float fine = 1 + 0x1p-20f;
    const CUdeviceptr a = upload(&fine, sizeof fine), b = upload(&(float){1}, sizeof fine), c = allocate(4);
    OK(multiply(1, 1, 1, a, 1, b, 1, c, 1, CUDA_R_32F));
    CHECK(*(const float *)download(c, sizeof fine) == fine);
    OK(cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH));
    OK(multiply(1, 1, 1, a, 1, b, 1, c, 1, CUDA_R_32F));
    CHECK(*(const float *)download(c, sizeof fine) == 1);
}

TEST(bad_products_are_refused) {
    start_cublas();
    const CUdeviceptr a = allocate(64), c = allocate(64);
    OK(multiply(2, 4, 3, a, 2, a, 3, c, 2, CUDA_R_32F));
    CHECK(multiply(2, 4, 3, a, 1, a, 3, c, 2, CUDA_R_32F) == CUBLAS_STATUS_INVALID_VALUE);
    CHECK(multiply(2, 4, 3, a, 2, a, 2, c, 2, CUDA_R_32F) == CUBLAS_STATUS_INVALID_VALUE);
    CHECK(multiply(2, 4, 3, a, 2, a, 3, c, 1, CUDA_R_32F) == CUBLAS_STATUS_INVALID_VALUE);
    CHECK(multiply(2, 4, 0, a, 2, a, 0, c, 2, CUDA_R_32F) == CUBLAS_STATUS_INVALID_VALUE);
    CHECK(multiply(2, 4, 3, a + 2, 2, a, 3, c, 2, CUDA_R_32F) == CUBLAS_STATUS_INVALID_VALUE);
    CHECK(multiply(1, 1, 1, a, 1, a, 1, c, 1, CUDA_R_64F) == CUBLAS_STATUS_NOT_SUPPORTED);
    CHECK(cublasSetStream_v2((cublasHandle_t)stream, stream) == CUBLAS_STATUS_NOT_INITIALIZED);
    OK(cuCtxPopCurrent_v2(nullptr));
    CHECK(multiply(2, 4, 3, a, 2, a, 3, c, 2, CUDA_R_32F) == CUBLAS_STATUS_EXECUTION_FAILED);
    CHECK(cublasCreate_v2(&handle) == CUBLAS_STATUS_NOT_INITIALIZED);
}

TEST(a_matrix_past_its_allocation_faults) {
    start_cublas();
    const CUdeviceptr a = allocate(4 * sizeof(float)), c = allocate(4 * sizeof(float));
    OK(multiply(2, 2, 2, a, 2, a, 2, c, 2, CUDA_R_32F));
    OK(cuStreamSynchronize(stream));
    OK(multiply(2, 2, 2, a, 2, a, 3, c, 2, CUDA_R_32F));
    CHECK(faults(CUDA_ERROR_ILLEGAL_ADDRESS, "cuBLAS, for B, uses 20 bytes"));
}

TEST(a_product_on_another_stream_is_not_waited_for) {
    start_cublas();
    const CUdeviceptr a = upload(&(float){3}, sizeof(float)), c = upload(&(float){}, sizeof(float));
    OK(cuStreamSynchronize(stream));
    OK(cublasSetStream_v2(handle, nullptr));
    OK(multiply(1, 1, 1, a, 1, a, 1, c, 1, CUDA_R_32F));
    CHECK(*(const float *)download(c, sizeof(float)) == 0);
    OK(cuStreamSynchronize(nullptr));
    CHECK(*(const float *)download(c, sizeof(float)) == 9);
}
