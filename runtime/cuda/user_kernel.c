/* A user's own CUDA C. Its module also describes its parameters, so arguments are checked and converted, not
 * trusted. */
#include <stdio.h>

#include "kernels/nvrtc/signature.h"
#include "runtime/autograd/tape.h"
#include "runtime/core/heap.h"
#include "runtime/cuda/compile.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/transfer.h"
#include "runtime/graph/recorder.h"

#define SIGNATURE_NAME "neap_kernel_signature"
#define WRAPPED_SOURCE \
    "#include \"kernels/nvrtc/signature.cuh\"\n#line 1 \"%s\"\n%s\n\n#line 1 \"the name given\"\n" \
    "extern \"C\" { __device__ neap_signature " SIGNATURE_NAME \
    " = neap_signatures::of<decltype(%s)>::value; }\n"

enum { LONGEST_NAME = 200, LONGEST_SOURCE = 16 << 20 };

// NOLINTNEXTLINE(readability-redundant-casting): GCC warns of comparing two enums
static_assert((int)NEAP_MAX_KERNEL_ARGUMENTS == (int)NEAP_SIGNATURE_LENGTH, "one limit");

struct neap_cuda_kernel {
    driver_module module; /* NULL until the first launch */
    driver_function function;
    int64_t shared_limit; /* as last set. The driver's own depends on the kernel's static shared memory */
    neap_signature signature;
    char name[LONGEST_NAME + 1], source[];
};

/* The name goes into the source, so it must be nothing but a name. */
static neap_status check_texts(const char *source, const char *name) {
    const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    if (length == 0 || length > LONGEST_NAME || name[length] || (name[0] >= '0' && name[0] <= '9'))
        return invalid("the name '%.60s' is not a C identifier of up to %d characters", name, LONGEST_NAME);
    if (strlen(source) > LONGEST_SOURCE)
        return invalid("the source has %zu bytes, but the limit is %d", strlen(source), LONGEST_SOURCE);
    return NEAP_OK;
}

neap_status neap_cuda_kernel_new(neap_context *context, const char *source, const char *name,
                                 neap_cuda_kernel **out) {
    TRY(error_in("kernel", check_texts(source, name)));
    /* Editors on Windows put a byte-order mark first, which would now be in the middle. */
    source += strncmp(source, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    const size_t size = sizeof WRAPPED_SOURCE + strlen(source) + 2 * strlen(name);
    neap_cuda_kernel *made = memory_new(context->accounts[NEAP_CPU], sizeof *made + size);
    if (!made)
        return error_in("kernel", NEAP_NO_MEMORY);
    memcpy(made->name, name, strlen(name) + 1);
    (void)snprintf(made->source, size, WRAPPED_SOURCE, name, source, name);
    *out = made;
    return NEAP_OK;
}

void neap_cuda_kernel_release(neap_cuda_kernel *kernel) {
    if (!kernel)
        return;
    if (kernel->module && gpu_is_open() && driver.push_context(gpu.context) == 0) {
        driver.wait_for_stream(gpu.stream);
        driver.unload_module(kernel->module);
        gpu_leave(NEAP_OK);
    }
    memory_free(kernel);
}

static neap_status inspect(neap_cuda_kernel *kernel, driver_module module) {
    const unsigned result = driver.find_function(&kernel->function, module, kernel->name);
    if (result == OUR_CUDA_ERROR_NOT_FOUND)
        return invalid("'%s' must be declared extern \"C\" __global__", kernel->name);
    TRY(gpu_check(result, "loading a kernel"));
    device_address address;
    size_t size;
    TRY(gpu_check(driver.find_global(&address, &size, module, SIGNATURE_NAME), "loading a kernel"));
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const neap_layout bytes = {.data = (void *)(uintptr_t)address, .dtype = NEAP_UINT8, .contiguous = true};
    return cuda_download(nullptr, &bytes, 0, sizeof kernel->signature, &kernel->signature);
}

static neap_status load(neap_cuda_kernel *kernel) {
    driver_module module;
    TRY(module_from_source(kernel->source, kernel->name, false, &module));
    const neap_status status = inspect(kernel, module);
    if (status)
        driver.unload_module(module);
    else
        kernel->module = module;
    return status;
}

static short_text type_text(const neap_signature_entry *type) {
    static const char *const kinds[] = {"", "bool", "int", "uint", "float"};
    short_text out;
    (void)snprintf(out.text, sizeof out.text, type->kind == NEAP_SIGNATURE_BOOL ? "%s" : "%s%d",
                   kinds[type->kind], 8 * type->size);
    return out;
}

/* The halves have no type without a toolkit's header, so their bits may be taken as 16-bit integers. */
static neap_status bind_pointer(const neap_context *context, const neap_signature_entry *type, neap_value arg,
                                uint64_t *out) {
    if (arg.kind != NEAP_TENSOR || !arg.as.tensor)
        return invalid("is a pointer, and needs a tensor, got %s", value_text(arg).text);
    const neap_layout *layout = &arg.as.tensor->layout;
    const bool agrees =
        type->size == dtype_size(layout->dtype) &&
        (type->size == 2 || dtype_is_float(layout->dtype) == (type->kind == NEAP_SIGNATURE_FLOAT)) &&
        (type->is_const || (layout->dtype == NEAP_BOOL) == (type->kind == NEAP_SIGNATURE_BOOL));
    if (layout->device != NEAP_CUDA)
        return invalid("needs a tensor on cuda, got one on %s", neap_device_name(layout->device));
    if (type->kind != NEAP_SIGNATURE_OTHER && !agrees)
        return invalid("points to %s, but the tensor is %s", type_text(type).text,
                       neap_dtype_name(layout->dtype));
    if (!layout->contiguous)
        return invalid("needs a contiguous tensor, got a strided view of shape %s", shape_text(layout).text);
    if (tape_tracks(context, arg.as.tensor))
        return invalid("is being differentiated, and a kernel has no gradient (call it from a custom_op)");
    if (arg.as.tensor->storage->state != STORAGE_READY)
        return settle_for_reading(arg.as.tensor);
    *out = layout->numel > 0 ? address_of(layout->data) : 0;
    return *out % type->alignment
               ? invalid("must be aligned to %d bytes, and this view is not (clone it)", type->alignment)
               : NEAP_OK;
}

static neap_status bind_number(const neap_signature_entry *type, neap_value arg, uint64_t *out) {
    if (type->kind == NEAP_SIGNATURE_OTHER)
        return invalid("has a type that cannot be passed: only numbers and pointers can");
    if (!value_is_number(arg))
        return invalid("is a %s, got %s", type_text(type).text, value_text(arg).text);
    if (type->kind == NEAP_SIGNATURE_FLOAT || type->kind == NEAP_SIGNATURE_BOOL) {
        element_write(out, type->size == 8 ? NEAP_FLOAT64 : type->size == 4 ? NEAP_FLOAT32 : NEAP_BOOL, arg);
        return NEAP_OK;
    }
    const bool is_signed = type->kind == NEAP_SIGNATURE_SIGNED;
    const __int128 end = (__int128)1 << (8 * type->size - is_signed);
    if (!number_is_int64(arg) || number_as_integer(arg) >= end ||
        number_as_integer(arg) < (is_signed ? -end : 0))
        return invalid("is a %s, which cannot hold %s", type_text(type).text, value_text(arg).text);
    *out = number_as_integer(arg); /* little-endian, as every CUDA host is */
    return NEAP_OK;
}

static neap_status check_shape(const neap_cuda_launch *shape) {
    const int64_t *grid = shape->grid, *block = shape->block;
    for (int d = 0; d < 3; d++) {
        if (grid[d] < 0 || grid[d] > (d == 0 ? INT32_MAX : 65535))
            return invalid("the grid %s is outside 0..{2147483647, 65535, 65535}", sizes_text(grid, 3).text);
        if (block[d] < 1 || block[d] > (d == 2 ? 64 : 1024) ||
            (d == 2 && block[0] * block[1] * block[2] > 1024))
            return invalid("the block %s must have 1 to 1024 threads, and at most 64 along z",
                           sizes_text(block, 3).text);
    }
    return shape->shared < 0 || shape->shared > INT32_MAX
               ? invalid("%" PRId64 " bytes of shared memory are outside 0..%d", shape->shared, INT32_MAX)
               : NEAP_OK;
}

static neap_status allow_shared(neap_cuda_kernel *kernel, int64_t bytes) {
    if (bytes <= kernel->shared_limit)
        return NEAP_OK;
    const unsigned result = driver.set_attribute(
        kernel->function, OUR_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)bytes);
    if (result == OUR_CUDA_ERROR_INVALID_VALUE)
        return invalid("this GPU cannot give a block %" PRId64 " bytes of shared memory", bytes);
    TRY(gpu_check(result, "launching a kernel"));
    kernel->shared_limit = bytes;
    return NEAP_OK;
}

static neap_status launch(const neap_context *context, neap_cuda_kernel *kernel,
                          const neap_cuda_launch *shape, const neap_value *args, int count) {
    if (!kernel->module)
        TRY(load(kernel));
    const neap_signature_entry *types = kernel->signature.parameters;
    if (count != kernel->signature.count)
        return invalid("'%s' takes %d arguments, got %d", kernel->name, kernel->signature.count, count);
    uint64_t values[NEAP_SIGNATURE_LENGTH];
    void *pointers[NEAP_SIGNATURE_LENGTH];
    for (int i = 0; i < count; i++) {
        pointers[i] = &values[i];
        if (types[i].is_pointer ? bind_pointer(context, &types[i], args[i], &values[i])
                                : bind_number(&types[i], args[i], &values[i]))
            return invalid("argument %d of '%s' %s", i + 1, kernel->name, neap_last_error_detail());
    }
    const int64_t *grid = shape->grid, *block = shape->block;
    if (grid[0] == 0 || grid[1] == 0 || grid[2] == 0)
        return NEAP_OK;
    TRY(allow_shared(kernel, shape->shared));
    TRY(gpu_check(driver.launch(kernel->function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                shape->shared, gpu.stream, pointers, nullptr),
                  "launching a kernel"));
    gpu.launches++;
    for (int i = 0; i < count; i++)
        if (types[i].is_pointer && !types[i].is_const)
            tensor_mark_written(args[i].as.tensor);
    return NEAP_OK;
}

neap_status neap_cuda_kernel_launch(neap_context *context, neap_cuda_kernel *kernel,
                                    const neap_cuda_launch *shape, const neap_value *args, int count) {
    TRY(error_in("launch", check_shape(shape)));
    TRY(error_in("launch", settle_all(context)));
    TRY(error_in("launch", gpu_enter()));
    return error_in("launch", gpu_leave(launch(context, kernel, shape, args, count)));
}
