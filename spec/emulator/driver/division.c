/* x86 traps on an integer division where a GPU goes on with an unspecified quotient. In a kernel, that ends
 * the launch and not the process. */
#include "spec/emulator/driver/driver.h"

#ifdef __x86_64__

#include <signal.h>

static struct sigaction host_action;

static void end_kernel(void) {
    kernel_fault(CUDA_ERROR_LAUNCH_FAILED, "divided an integer by 0, or the least integer by -1");
}

/* It returns into end_kernel, with the stack aligned as after a call, because a sanitizer must see a handler
 * return. Outside a kernel, the division is tried again under the host's own handler. */
static void on_trap(int signal, siginfo_t *details, void *interrupted) {
    (void)details;
    greg_t *registers = ((ucontext_t *)interrupted)->uc_mcontext.gregs;
    if (range_holds(fiber_stacks, registers[REG_RSP], 1)) {
        registers[REG_RSP] = (registers[REG_RSP] & -16) - 8;
        registers[REG_RIP] = (greg_t)end_kernel;
    } else {
        sigaction(signal, &host_action, nullptr);
    }
}

void catch_bad_divisions(void) {
    sigaction(SIGFPE, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, &host_action);
}

#else

void catch_bad_divisions(void) {
}

#endif
