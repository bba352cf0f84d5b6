/* Runs the threads of one block, and their barriers and warp functions.
 *
 * The first thread in the block's order that can run does, until it waits or ends. So one warp gets as far
 * ahead of the others as CUDA allows, and so does one lane. A thread that ends hands its stack to the next,
 * so a kernel that never waits runs as a plain loop. */
#include "spec/emulator/driver/driver.h"

#include <stdarg.h>
#include <stdio.h>

typedef struct {
    void *fiber; /* NULL unless it is suspended */
    uint3 index;
    /* The warp function that it waits in. */
    emulator_warp_op op;
    unsigned mask, source_lane;
    uint64_t value, result;
} thread;

/* Each is a set of lanes. */
typedef struct {
    unsigned alive, runnable, waiting;
} warp;

uint3 threadIdx, blockDim;

static thread threads[BLOCK_THREADS];
static warp warps[BLOCK_THREADS / WARP_SIZE];
static int thread_count;

static struct {
    bool is_reversed;
    unsigned runnable_warps;
    int running, ended;
    int stack, stacks_made, idle_stack_count;
    CUresult result;
    void *host;
} block;
static int idle_stacks[BLOCK_THREADS];

static struct {
    int arrived, votes, result;
    const char *file;
    int line;
} barrier;

[[noreturn]] static void switch_for_good(void *fiber) {
    void *abandoned;
    fiber_switch(&abandoned, fiber);
    abort();
}

void kernel_fault(CUresult error, const char *format, ...) {
    char what[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    report("%s, block (%u, %u, %u), thread (%u, %u, %u): %s", launch.called->name, blockIdx.x, blockIdx.y,
           blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z, what);
    for (int i = 0; i < thread_count; i++)
        threads[i].fiber = nullptr;
    block.result = error;
    switch_for_good(block.host);
}

void emulator_trap(void) {
    kernel_fault(CUDA_ERROR_LAUNCH_FAILED, "called __trap");
}

void block_shape(uint3 shape) {
    if (memcmp(&shape, &blockDim, sizeof shape) == 0)
        return;
    blockDim = shape;
    thread_count = 0;
    for (unsigned z = 0; z < shape.z; z++)
        for (unsigned y = 0; y < shape.y; y++)
            for (unsigned x = 0; x < shape.x; x++)
                threads[thread_count++].index = (uint3){x, y, z};
}

static int lowest(unsigned set) {
    return __builtin_ctz(set);
}

static int first_in_order(unsigned set) {
    return block.is_reversed ? 31 - __builtin_clz(set) : lowest(set);
}

static void wake(int warp_index, unsigned lanes) {
    warps[warp_index].runnable |= lanes;
    block.runnable_warps |= 1u << warp_index;
}

static inline thread *choose_thread(void) {
    if (!block.runnable_warps)
        kernel_fault(CUDA_ERROR_LAUNCH_FAILED,
                     "deadlock: a warp function waits for lanes that wait elsewhere, or with another mask");
    const int warp_index = first_in_order(block.runnable_warps);
    warp *w = &warps[warp_index];
    const int lane = first_in_order(w->runnable);
    w->runnable &= ~(1u << lane);
    if (!w->runnable)
        block.runnable_warps &= ~(1u << warp_index);
    block.running = warp_index * WARP_SIZE + lane;
    threadIdx = threads[block.running].index;
    return &threads[block.running];
}

/* Ends the warp function that `lane` waits in, if every living lane of its mask has joined it. A lane that
 * has ended, or is outside the mask, has no value to give. */
static void try_to_complete(int warp_index, int lane) {
    warp *w = &warps[warp_index];
    thread *lanes = &threads[warp_index * WARP_SIZE];
    const unsigned mask = lanes[lane].mask, members = mask & w->alive;
    const emulator_warp_op op = lanes[lane].op;
    if (members & ~w->waiting)
        return;
    unsigned ballot = 0;
    for (unsigned rest = members; rest; rest &= rest - 1) {
        const thread *member = &lanes[lowest(rest)];
        if (member->mask != mask || member->op != op)
            return;
        ballot |= member->value ? rest & -rest : 0;
    }
    uint64_t garbage;
    fill_with_garbage(&garbage, sizeof garbage);
    for (unsigned rest = members; rest; rest &= rest - 1) {
        thread *member = &lanes[lowest(rest)];
        if (op == EMULATOR_BALLOT)
            member->result = ballot;
        else
            member->result = members >> member->source_lane & 1 ? lanes[member->source_lane].value : garbage;
    }
    w->waiting &= ~members;
    wake(warp_index, members);
}

[[noreturn]] static void barrier_is_divergent(void) {
    kernel_fault(CUDA_ERROR_LAUNCH_FAILED, "divergent barrier: some threads end without reaching %s:%d",
                 barrier.file, barrier.line);
}

static void end_thread(void) {
    const unsigned position = block.running, warp_index = position / WARP_SIZE;
    warp *w = &warps[warp_index];
    if (barrier.arrived)
        barrier_is_divergent();
    w->alive &= ~(1u << position % WARP_SIZE);
    for (unsigned rest = w->waiting; rest; rest &= (rest - 1) & w->waiting)
        try_to_complete((int)warp_index, lowest(rest));
    if (++block.ended == thread_count)
        switch_for_good(block.host);
}

static void *take_fiber(thread *suspended) {
    void *fiber = suspended->fiber;
    suspended->fiber = nullptr;
    return fiber;
}

[[noreturn]] static void run_threads(void) {
    void (*const run)(void *const *) = launch.called->kernel->run;
    const int stack = block.stack;
    for (;;) {
        run(launch.parameters);
        end_thread();
        thread *next = choose_thread();
        if (next->fiber) {
            idle_stacks[block.idle_stack_count++] = stack;
            switch_for_good(take_fiber(next));
        }
    }
}

static void *new_fiber(void) {
    block.stack = block.idle_stack_count ? idle_stacks[--block.idle_stack_count] : block.stacks_made++;
    return fiber_create(block.stack, run_threads);
}

/* Returns when the running thread has been woken and its turn has come. */
static inline void suspend(void) {
    thread *self = &threads[block.running], *next = choose_thread();
    if (next != self)
        fiber_switch(&self->fiber, next->fiber ? take_fiber(next) : new_fiber());
}

static void wake_all(void) {
    for (int i = 0; i * WARP_SIZE < thread_count; i++)
        wake(i, warps[i].alive);
}

CUresult block_run(bool reversed) {
    block = (typeof(block)){.is_reversed = reversed};
    barrier.arrived = barrier.votes = 0;
    for (int i = 0, left = thread_count; left > 0; i++, left -= WARP_SIZE)
        warps[i] = (warp){.alive = left >= WARP_SIZE ? ~0u : (1u << left) - 1};
    wake_all();
    choose_thread();
    fiber_switch(&block.host, new_fiber());
    return block.result;
}

int emulator_barrier(int vote, const char *file, int line) {
    if (barrier.arrived &&
        (line != barrier.line || (file != barrier.file && strcmp(file, barrier.file) != 0)))
        kernel_fault(CUDA_ERROR_LAUNCH_FAILED, "divergent barrier: threads wait at both %s:%d and %s:%d",
                     barrier.file, barrier.line, file, line);
    barrier.file = file;
    barrier.line = line;
    if (block.ended)
        barrier_is_divergent();
    barrier.votes += vote != 0;
    if (++barrier.arrived == thread_count) {
        barrier.result = barrier.votes;
        barrier.arrived = barrier.votes = 0;
        wake_all();
    }
    suspend();
    return barrier.result;
}

/* As PTX defines shfl.sync: a lane whose source is out of range keeps its own value. */
static unsigned source_lane(emulator_warp_op op, unsigned lane, unsigned operand, unsigned width) {
    const unsigned first = lane & -width, last = first + width - 1;
    operand %= WARP_SIZE;
    switch (op) {
    case EMULATOR_SHUFFLE_INDEX: return first + (operand & (width - 1));
    case EMULATOR_SHUFFLE_UP: return lane >= first + operand ? lane - operand : lane;
    case EMULATOR_SHUFFLE_DOWN: return lane + operand <= last ? lane + operand : lane;
    case EMULATOR_SHUFFLE_XOR: return (lane ^ operand) <= last ? lane ^ operand : lane;
    default: return lane;
    }
}

unsigned long long emulator_warp(emulator_warp_op op, unsigned mask, unsigned long long value,
                                 unsigned operand, int width) {
    const unsigned position = block.running, warp_index = position / WARP_SIZE, lane = position % WARP_SIZE;
    if (!(mask >> lane & 1))
        kernel_fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the mask %#x leaves out the calling lane", mask);
    if (width < 1 || width > WARP_SIZE || (width & (width - 1)))
        kernel_fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a shuffle cannot have a width of %d", width);
    thread *self = &threads[position];
    self->op = op;
    self->mask = mask;
    self->value = value;
    self->source_lane = source_lane(op, lane, operand, width);
    warp *w = &warps[warp_index];
    w->waiting |= 1u << lane;
    if (!(mask & w->alive & ~w->waiting))
        try_to_complete((int)warp_index, (int)lane);
    suspend();
    return self->result;
}
