/* Checks a launch and queues it, and later runs its grid one block at a time. */
#include "spec/emulator/driver/driver.h"

enum { PARAMETER_ALIGNMENT = 64 };

typedef struct {
    CUfunction handle;
    uint3 grid, block;
    unsigned shared_bytes;
    char parameters[]; /* end to end */
} queued_launch;

/* The launch that is running has its parameters here, each aligned for any type. */
static struct {
    void *table[EMULATOR_PARAMETER_COUNT];
    alignas(PARAMETER_ALIGNMENT) char values[EMULATOR_PARAMETER_BYTES +
                                             EMULATOR_PARAMETER_COUNT * PARAMETER_ALIGNMENT];
} arguments;

alignas(1024) char emulator_dynamic_shared[MOST_SHARED_BYTES];
uint3 blockIdx, gridDim;
launch_state launch;

static void unpack_parameters(const emulator_kernel *kernel, const char *packed) {
    char *value = arguments.values;
    for (unsigned i = 0; i < kernel->parameter_count; i++) {
        const unsigned bytes = kernel->parameter_bytes[i];
        arguments.table[i] = memcpy(value, packed, bytes);
        packed += bytes;
        value += (bytes + PARAMETER_ALIGNMENT - 1) & -PARAMETER_ALIGNMENT;
    }
}

static void spoil_shared_memory(const module *m) {
    fill_with_garbage(emulator_dynamic_shared, launch.dynamic_shared.bytes);
    for (const module_symbol *s = m->symbols; s < m->symbols + m->symbol_count; s++)
        if (s->is_shared)
            fill_with_garbage(as_pointer(s->bytes.start), s->bytes.bytes);
}

/* In mixed order a kernel's first launch is reversed, which is the order that its author least expects.
 * Blocks then change direction with each launch, and threads with each launch and each block. */
static bool is_reversed(uint64_t turn) {
    return gpu.order == ORDER_MIXED ? turn % 2 == 0 : gpu.order == ORDER_REVERSE;
}

static CUresult run_launch(void *payload) {
    const queued_launch *queued = payload;
    function *f = handle_find(FUNCTION_HANDLE, queued->handle);
    if (!f) {
        report("a queued launch uses a module that was unloaded");
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    unpack_parameters(f->kernel, queued->parameters);
    launch = (launch_state){.called = f,
                            .parameters = arguments.table,
                            .dynamic_shared = {(uintptr_t)emulator_dynamic_shared, queued->shared_bytes},
                            .arguments = {(uintptr_t)&arguments, sizeof arguments}};
    gridDim = queued->grid;
    block_shape(queued->block);
    const uint64_t turn = f->launches++, count = (uint64_t)gridDim.x * gridDim.y * gridDim.z;
    for (uint64_t i = 0; i < count; i++) {
        const uint64_t block = is_reversed(turn) ? count - 1 - i : i, row = block / gridDim.x;
        blockIdx = (uint3){block % gridDim.x, row % gridDim.y, row / gridDim.y};
        spoil_shared_memory(f->home);
        TRY(block_run(is_reversed(turn + block)));
    }
    return CUDA_SUCCESS;
}

static CUresult find_function(const context *current, CUfunction handle, function **found) {
    *found = handle_find(FUNCTION_HANDLE, handle);
    return *found && (*found)->home->owner == current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuFuncSetAttribute(CUfunction handle, int attribute, int value) {
    ENTER_CONTEXT(current);
    function *f;
    TRY(find_function(current, handle, &f));
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0 ||
        value > gpu.shared_bytes - (int)f->static_shared_bytes)
        return CUDA_ERROR_INVALID_VALUE;
    f->dynamic_shared_limit = value;
    return CUDA_SUCCESS;
}

static bool fits(uint3 shape, uint3 most) {
    return shape.x && shape.y && shape.z && shape.x <= most.x && shape.y <= most.y && shape.z <= most.z;
}

/* The offset takes each parameter to be aligned as its size allows, up to a pointer's alignment. */
CUresult cuFuncGetParamInfo(CUfunction handle, size_t index, size_t *offset, size_t *bytes) {
    ENTER_CONTEXT(current);
    function *f;
    TRY(find_function(current, handle, &f));
    if (!offset || index >= f->kernel->parameter_count)
        return CUDA_ERROR_INVALID_VALUE;
    const unsigned short *sizes = f->kernel->parameter_bytes;
    for (size_t i = 0, end = 0; i <= index; end = *offset + sizes[i++]) {
        const size_t alignment = (size_t)1 << __builtin_ctzl(sizes[i] | sizeof(void *));
        *offset = (end + alignment - 1) & -alignment;
    }
    if (bytes)
        *bytes = sizes[index];
    return CUDA_SUCCESS;
}

CUresult queue_launch(const context *current, work_queue *queue, const CUDA_KERNEL_NODE_PARAMS *asked) {
    if (!asked)
        return CUDA_ERROR_INVALID_VALUE;
    function *f;
    TRY(find_function(current, asked->func, &f));
    void **parameters = asked->kernelParams;
    if (asked->extra)
        return parameters ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NOT_SUPPORTED;
    const emulator_kernel *kernel = f->kernel;
    const uint3 grid = {asked->gridDimX, asked->gridDimY, asked->gridDimZ},
                block = {asked->blockDimX, asked->blockDimY, asked->blockDimZ};
    const unsigned threads = block.x * block.y * block.z, shared_bytes = asked->sharedMemBytes;
    if (!fits(grid, (uint3){INT32_MAX, 65535, 65535}) || !fits(block, (uint3){1024, 1024, 64}) ||
        threads > BLOCK_THREADS || threads > kernel->launch_bound || shared_bytes > f->dynamic_shared_limit)
        return CUDA_ERROR_INVALID_VALUE;
    const unsigned count = kernel->parameter_count;
    size_t bytes = 0;
    for (unsigned i = 0; i < count; i++) {
        if (!parameters || !parameters[i])
            return CUDA_ERROR_INVALID_VALUE;
        bytes += kernel->parameter_bytes[i];
    }
    queued_launch *queued = queue_add(queue, run_launch, sizeof *queued + bytes);
    *queued = (queued_launch){asked->func, grid, block, shared_bytes};
    char *packed = queued->parameters;
    for (unsigned i = 0; i < count; i++)
        packed = mempcpy(packed, parameters[i], kernel->parameter_bytes[i]);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
    ENTER_CONTEXT(current);
    work_queue *queue;
    TRY(queue_find(current, stream, &queue));
    const CUDA_KERNEL_NODE_PARAMS asked = {handle,  grid_x,  grid_y,       grid_z,     block_x,
                                           block_y, block_z, shared_bytes, parameters, .extra = extra};
    return queue_launch(current, queue, &asked);
}
