/* Stacks for the threads of a block, and a switch between them that makes no system call. */
#include "spec/emulator/driver/driver.h"

#include <sys/mman.h>

/* The guard is the largest page that Linux uses. */
enum { STACK_BYTES = 640 << 10, GUARD_BYTES = 64 << 10 };

/* fiber_switch pushes the registers that a call preserves, changes the stack pointer, and pops them. A new
 * fiber is a frame of FRAME_WORDS such as it pops, with the entry as the return address. */
#if defined(__x86_64__)
enum { FRAME_WORDS = 8, RETURN_WORD = 6 };
__asm__(".pushsection .text\n"
        ".globl fiber_switch; .hidden fiber_switch; .type fiber_switch, @function\n"
        "fiber_switch:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n"
        ".popsection");
#elif defined(__aarch64__)
enum { FRAME_WORDS = 20, RETURN_WORD = 11 };
__asm__(".pushsection .text\n"
        ".balign 4; .globl fiber_switch; .hidden fiber_switch; .type fiber_switch, %function\n"
        "fiber_switch:\n"
        "stp x19, x20, [sp, -160]!; stp x21, x22, [sp, 16]; stp x23, x24, [sp, 32]\n"
        "stp x25, x26, [sp, 48]; stp x27, x28, [sp, 64]; stp x29, x30, [sp, 80]\n"
        "stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]\n"
        "mov x2, sp; str x2, [x0]; mov sp, x1\n"
        "ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]\n"
        "ldp x25, x26, [sp, 48]; ldp x27, x28, [sp, 64]; ldp x29, x30, [sp, 80]\n"
        "ldp x21, x22, [sp, 16]; ldp x23, x24, [sp, 32]; ldp x19, x20, [sp], 160\n"
        "ret\n"
        ".popsection");
#else
#error "The CUDA emulator runs on x86-64 and arm64."
#endif

range fiber_stacks;

static bool is_usable[BLOCK_THREADS];

bool fiber_start(void) {
    const size_t bytes = (size_t)BLOCK_THREADS * STACK_BYTES;
    void *start = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    fiber_stacks = (range){(uintptr_t)start, bytes};
    return start != MAP_FAILED;
}

void *fiber_create(int stack, void (*entry)(void)) {
    char *bottom = (char *)as_pointer(fiber_stacks.start) + (size_t)stack * STACK_BYTES;
    if (!is_usable[stack] &&
        mprotect(bottom + GUARD_BYTES, STACK_BYTES - GUARD_BYTES, PROT_READ | PROT_WRITE))
        must(nullptr);
    is_usable[stack] = true;
    /* The tops are staggered, or they would all compete for the same lines of the cache. */
    void **frame = (void **)(bottom + STACK_BYTES - stack % 128 * 448) - FRAME_WORDS;
    frame[RETURN_WORD] = (void *)entry;
    return frame;
}
