/* Where the CUDA toolkit is installed, this compiles only if neap's own declarations are the toolkit's. */
#include "runtime/cuda/libraries.h"

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>) && __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>

#define SAME_VALUE(name, value) static_assert((int)(name) == (value), #name);
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define SAME_TYPE(result, name, symbol, parameters) \
    static_assert(__builtin_types_compatible_p(typeof(symbol), result parameters), #symbol);

CUDA_CONSTANTS(SAME_VALUE)
DRIVER_CALLS(SAME_TYPE)
NVRTC_CALLS(SAME_TYPE)
BLAS_CALLS(SAME_TYPE)
#if CUDA_VERSION >= 12040
NEWER_DRIVER_CALLS(SAME_TYPE)
#endif

#define SAME_PLACE(ours, theirs) \
    static_assert(offsetof(kernel_node, ours) == offsetof(CUDA_KERNEL_NODE_PARAMS, theirs), #theirs)

static_assert(sizeof(kernel_node) == sizeof(CUDA_KERNEL_NODE_PARAMS), "a kernel node");
SAME_PLACE(grid, gridDimX);
SAME_PLACE(block, blockDimX);
SAME_PLACE(shared_bytes, sharedMemBytes);
SAME_PLACE(arguments, kernelParams);
SAME_PLACE(context, ctx);
#endif
