/* The inside of the driver. One lock covers all of it, and is held while queued work runs. */
#ifndef NEAP_EMULATOR_DRIVER_H
#define NEAP_EMULATOR_DRIVER_H

#include "spec/emulator/device/abi.h"
#include "spec/emulator/driver/extension.h"
#include "spec/emulator/support.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define TRY(call) \
    do { \
        const CUresult failure = (call); \
        if (failure) \
            return failure; \
    } while (0)

enum { WARP_SIZE = 32, BLOCK_THREADS = 1024, PLAIN_SHARED_BYTES = 48 << 10, MOST_SHARED_BYTES = 227 << 10 };

typedef struct {
    uintptr_t start;
    size_t bytes;
} range;

static inline bool range_holds(range r, uintptr_t address, size_t bytes) {
    return address - r.start < r.bytes && bytes <= r.bytes - (address - r.start);
}

static inline void *as_pointer(uintptr_t address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr): CUDA's addresses are integers
}

/* device.c */
typedef enum { ORDER_MIXED, ORDER_FORWARD, ORDER_REVERSE } run_order;

typedef struct {
    bool is_initialized;
    int capability; /* 80 for sm_80 */
    int shared_bytes;
    size_t memory_bytes;
    run_order order;
} device_state;

extern device_state gpu;

int driver_version(void);
CUresult check_device(CUdevice device);
int driver_lock(void);
void driver_unlock(const int *held);

/* Opens a call: holds the lock until it returns, and refuses it before cuInit. */
#define ENTER_DRIVER() \
    __attribute__((cleanup(driver_unlock), unused)) const int held = driver_lock(); \
    TRY(gpu.is_initialized ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED)

/* The same for a call that needs a current context in good health, which it names. */
#define ENTER_CONTEXT(name) \
    ENTER_DRIVER(); \
    context *name; \
    TRY(context_current(&name))

/* context.c */
typedef struct context context;
typedef struct work work;
typedef struct capture capture;

typedef struct {
    context *owner;   /* NULL in a mere list of work, which never runs */
    capture *capture; /* that is under way on this stream, or that this is the list of */
    work *oldest, *newest;
    uint64_t queued, finished; /* counts of all the work that it was ever given */
} work_queue;

struct context {
    CUcontext handle;
    CUresult failure; /* sticky */
    work_queue default_queue;
};

CUresult context_current(context **current);

/* handles.c: a handle is a number that is never reused, so a stale or foreign one is always refused. */
typedef enum {
    CONTEXT_HANDLE,
    STREAM_HANDLE,
    EVENT_HANDLE,
    MODULE_HANDLE,
    FUNCTION_HANDLE,
    GRAPH_HANDLE,
    NODE_HANDLE,
    EXECUTABLE_HANDLE
} handle_kind;

void *handle_open(handle_kind kind, void *object, const void *owner, void (*destroy)(void *object));
/* The object, or NULL. */
void *handle_find(handle_kind kind, const void *handle);
/* Destroys the object. */
void handle_close(const void *handle);
void handle_close_owned(const void *owner);

/* stream.c */
/* While the stream is captured, it gives the list that is being made. */
CUresult queue_find(context *current, CUstream stream, work_queue **queue);
/* Returns the payload, for the caller to fill in before it unlocks. */
void *queue_add(work_queue *queue, work_function *run, size_t bytes);
/* Runs work until `count` pieces have finished, and returns the context's failure. */
CUresult queue_run(work_queue *queue, uint64_t count);
void queue_discard(work_queue *queue);
void queue_copy(work_queue *to, const work_queue *from);
/* Whether they hold the same kinds of work, in the same order. */
bool queues_are_alike(const work_queue *a, const work_queue *b);
/* The context whose work is running. */
extern context *running_context;

/* capture.c */
CUresult capture_divert(work_queue **queue);
/* For a call that cannot be captured, and for one that allocates or waits. */
CUresult capture_refuses(const work_queue *queue, const char *call);
CUresult capture_forbids(const char *call);
void capture_discard(work_queue *stream);

/* graph.c: it takes the pieces. */
CUgraph graph_of(const context *owner, work_queue pieces, bool allocates);

/* launch.c */
CUresult queue_launch(const context *current, work_queue *queue, const CUDA_KERNEL_NODE_PARAMS *asked);

/* memory.c */
typedef struct allocation {
    range bytes;
    uintptr_t open_end; /* the end while the bytes are accessible, and otherwise 0 */
    const context *owner;
    bool is_pinned, is_fresh;
    struct allocation *next_open, *next, **link;
} allocation;

enum { PAGE_SHIFT = 12 };

/* All device and pinned memory lies in one range of addresses, with a table of what each 4 KB belongs to. */
extern range arena;
extern allocation **arena_pages;

static inline allocation *allocation_at(uintptr_t address) {
    return address - arena.start < arena.bytes ? arena_pages[(address - arena.start) >> PAGE_SHIFT] : nullptr;
}

bool memory_start(void);
/* NaN in every floating type, and a large number in every integer type. */
void fill_with_garbage(void *start, size_t bytes);
bool memory_is_on_device(const context *current, uintptr_t address, size_t bytes);
/* Makes bytes accessible to the running work until memory_close, if it may use them. */
bool memory_open(uintptr_t address, size_t bytes);
void memory_close(void);
/* Says where bytes that memory_open refused lie. The text lasts until the next call. */
const char *memory_explain(uintptr_t address, size_t bytes);
void memory_release_owned(const context *owner);

/* module.c */
typedef struct {
    const char *name;
    range bytes;
    bool is_shared;
} module_symbol;

typedef struct function function;

typedef struct module {
    const context *owner;
    void *library;
    unsigned char *object; /* holds the symbols' names */
    range extent;
    module_symbol *symbols;
    int symbol_count;
    function *functions;
    struct module *next;
} module;

struct function {
    CUfunction handle;
    char *name;
    const module *home;
    const emulator_kernel *kernel;
    unsigned static_shared_bytes, dynamic_shared_limit;
    unsigned launches;
    function *next;
};

bool module_variable_holds(const context *owner, uintptr_t address, size_t bytes);

/* block.c */
typedef struct {
    const function *called;
    void *const *parameters;
    range dynamic_shared;
    range arguments; /* the parameters and the table of them */
} launch_state;

extern launch_state launch;

/* Takes a launch's blockDim. */
void block_shape(uint3 shape);
/* Runs the block at blockIdx. */
CUresult block_run(bool reversed);
/* Reports a fault of the running thread, and ends the kernel. */
[[noreturn]] PRINTS(2) void kernel_fault(CUresult error, const char *format, ...);

/* division.c */
void catch_bad_divisions(void);

/* fiber.c: a suspended fiber is its stack pointer. */
extern range fiber_stacks;

bool fiber_start(void);
/* A fiber that will call `entry`, which must not return, on one of BLOCK_THREADS stacks. */
void *fiber_create(int stack, void (*entry)(void));
void fiber_switch(void **suspended, void *resumed);

#endif
