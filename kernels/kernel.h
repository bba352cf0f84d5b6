/* The contract between the runtime and a device's kernels.
 *
 * The runtime has checked shapes and dtypes and allocated contiguous outputs, which are not empty unless
 * the op is one that checks an index. Inputs have any strides. A kernel checks only what is in the data, and
 * gets threads and working memory from the services that it is handed. A kernel that writes in place must not
 * fail once it has begun to write. */
#ifndef NEAP_KERNELS_KERNEL_H
#define NEAP_KERNELS_KERNEL_H

#include "kernels/attrs.h"
#include "kernels/element.h"
#include "kernels/formulas.h"
#include "kernels/layout.h"

#define KERNEL_ID(ID, name, arity) KERNEL_##ID,
typedef enum kernel_id {
    KERNEL_NONE,
    ALL_FORMULAS(KERNEL_ID) /* elementwise */
    KERNEL_FORMULA_END,
    KERNEL_COPY = KERNEL_FORMULA_END,
    KERNEL_TRANSFER, /* between devices. Only a GPU has it */
    KERNEL_FUSED,
    KERNEL_CAT,
    KERNEL_STACK,
    KERNEL_FLIP,
    KERNEL_ROLL,
    KERNEL_TRIL,
    KERNEL_TRIU,
    KERNEL_UNSLICE,
    KERNEL_FULL,
    KERNEL_RANGE,
    KERNEL_LINSPACE,
    KERNEL_RAND,
    KERNEL_RANDN,
    KERNEL_RANDINT,
    KERNEL_MULTINOMIAL,
    KERNEL_SUM,
    KERNEL_MEAN,
    KERNEL_PROD,
    KERNEL_MIN,
    KERNEL_MAX,
    KERNEL_ARGMIN,
    KERNEL_ARGMAX,
    KERNEL_CUMSUM,
    KERNEL_SOFTMAX,
    KERNEL_LOG_SOFTMAX,
    KERNEL_LAYER_NORM,
    KERNEL_LAYER_NORM_GRAD,
    KERNEL_RMS_NORM,
    KERNEL_RMS_NORM_GRAD,
    KERNEL_BATCH_NORM,
    KERNEL_BATCH_NORM_GRAD,
    KERNEL_ROW_CROSS_ENTROPY,
    KERNEL_ROW_CROSS_ENTROPY_GRAD,
    KERNEL_MATMUL,
    KERNEL_LINEAR,
    KERNEL_CONV,
    KERNEL_CONV_INPUT_GRAD,
    KERNEL_CONV_WEIGHT_GRAD,
    KERNEL_MAX_POOL,
    KERNEL_MAX_POOL_GRAD,
    KERNEL_ATTENTION,
    KERNEL_ATTENTION_GRAD,
    KERNEL_INDEX_SELECT,
    KERNEL_GATHER,
    KERNEL_SCATTER_ADD,
    KERNEL_SEGMENT_SUM, /* a third input, if there is one, says which row of the values each id takes */
    KERNEL_BAGS,
    KERNEL_SPARSE_POSITIONS,
    KERNEL_SPARSE_SURVEY,
    KERNEL_SPARSE_FILL,
    KERNEL_SPARSE_FILL_GRAD,
    KERNEL_FIRST_ROWS, /* only a GPU has it */
    KERNEL_BIN,
    KERNEL_BUNDLE,
    KERNEL_TERMS,
    KERNEL_HISTOGRAM,
    KERNEL_ROUTE,
    KERNEL_FIND_NONZERO,
    KERNEL_SORT,
    KERNEL_FOREST,
    KERNEL_SGD_STEP,
    KERNEL_ADAM_STEP,
    KERNEL_RMSPROP_STEP,
    KERNEL_COUNT
} kernel_id;
#undef KERNEL_ID

/* For a function that is fast only where its caller's constants are known. */
#define INLINE static inline __attribute__((always_inline, unused))

/* Bad data. The runtime words the message, so that it reads the same from every device. */
typedef struct kernel_fault {
    enum {
        FAULT_INDEX,
        FAULT_LABEL,
        FAULT_COORDINATE,
        FAULT_OFFSET,
        FAULT_ZERO_DIVISOR,
        FAULT_WEIGHT,
        FAULT_FEW_WEIGHTS
    } kind;
    int dim;          /* of a coordinate */
    int64_t position; /* from 0, in row-major order; for a coordinate, of its entry */
    int64_t value, limit;
    double weight;
} kernel_fault;

/* Work is counted in the time that adding two cached floats takes, about 0.1 ns. A thread takes this much at
 * a time. */
enum { TASK_WORK = 1 << 15 };

/* Does items first..end-1. `worker` is below the thread count, and no two running tasks share one. */
typedef void (*kernel_task)(void *job, int64_t first, int64_t end, int worker);

typedef struct kernel_call kernel_call;

typedef struct kernel_services {
    /* Memory aligned for any vector, which lasts until the kernel returns. NULL if there is none. */
    void *(*scratch)(kernel_call *call, int64_t bytes);
    /* Runs items 0..count-1, each `item_work` long, on at most `threads` threads. */
    void (*parallel)(int threads, int64_t count, int64_t item_work, kernel_task task, void *job);
} kernel_services;

/* Takes the place of `parallel` in a job, which may pause between slices of a loop. */
typedef struct kernel_pacer {
    void (*run)(struct kernel_pacer *pacer, int threads, int64_t count, int64_t item_work, kernel_task task,
                void *job);
} kernel_pacer;

struct kernel_call {
    kernel_id id;
    const neap_layout *const *inputs; /* an optional one that was left out is NULL */
    int input_count, output_count;
    const neap_layout *const *outputs;
    const op_attrs *attrs;
    neap_dtype operand_dtype; /* what the operands of an elementwise op promote to */
    neap_random_state random; /* this call's own stream */
    int threads;
    const kernel_services *services;
    void *launch; /* the services' own */
    kernel_pacer *pacer;
    /* A fused call whose operands are matrices or scalars. It makes a reduction's input, which has no memory,
     * or follows a product, a convolution or the gradient of a pool. */
    const kernel_call *attached;
    kernel_fault fault; /* set with NEAP_INVALID */
};

typedef neap_status (*kernel_fn)(kernel_call *call);

#endif
