/* Fibers on ucontext, with what the sanitizers must be told of each switch. */
#include "runtime/graph/fiber.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "runtime/core/heap.h"
#include "runtime/core/sanitizer.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#define start_switch __sanitizer_start_switch_fiber
#define finish_switch __sanitizer_finish_switch_fiber
#else
#define start_switch(saved, stack, size) ((void)(saved), (void)(stack), (void)(size))
#define finish_switch(saved, stack, size) ((void)(saved), (void)(stack), (void)(size))
#endif

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define race_create __tsan_create_fiber
#define race_current __tsan_get_current_fiber
#define race_destroy __tsan_destroy_fiber
#define race_switch __tsan_switch_to_fiber
#else
#define race_create(flags) nullptr
#define race_current() nullptr
#define race_destroy(own) ((void)(own))
#define race_switch(own, flags) ((void)(own))
#endif

/* As much as a thread's, since NVRTC may run on it. Only the pages that are touched take memory. */
enum { STACK_BYTES = 8 << 20, GUARD_BYTES = 64 << 10 };

struct fiber {
    ucontext_t inside, outside;
    char *stack;
    void (*body)(void *argument);
    void *argument;
    const void *outer_stack;
    size_t outer_size;
    void *race_own, *race_outer;
};

/* makecontext passes only ints. */
static thread_local fiber *starting;

static void leave(fiber *self, bool for_good) {
    void *saved = nullptr;
    start_switch(for_good ? nullptr : &saved, self->outer_stack, self->outer_size);
    race_switch(self->race_outer, 0);
    swapcontext(&self->inside, &self->outside);
    finish_switch(saved, &self->outer_stack, &self->outer_size);
}

static void enter(void) {
    fiber *self = starting;
    finish_switch(nullptr, &self->outer_stack, &self->outer_size);
    self->body(self->argument);
    leave(self, true);
}

fiber *fiber_new(void (*body)(void *argument), void *argument) {
    fiber *self = heap_alloc(1, sizeof *self);
    if (!self)
        return nullptr;
    self->stack = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (self->stack == MAP_FAILED) {
        free(self);
        neap_fail(NEAP_NO_MEMORY, "out of memory for a stack");
        return nullptr;
    }
    mprotect(self->stack, GUARD_BYTES, PROT_NONE);
    self->body = body;
    self->argument = argument;
    self->race_own = race_create(0);
    getcontext(&self->inside);
    self->inside.uc_stack = (stack_t){.ss_sp = self->stack, .ss_size = STACK_BYTES};
    makecontext(&self->inside, enter, 0);
    return self;
}

void fiber_resume(fiber *self) {
    void *saved = nullptr;
    starting = self;
    /* A switch would otherwise put back the signal mask of an earlier moment, or of another thread. */
    sigprocmask(SIG_SETMASK, nullptr, &self->inside.uc_sigmask);
    self->race_outer = race_current();
    start_switch(&saved, self->stack, STACK_BYTES);
    race_switch(self->race_own, 0);
    swapcontext(&self->outside, &self->inside);
    finish_switch(saved, nullptr, nullptr);
}

void fiber_pause(fiber *self) {
    leave(self, false);
}

void fiber_free(fiber *freed) {
    if (!freed)
        return;
    race_destroy(freed->race_own);
    permit_memory(freed->stack, STACK_BYTES);
    munmap(freed->stack, STACK_BYTES);
    free(freed);
}
