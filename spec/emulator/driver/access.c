/* Checks a kernel's accesses. g++ inserts the calls, in the belief that a sanitizer will answer them. */
#include "spec/emulator/driver/driver.h"

#define ANSWERS(symbol) __asm__("__wrap_" symbol) __attribute__((visibility("default")))

__attribute__((noinline)) static void open_or_fault(uintptr_t address, size_t bytes, const char *verb) {
    if (!bytes || memory_open(address, bytes))
        return;
    const range shared = {launch.dynamic_shared.start, MOST_SHARED_BYTES};
    if (range_holds(shared, address, 1))
        kernel_fault(CUDA_ERROR_ILLEGAL_ADDRESS,
                     "%s %zu bytes at offset %zu of %zu bytes of dynamic shared memory", verb, bytes,
                     (size_t)(address - shared.start), launch.dynamic_shared.bytes);
    kernel_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%s %s", verb, memory_explain(address, bytes));
}

static inline void check(uintptr_t address, size_t bytes, const char *verb) {
    if (address - fiber_stacks.start < fiber_stacks.bytes)
        return;
    const allocation *a = allocation_at(address);
    if (a ? address < a->open_end && bytes <= a->open_end - address
          : range_holds(launch.arguments, address, bytes) ||
                range_holds(launch.called->home->extent, address, bytes) ||
                range_holds(launch.dynamic_shared, address, bytes))
        return;
    open_or_fault(address, bytes, verb);
}

void emulator_access(const void *address, unsigned long bytes) {
    check((uintptr_t)address, bytes, "copies or fills");
}

#define DEFINE_CHECK(name, verb, parameters, bytes) \
    void check_##name parameters ANSWERS("__asan_" #name "_noabort"); \
    void check_##name parameters { \
        check(address, bytes, verb); \
    }
#define DEFINE_CHECKS(size, parameters, bytes) \
    DEFINE_CHECK(load##size, "reads", parameters, bytes) \
    DEFINE_CHECK(store##size, "writes", parameters, bytes)

DEFINE_CHECKS(1, (uintptr_t address), 1)
DEFINE_CHECKS(2, (uintptr_t address), 2)
DEFINE_CHECKS(4, (uintptr_t address), 4)
DEFINE_CHECKS(8, (uintptr_t address), 8)
DEFINE_CHECKS(16, (uintptr_t address), 16)
DEFINE_CHECKS(N, (uintptr_t address, size_t bytes), bytes)

/* How the records that g++ makes for UndefinedBehaviorSanitizer begin. */
typedef struct {
    const char *file;
    unsigned line, column;
    const struct {
        uint16_t kind, details;
        char name[];
    } *type;
} failed_check;

void before_no_return(void) ANSWERS("__asan_handle_no_return");
void on_misalignment(const failed_check *failed, uintptr_t address)
    ANSWERS("__ubsan_handle_type_mismatch_v1_abort");
void on_bad_index(const failed_check *failed, intptr_t index) ANSWERS("__ubsan_handle_out_of_bounds_abort");

void before_no_return(void) {
}

void on_misalignment(const failed_check *failed, uintptr_t address) {
    kernel_fault(CUDA_ERROR_MISALIGNED_ADDRESS, "%s:%u: %#zx is misaligned for %s", failed->file,
                 failed->line, (size_t)address, failed->type->name);
}

void on_bad_index(const failed_check *failed, intptr_t index) {
    kernel_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%s:%u: index %d is outside %s", failed->file, failed->line,
                 (int)index, failed->type->name);
}
