/* neap: a tensor runtime. This is the whole C interface; docs/c-api.md walks through it.
 *
 * A call that can fail returns a status, changes nothing when it fails, and leaves its message in
 * neap_last_error(). A tensor returned through an `out` pointer is a reference that the caller releases;
 * arguments are only borrowed. Positions (dimensions, indices, labels) start at 1, as they do in Lua. */
#ifndef NEAP_H
#define NEAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NEAP_API __attribute__((visibility("default")))
#define NEAP_VERSION "0.1.0"

enum { NEAP_MAX_RANK = 8, NEAP_MAX_PARAMS = 12, NEAP_MAX_RESULTS = 4, NEAP_MAX_THREADS = 256 };

/* Errors */

typedef enum neap_status {
    NEAP_OK,
    NEAP_INVALID,   /* a wrong shape, dtype, index or value */
    NEAP_NO_MEMORY, /* the same call may succeed once tensors have been released */
    NEAP_IO,
    NEAP_CALLBACK, /* a function of the host's failed */
    NEAP_DEVICE,   /* there is no GPU, or CUDA failed */
    NEAP_INTERRUPTED
} neap_status;

/* The calling thread's last failure, as "op: what was wrong". Valid until its next failure. */
NEAP_API const char *neap_last_error(void);
/* The same without the op's name, for a host that reports it under a name of its own. */
NEAP_API const char *neap_last_error_detail(void);
/* Sets the message and returns `status`: how a callback reports a failure. */
NEAP_API neap_status neap_fail(neap_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Element types and devices */

typedef enum neap_dtype {
    NEAP_BOOL,
    NEAP_UINT8,
    NEAP_INT8,
    NEAP_INT16,
    NEAP_INT32,
    NEAP_INT64,
    NEAP_FLOAT16,
    NEAP_BFLOAT16,
    NEAP_FLOAT32,
    NEAP_FLOAT64,
    NEAP_DTYPE_COUNT
} neap_dtype;

typedef enum neap_device { NEAP_CPU, NEAP_CUDA, NEAP_DEVICE_COUNT } neap_device;

/* These three return NULL or 0 for a value outside the enum. */
NEAP_API const char *neap_dtype_name(neap_dtype dtype);
NEAP_API size_t neap_dtype_size(neap_dtype dtype);
NEAP_API const char *neap_device_name(neap_device device);
NEAP_API neap_status neap_dtype_parse(const char *name, neap_dtype *out);
NEAP_API neap_status neap_device_parse(const char *name, neap_device *out);

/* Contexts: random state, thread count, memory account and gradient tapes. One thread at a time may use a
 * context. Tensors may outlive it, and may pass between contexts and threads. */

typedef struct neap_context neap_context;

NEAP_API neap_status neap_context_new(neap_context **out);
NEAP_API void neap_context_free(neap_context *context);

NEAP_API int neap_threads(const neap_context *context);
NEAP_API neap_status neap_set_threads(neap_context *context, int64_t threads);

/* The instruction set in use: "avx512", "avx2" or "baseline". */
NEAP_API const char *neap_cpu_isa(void);
/* The `index`th instruction set (from 0, best first) that this machine can run, or NULL after the last. */
NEAP_API const char *neap_cpu_isa_available(int index);
/* Seconds on a monotonic clock. */
NEAP_API double neap_now(void);

typedef struct neap_random_state {
    uint64_t seed, counter;
} neap_random_state;

NEAP_API neap_random_state neap_get_random_state(const neap_context *context);
/* To seed, pass the seed and a counter of 0. */
NEAP_API void neap_set_random_state(neap_context *context, neap_random_state state);

typedef struct neap_memory_stats {
    int64_t live, peak;  /* bytes of this context's tensors and of its ops' working memory */
    int64_t cached;      /* bytes that the process keeps for reuse */
    int64_t allocations; /* buffers handed out */
} neap_memory_stats;

NEAP_API neap_status neap_memory(const neap_context *context, neap_device device, neap_memory_stats *out);
/* The sum of `live` over all devices, quickly: for pacing a garbage collector. */
NEAP_API int64_t neap_live_bytes(const neap_context *context);
/* Bounds the context's live bytes. INT64_MAX, the default, is no bound. */
NEAP_API neap_status neap_set_memory_limit(neap_context *context, neap_device device, int64_t bytes);
/* A frozen run that has begun cannot be repeated. If it runs out of memory, it calls this once between two
 * ops, and then goes on. The function may use the context, and release any tensor or plan. */
typedef struct neap_reclaimer {
    void (*reclaim)(void *user);
    void *user;
} neap_reclaimer;
/* Returns the one before. */
NEAP_API neap_reclaimer neap_set_reclaimer(neap_context *context, neap_reclaimer reclaimer);
/* Returns cached memory to the system. */
NEAP_API void neap_trim_memory(void);

/* Tensors */

typedef struct neap_tensor neap_tensor;

/* Where a tensor's elements are. It never changes during the tensor's life, except that a
 * pending tensor gets its `data` when its graph runs. */
typedef struct neap_layout {
    void *data; /* in the device's memory */
    neap_dtype dtype;
    neap_device device;
    int rank;
    bool contiguous; /* row-major with no gaps */
    int64_t numel;
    int64_t shape[NEAP_MAX_RANK];
    int64_t strides[NEAP_MAX_RANK]; /* in elements */
} neap_layout;

/* A contiguous tensor whose elements are undefined until written. */
NEAP_API neap_status neap_empty(neap_context *context, neap_dtype dtype, neap_device device, int rank,
                                const int64_t *shape, neap_tensor **out);
/* A CPU tensor holding a copy of row-major `data`. */
NEAP_API neap_status neap_from_data(neap_context *context, neap_dtype dtype, int rank, const int64_t *shape,
                                    const void *data, neap_tensor **out);
/* Both accept NULL, on any thread. */
NEAP_API neap_tensor *neap_retain(neap_tensor *tensor);
NEAP_API void neap_release(neap_tensor *tensor);

NEAP_API const neap_layout *neap_layout_of(const neap_tensor *tensor);
/* The size of a dimension, which counts from 1, or back from -1. */
NEAP_API neap_status neap_size(const neap_tensor *tensor, int64_t dim, int64_t *out);
/* Refuses a view in which several positions are one element, as every write does. */
NEAP_API neap_status neap_check_writable(const neap_tensor *tensor);
/* The bytes that releasing this reference would free: what a garbage collector needs to know. */
NEAP_API int64_t neap_owned_bytes(const neap_tensor *tensor);

/* Values: the arguments of ops, and single elements. */

typedef enum neap_kind {
    NEAP_NONE, /* an optional argument that is left out */
    NEAP_BOOLEAN,
    NEAP_INTEGER,
    NEAP_REAL, /* counts as an integer wherever it is whole, like a Lua number */
    NEAP_STRING,
    NEAP_TENSOR,
    NEAP_INTEGERS,
    NEAP_TENSORS,
    NEAP_POSITIONS /* a CPU tensor that stands for a table of positions: it goes to the op's device */
} neap_kind;

typedef struct neap_value {
    neap_kind kind;
    int count; /* of `integers` or `tensors` */
    union {
        bool boolean;
        int64_t integer;
        double real;
        const char *string;
        neap_tensor *tensor;
        const int64_t *integers;
        neap_tensor *const *tensors;
    } as;
} neap_value;

static inline neap_value neap_none(void) {
    neap_value value = {NEAP_NONE, 0, {false}};
    return value;
}

static inline neap_value neap_boolean(bool boolean) {
    neap_value value = {NEAP_BOOLEAN, 0, {boolean}};
    return value;
}

static inline neap_value neap_integer(int64_t integer) {
    neap_value value = {NEAP_INTEGER, 0, {false}};
    value.as.integer = integer;
    return value;
}

static inline neap_value neap_real(double real) {
    neap_value value = {NEAP_REAL, 0, {false}};
    value.as.real = real;
    return value;
}

static inline neap_value neap_string(const char *string) {
    neap_value value = {NEAP_STRING, 0, {false}};
    value.as.string = string;
    return value;
}

static inline neap_value neap_arg(neap_tensor *tensor) {
    neap_value value = {NEAP_TENSOR, 0, {false}};
    value.as.tensor = tensor;
    return value;
}

static inline neap_value neap_integers(const int64_t *integers, int count) {
    neap_value value = {NEAP_INTEGERS, count, {false}};
    value.as.integers = integers;
    return value;
}

static inline neap_value neap_tensors(neap_tensor *const *tensors, int count) {
    neap_value value = {NEAP_TENSORS, count, {false}};
    value.as.tensors = tensors;
    return value;
}

/* `count` elements in row-major order, after skipping `skip`. Reading drops any gradient, on purpose. On the
 * GPU it waits, and reports bad data that the context which made the tensor has not yet heard of. */
NEAP_API neap_status neap_read(const neap_tensor *tensor, int64_t skip, int64_t count, neap_value *out);
NEAP_API neap_status neap_write(neap_context *context, neap_tensor *tensor, int64_t skip, int64_t count,
                                const neap_value *values);
/* One element, by one position for each dimension. Reading refuses a tensor that is being differentiated. */
NEAP_API neap_status neap_get(neap_context *context, const neap_tensor *tensor, const int64_t *positions,
                              int count, neap_value *out);
NEAP_API neap_status neap_set(neap_context *context, neap_tensor *tensor, const int64_t *positions, int count,
                              neap_value value);

/* Ops. Each has the name and the arguments that it has in Lua; named options follow the other arguments. */

typedef struct neap_op neap_op;

typedef enum neap_param_kind {
    NEAP_PARAM_TENSOR,
    NEAP_PARAM_OPERAND, /* a tensor, or a weakly typed number or boolean */
    NEAP_PARAM_INDEX,   /* an integer tensor, or integers */
    NEAP_PARAM_TENSORS,
    NEAP_PARAM_DIM,      /* a dimension of the first tensor */
    NEAP_PARAM_NEW_DIM,  /* a place for one more */
    NEAP_PARAM_DIMS,     /* one dimension or several; none means all */
    NEAP_PARAM_SIZES,    /* at most NEAP_MAX_RANK integers */
    NEAP_PARAM_INTEGERS, /* one, several, or an integer vector, whose values are read at once */
    NEAP_PARAM_INTEGER,
    NEAP_PARAM_REAL,
    NEAP_PARAM_SCALAR, /* a number or boolean, kept exactly */
    NEAP_PARAM_FLAG,
    NEAP_PARAM_DTYPE, /* this and the rest are strings */
    NEAP_PARAM_DEVICE,
    NEAP_PARAM_CHOICE
} neap_param_kind;

typedef struct neap_param {
    const char *name;
    neap_param_kind kind;
    bool optional;
    bool named; /* a key of the options table in Lua */
} neap_param;

typedef enum neap_effect { NEAP_PURE, NEAP_VIEW, NEAP_WRITES, NEAP_RANDOM } neap_effect;

typedef struct neap_op_info {
    const char *name;
    const char *group; /* "tensor", "nn", "optim", or "internal" for the pieces of other ops */
    neap_effect effect;
    int results;   /* 0 for an op that writes in place */
    bool question; /* the result is a bool scalar, which Lua returns as a boolean */
    int param_count;
    neap_param params[NEAP_MAX_PARAMS];
} neap_op_info;

/* NULL if there is no such op. */
NEAP_API const neap_op *neap_op_find(const char *name);
/* The `index`th op (from 0), or NULL after the last. */
NEAP_API const neap_op *neap_op_at(int index);
NEAP_API void neap_op_describe(const neap_op *op, neap_op_info *out);

/* Runs an op. Trailing optional arguments may be left out; `out` has room for the op's results. */
NEAP_API neap_status neap_apply(neap_context *context, const neap_op *op, const neap_value *args, int count,
                                neap_tensor **out);
/* The same by name. */
NEAP_API neap_status neap_call(neap_context *context, const char *name, const neap_value *args, int count,
                               neap_tensor **out);

/* Gradients. A tape records the ops of its context that depend on `wrt`. Tapes nest, and end in reverse. */

typedef struct neap_tape neap_tape;

NEAP_API neap_status neap_tape_begin(neap_context *context, neap_tensor *const *wrt, int count,
                                     neap_tape **out);
/* Stops recording, and gives the gradient of the one-element `result` for each tensor of `wrt`. After
 * NEAP_NO_MEMORY the same call may be made again, and goes on from where it stopped. */
NEAP_API neap_status neap_tape_gradients(neap_tape *tape, neap_tensor *result, neap_tensor **out);
NEAP_API void neap_tape_free(neap_tape *tape);

/* A gradient rule of the host's. */
typedef struct neap_custom_rule {
    /* Stores a reference in grads[i], or leaves it NULL for a zero gradient. */
    neap_status (*backward)(void *user, neap_tensor *grad, neap_tensor *output, neap_tensor *const *inputs,
                            int count, neap_tensor **grads);
    /* Optional. Called exactly once, when no tape needs `user` any more, even if attaching failed. */
    void (*release)(void *user);
    void *user;
} neap_custom_rule;

/* Returns `value`, which the host computed from detached `inputs`, as a function of them with that rule. */
NEAP_API neap_status neap_attach_rule(neap_context *context, neap_tensor *value, neap_tensor *const *inputs,
                                      int count, neap_custom_rule rule, neap_tensor **out);

/* Objects: tensors and the kinds below. Each kind's release accepts NULL, on any thread. */

typedef struct neap_list neap_list;
typedef struct neap_concat_builder neap_concat_builder;
typedef struct neap_accumulator neap_accumulator;
typedef struct neap_readback neap_readback;
typedef struct neap_cuda_kernel neap_cuda_kernel;
typedef struct neap_graph neap_graph;
typedef struct neap_plan neap_plan;
typedef struct neap_job neap_job;
typedef struct neap_forest neap_forest;
typedef struct neap_booster neap_booster;

typedef enum neap_object_kind {
    NEAP_OBJECT_NONE,
    NEAP_OBJECT_TENSOR,
    NEAP_OBJECT_LIST,
    NEAP_OBJECT_CONCAT_BUILDER,
    NEAP_OBJECT_ACCUMULATOR,
    NEAP_OBJECT_READBACK, /* this and the rest, but for a forest, cannot be published */
    NEAP_OBJECT_CUDA_KERNEL,
    NEAP_OBJECT_GRAPH,
    NEAP_OBJECT_PLAN,
    NEAP_OBJECT_JOB,
    NEAP_OBJECT_FOREST,
    NEAP_OBJECT_BOOSTER,
    NEAP_OBJECT_KIND_COUNT
} neap_object_kind;

typedef struct neap_object {
    neap_object_kind kind;
    union {
        void *pointer;
        neap_tensor *tensor;
        neap_list *list;
        neap_concat_builder *concat_builder;
        neap_accumulator *accumulator;
        neap_readback *readback;
        neap_cuda_kernel *cuda_kernel;
        neap_graph *graph;
        neap_plan *plan;
        neap_job *job;
        neap_forest *forest;
        neap_booster *booster;
    } as;
} neap_object;

static inline neap_object neap_object_of(neap_object_kind kind, void *pointer) {
    neap_object object = {kind, {pointer}};
    return object;
}

/* "a tensor", "a list" and so on. */
NEAP_API const char *neap_object_kind_name(neap_object_kind kind);
NEAP_API void neap_object_release(neap_object object);
/* A quick estimate of the memory that an object keeps alive, whoever else holds it. */
NEAP_API int64_t neap_object_bytes(neap_object object);

/* Names that the whole process shares. `out` is the object under the name: the one given, or the one that was
 * already there. A list goes in, and comes out, as a clone. */
NEAP_API neap_status neap_publish(neap_context *context, const char *name, neap_object object,
                                  neap_object *out);
/* `out` has the kind NEAP_OBJECT_NONE if the name is free. */
NEAP_API neap_status neap_lookup(neap_context *context, const char *name, neap_object *out);
/* False if the name was free. */
NEAP_API bool neap_unpublish(const char *name);

/* Concat builders: a tensor filled row by row. Any threads may use one at once, each with its own context. */

NEAP_API neap_status neap_concat_builder_new(neap_context *context, neap_dtype dtype, neap_device device,
                                             int rank, const int64_t *shape, neap_concat_builder **out);
NEAP_API void neap_concat_builder_release(neap_concat_builder *builder);
/* The dtype, device and shape of the result. Its `data` is NULL. */
NEAP_API const neap_layout *neap_concat_builder_layout(const neap_concat_builder *builder);
/* Copies a tensor of shape {1, ...} into a row. */
NEAP_API neap_status neap_concat_builder_update(neap_context *context, neap_concat_builder *builder,
                                                int64_t row, neap_tensor *tensor);
/* Gives the result and closes the builder, unless a row is unwritten. */
NEAP_API neap_status neap_concat_builder_finish(neap_context *context, neap_concat_builder *builder,
                                                neap_tensor **out);

/* Tensor lists. A list holds copies. While one thread changes a list no other may use it, but clones are
 * independent of one another. */

enum { NEAP_UNKNOWN = -1, NEAP_MAX_LIST_LENGTH = INT32_MAX, NEAP_MAX_LIST_DEPTH = 64 };

typedef struct neap_list_type {
    bool holds_lists; /* in place of a dtype */
    neap_dtype dtype;
    neap_device device;
    int rank; /* of an element; this and each size may be NEAP_UNKNOWN */
    int64_t shape[NEAP_MAX_RANK];
} neap_list_type;

/* A list of `size` unset slots. */
NEAP_API neap_status neap_list_new(neap_context *context, const neap_list_type *type, int64_t size,
                                   neap_list **out);
NEAP_API neap_status neap_list_from_tensor(neap_context *context, neap_tensor *tensor, neap_list **out);
NEAP_API neap_status neap_list_clone(neap_context *context, const neap_list *list, neap_list **out);
NEAP_API void neap_list_release(neap_list *list);

NEAP_API const neap_list_type *neap_list_type_of(const neap_list *list);
NEAP_API int64_t neap_list_length(const neap_list *list);

/* An element is a tensor, or a list in a list of lists. */
NEAP_API neap_status neap_list_push(neap_context *context, neap_list *list, neap_object element);
NEAP_API neap_status neap_list_set(neap_context *context, neap_list *list, int64_t position,
                                   neap_object element);
NEAP_API neap_status neap_list_get(neap_context *context, const neap_list *list, int64_t position,
                                   neap_object *out);
NEAP_API neap_status neap_list_pop(neap_context *context, neap_list *list, neap_object *out);

/* `expected_count` may be NEAP_UNKNOWN. */
NEAP_API neap_status neap_list_stack(neap_context *context, const neap_list *list, int64_t expected_count,
                                     neap_tensor **out);
NEAP_API neap_status neap_list_add(neap_context *context, const neap_list *a, const neap_list *b,
                                   neap_list **out);
NEAP_API neap_status neap_list_zeros_like(neap_context *context, const neap_list *list, neap_list **out);
NEAP_API neap_status neap_list_detach(neap_context *context, const neap_list *list, neap_list **out);
NEAP_API neap_status neap_list_to(neap_context *context, const neap_list *list, neap_device device,
                                  neap_list **out);

/* Gives the bytes as a uint8 vector on the CPU. docs/lists.md has the format. */
NEAP_API neap_status neap_list_encode(neap_context *context, const neap_list *list, neap_tensor **out);
NEAP_API neap_status neap_list_decode(neap_context *context, const void *bytes, size_t count,
                                      neap_device device, neap_list **out);

/* Stats accumulators: sums of gradients and hessians by (partition, feature, dimension), for the round that a
 * stamp names. Any threads may use one at once, each with its own context. */

enum { NEAP_MAX_CLASSES = 1 << 16 };

/* The shapes of one gradient and one hessian: {} and {}, {k} and {k}, or {k} and {k, k}. */
typedef struct neap_slot_shapes {
    int gradient_rank, hessian_rank;
    int64_t gradient[NEAP_MAX_RANK], hessian[NEAP_MAX_RANK];
} neap_slot_shapes;

/* A batch, or a summary. */
typedef struct neap_stats {
    neap_tensor *partition_ids;        /* int32 {n} */
    neap_tensor *feature_ids;          /* int64 {n, 2}: feature, dimension */
    neap_tensor *gradients, *hessians; /* float32 {n, ...} */
} neap_stats;

typedef struct neap_accumulator_counts {
    int64_t stamp, num_updates, keys;
} neap_accumulator_counts;

typedef struct neap_addition {
    neap_accumulator *accumulator;
    neap_stats batch;
    bool accepted; /* set by the call: false if the stamp was not the accumulator's */
} neap_addition;

NEAP_API neap_status neap_accumulator_new(neap_context *context, const neap_slot_shapes *shapes,
                                          int64_t stamp, neap_accumulator **out);
NEAP_API void neap_accumulator_release(neap_accumulator *accumulator);
NEAP_API const neap_slot_shapes *neap_accumulator_shapes(const neap_accumulator *accumulator);
NEAP_API neap_accumulator_counts neap_accumulator_counts_of(neap_accumulator *accumulator);

/* Adds each batch to its accumulator, in parallel. A failure changes none of them. */
NEAP_API neap_status neap_accumulate(neap_context *context, int64_t stamp, neap_addition *additions,
                                     int count);
enum {
    NEAP_MAX_BINNED_ROWS = INT32_MAX,
    NEAP_MAX_BINNED_COLUMNS = 1 << 24,
    NEAP_MAX_BINNED_PARTITIONS = 1 << 16
};

/* Row i adds to the key (partition_ids[i], bins[i][c], c) for each column c, from 0. */
typedef struct neap_binned_stats {
    neap_tensor *partition_ids;        /* int32 {n} */
    neap_tensor *bins;                 /* uint8 {n, columns} */
    neap_tensor *gradients, *hessians; /* float32 {n} */
} neap_binned_stats;

NEAP_API neap_status neap_accumulate_binned(neap_context *context, neap_accumulator *accumulator,
                                            int64_t stamp, const neap_binned_stats *batch, bool *accepted);
/* Both give a summary, and the counts that go with it. Flushing also empties and restamps. */
NEAP_API neap_status neap_accumulator_flush(neap_context *context, neap_accumulator *accumulator,
                                            int64_t stamp, int64_t next_stamp, neap_stats *summary,
                                            neap_accumulator_counts *counts);
NEAP_API neap_status neap_accumulator_serialize(neap_context *context, neap_accumulator *accumulator,
                                                neap_stats *summary, neap_accumulator_counts *counts);
NEAP_API neap_status neap_accumulator_deserialize(neap_context *context, neap_accumulator *accumulator,
                                                  const neap_stats *summary, int64_t stamp,
                                                  int64_t num_updates);
NEAP_API neap_status neap_make_summary(neap_context *context, const neap_stats *batch, neap_stats *summary);
/* Releases the four tensors. */
NEAP_API void neap_stats_release(const neap_stats *stats);

/* CUDA. Work on the GPU is queued, in one order for the whole process. docs/cuda.md has the rules. */

/* Starts CUDA if need be. The message of a failure is the reason. */
NEAP_API neap_status neap_cuda_available(void);
/* The GPU's name, or NULL if that fails. */
NEAP_API const char *neap_cuda_name(void);
/* Waits for the GPU, and reports bad data that it found in this context's calls. It never starts CUDA. */
NEAP_API neap_status neap_synchronize(neap_context *context);

/* Of the process. */
typedef struct neap_cuda_counts {
    int64_t compiled, cache_hits; /* programs from NVRTC, and from the disk */
    int64_t launches;
    int64_t replays; /* runs of a plan as a CUDA graph, whose kernels count as launches too */
} neap_cuda_counts;

NEAP_API neap_cuda_counts neap_cuda_stats(void);

/* A read-back copies a tensor of any device to the CPU, without waiting. One thread at a time may use it. */
NEAP_API neap_status neap_readback_start(neap_context *context, neap_tensor *tensor, neap_readback **out);
NEAP_API neap_status neap_readback_ready(const neap_readback *readback, bool *out);
/* Waits if it is not ready. */
NEAP_API neap_status neap_readback_result(neap_readback *readback, neap_tensor **out);
NEAP_API void neap_readback_release(neap_readback *readback);

enum { NEAP_MAX_KERNEL_ARGUMENTS = 64 };

typedef struct neap_cuda_launch {
    int64_t grid[3], block[3], shared;
} neap_cuda_launch;

/* The `extern "C" __global__` function `name` of a CUDA C source, which is compiled at its first launch. One
 * thread at a time may use it. */
NEAP_API neap_status neap_cuda_kernel_new(neap_context *context, const char *source, const char *name,
                                          neap_cuda_kernel **out);
/* A pointer parameter takes a tensor, and any other a number. */
NEAP_API neap_status neap_cuda_kernel_launch(neap_context *context, neap_cuda_kernel *kernel,
                                             const neap_cuda_launch *shape, const neap_value *args,
                                             int count);
NEAP_API void neap_cuda_kernel_release(neap_cuda_kernel *kernel);

/* Graphs. Between begin and end, a context's ops are checked and recorded, and their results are pending:
 * those that are still held at the end get their values. A graph, plan, job or profile belongs to its
 * context, and is released before it. A recording begins and ends on one thread. docs/graphs.md has the
 * rules. */

typedef enum neap_mode { NEAP_EAGER, NEAP_COMPILING, NEAP_FREEZING } neap_mode;

NEAP_API neap_mode neap_mode_of(const neap_context *context);
NEAP_API bool neap_is_pending(const neap_tensor *tensor);
/* Runs what has been recorded, if it must, so that the caller may use a tensor's `data`. */
NEAP_API neap_status neap_settle(const neap_tensor *tensor);

typedef struct neap_graph_counts {
    int64_t compiles, hits, breaks;
    int64_t kernels; /* of the last plan */
} neap_graph_counts;

typedef enum neap_plan_format { NEAP_PLAN_TEXT, NEAP_PLAN_DOT } neap_plan_format;

NEAP_API neap_status neap_graph_new(neap_context *context, neap_graph **out);
NEAP_API neap_status neap_graph_begin(neap_graph *graph);
/* Runs the recording. After NEAP_NO_MEMORY it is still open: call this again, or abandon it. */
NEAP_API neap_status neap_graph_end(neap_graph *graph);
/* Ends any recording without running the rest of it. Its pending tensors fail when they are used. */
NEAP_API void neap_graph_abandon(neap_graph *graph);
NEAP_API neap_graph_counts neap_graph_stats(const neap_graph *graph);
/* The last plan, as a uint8 vector of text. */
NEAP_API neap_status neap_graph_describe(const neap_graph *graph, neap_plan_format format, neap_tensor **out);
NEAP_API void neap_graph_release(neap_graph *graph);

/* Gives a stand-in for each example, to call ops on. No op runs. Releasing the plan also ends the recording.
 */
NEAP_API neap_status neap_freeze_begin(neap_context *context, neap_tensor *const *examples, int count,
                                       neap_tensor **stand_ins, neap_plan **out);
NEAP_API neap_status neap_freeze_end(neap_plan *plan, neap_tensor *const *results, int count);
NEAP_API int neap_plan_results(const neap_plan *plan);
/* The first gives new tensors. The second writes into the caller's, and after two runs allocates nothing. */
NEAP_API neap_status neap_plan_call(neap_plan *plan, neap_tensor *const *inputs, int count,
                                    neap_tensor **out);
NEAP_API neap_status neap_plan_run(neap_plan *plan, neap_tensor *const *inputs, int input_count,
                                   neap_tensor *const *outputs, int output_count);
NEAP_API neap_status neap_plan_describe(const neap_plan *plan, neap_plan_format format, neap_tensor **out);
NEAP_API void neap_plan_release(neap_plan *plan);

/* A job is one run of a plan, on a copy of the inputs, in steps of about `seconds`. */
NEAP_API neap_status neap_job_start(neap_plan *plan, neap_tensor *const *inputs, int count, neap_job **out);
NEAP_API neap_status neap_job_step(neap_job *job, double seconds, bool *done);
NEAP_API int neap_job_results(const neap_job *job);
NEAP_API neap_status neap_job_result(const neap_job *job, neap_tensor **out);
NEAP_API void neap_job_release(neap_job *job);

/* Profiles: an event for each kernel that a context runs. A GPU is waited for after each. */

enum { NEAP_MAX_EVENTS = 1 << 20 };

typedef struct neap_profile neap_profile;

typedef struct neap_event {
    const char *name;
    neap_device device;
    double start, seconds;
    int64_t bytes;
    double operations;
} neap_event;

typedef struct neap_events {
    const neap_event *events; /* the profile's own */
    int64_t count, dropped;
} neap_events;

NEAP_API neap_status neap_profile_start(neap_context *context, neap_profile **out);
NEAP_API neap_events neap_profile_stop(neap_profile *profile);
NEAP_API void neap_profile_release(neap_profile *profile);

/* File formats, which docs/files.md describes. Strings are UTF-8. */

typedef struct neap_named_tensor {
    const char *name;
    neap_tensor *tensor;
} neap_named_tensor;

typedef struct neap_metadata {
    const char *key, *value;
} neap_metadata;

/* The contents of a safetensors file. */
typedef struct neap_archive {
    const neap_named_tensor *tensors;
    size_t tensor_count;
    const neap_metadata *metadata;
    size_t metadata_count;
} neap_archive;

typedef enum neap_choice { NEAP_DETECT, NEAP_YES, NEAP_NO } neap_choice;

/* What is left at zero is detected from the file, or has its default. */
typedef struct neap_csv_options {
    const char *dtype; /* its name */
    neap_device device;
    char separator, decimal;
    const char *thousands;
    neap_choice header, keep_empty_rows;
    int64_t skip, rows;        /* lines to pass over first; the most rows to read */
    const neap_value *columns; /* names and positions */
    size_t column_count;
    const neap_value *missing; /* more strings that stand for NaN */
    size_t missing_count;
} neap_csv_options;

typedef struct neap_csv {
    neap_tensor *matrix;
    const char *const *names; /* one for each column, or NULL if there is no header */
} neap_csv;

enum { NEAP_MAX_JSON_DEPTH = 200 };

typedef enum neap_json_kind { NEAP_JSON_SCALAR, NEAP_JSON_ARRAY, NEAP_JSON_OBJECT } neap_json_kind;

typedef struct neap_json {
    neap_json_kind kind;
    const char *key;  /* of an object's member; otherwise NULL */
    neap_value value; /* of a scalar; null is NEAP_NONE */
    size_t count;     /* of the items, or of a string's bytes, which may include zeros */
    const struct neap_json *items;
} neap_json;

/* These free what the calls below return, with its strings and its references to tensors. They accept NULL.
 */
NEAP_API void neap_archive_free(neap_archive *archive);
NEAP_API void neap_csv_free(neap_csv *csv);
NEAP_API void neap_json_free(neap_json *root);

/* Formats in memory: these open no file. Encoding gives a uint8 tensor on the CPU. */

NEAP_API neap_status neap_encode(neap_context *context, const neap_archive *archive, neap_tensor **out);
NEAP_API neap_status neap_decode(neap_context *context, const void *bytes, size_t count, neap_device device,
                                 neap_archive **out);
NEAP_API neap_status neap_encode_npy(neap_context *context, neap_tensor *tensor, neap_tensor **out);
NEAP_API neap_status neap_decode_npy(neap_context *context, const void *bytes, size_t count,
                                     neap_device device, neap_tensor **out);
/* `options` may be NULL. */
NEAP_API neap_status neap_decode_csv(neap_context *context, const char *text, size_t length,
                                     const neap_csv_options *options, neap_csv **out);
NEAP_API neap_status neap_decode_json(const char *text, size_t length, neap_json **out);

/* Formats by path. A save replaces the file all at once, or leaves it as it was. */

NEAP_API neap_status neap_save(neap_context *context, const char *path, const neap_archive *archive);
NEAP_API neap_status neap_load(neap_context *context, const char *path, neap_device device,
                               neap_archive **out);
NEAP_API neap_status neap_save_npy(neap_context *context, const char *path, neap_tensor *tensor);
NEAP_API neap_status neap_load_npy(neap_context *context, const char *path, neap_device device,
                                   neap_tensor **out);
NEAP_API neap_status neap_read_csv(neap_context *context, const char *path, const neap_csv_options *options,
                                   neap_csv **out);
/* Reads an IDX file (the format of MNIST), plain or gzipped. */
NEAP_API neap_status neap_read_idx(neap_context *context, const char *path, neap_tensor **out);

/* Forests: trained sums of trees. docs/forests.md has the rules. */

typedef enum neap_objective {
    NEAP_REGRESSION,
    NEAP_BINARY,
    NEAP_MULTICLASS,
    NEAP_OWN_LOSS /* the caller's. Predictions are the scores themselves */
} neap_objective;

typedef struct neap_forest_info {
    const char *objective; /* "regression", "binary", "multiclass", "custom", or XGBoost's name for another */
    int64_t columns, outputs, trees;
    const char *const *names; /* one for each column, or NULL */
} neap_forest_info;

/* A forest never changes, so any threads may use one at once, each with its own context. */
NEAP_API const neap_forest_info *neap_forest_info_of(const neap_forest *forest);
NEAP_API void neap_forest_release(neap_forest *forest);

/* For `x` of shape {n, columns} or {columns}, gives float32 on its device, with a last dimension if there are
 * several outputs. NaN is missing. `raw` gives the sums of the trees, as they are before a sigmoid, say. */
NEAP_API neap_status neap_forest_predict(neap_context *context, neap_forest *forest, neap_tensor *x, bool raw,
                                         neap_tensor **out);
/* The same for one row in the caller's memory, at once even during a recording. `out` has room for the
 * outputs. */
NEAP_API neap_status neap_forest_predict_row(neap_context *context, const neap_forest *forest,
                                             const float *row, int64_t columns, bool raw, float *out);
/* A float32 vector by column. `kind` is "gain", "weight", "cover", "total_gain" or "total_cover". */
NEAP_API neap_status neap_forest_importance(neap_context *context, const neap_forest *forest,
                                            const char *kind, neap_tensor **out);

/* In XGBoost's JSON format. A model that stopped early ends at its best round, unless `all_rounds`. */
NEAP_API neap_status neap_forest_encode(neap_context *context, const neap_forest *forest, neap_tensor **out);
NEAP_API neap_status neap_forest_decode(neap_context *context, const char *text, size_t length,
                                        bool all_rounds, neap_forest **out);
NEAP_API neap_status neap_forest_save(neap_context *context, const char *path, const neap_forest *forest);
NEAP_API neap_status neap_forest_load(neap_context *context, const char *path, bool all_rounds,
                                      neap_forest **out);

/* Teams: processes that work together. docs/distributed.md has the rules. */

typedef struct neap_team neap_team;

enum { NEAP_MAX_MESSAGE = 1 << 24 }; /* bytes */

/* How a rank reaches the others. Ranks count from 1. */
typedef struct neap_transport {
    int rank, size;
    int sharers; /* the ranks that run on this one's cores, with itself; 0 if that is unknown */
    /* Sends one message while it receives another, and returns when both are done. A side of 0 bytes is left
     * out. Messages between two ranks keep their order. It returns NULL, or why it failed. */
    const char *(*exchange)(void *user, int to, const void *sent, size_t sent_bytes, int from, void *received,
                            size_t received_bytes);
    void *user;
} neap_transport;

/* One thread at a time may use a team. NULL is a team of one. */
NEAP_API neap_status neap_team_new(const neap_transport *transport, neap_team **out);
/* Waits for the others to free theirs or to make a collective call, which then fails. */
NEAP_API void neap_team_free(neap_team *team);
/* The processes that mpirun started, or NULL without it. This team is the process's, and is never freed. */
NEAP_API neap_status neap_team_world(neap_team **out);
NEAP_API int neap_team_rank(const neap_team *team);
NEAP_API int neap_team_size(const neap_team *team);
/* This rank's share of the cores, for neap_set_threads. */
NEAP_API int neap_team_threads(const neap_team *team);

typedef enum neap_reduction { NEAP_SUM, NEAP_MEAN } neap_reduction;

/* Collective calls. Every rank makes the same ones in the same order, and gets the same status. Tensors are
 * written in place. Their names may be NULL. */
NEAP_API neap_status neap_barrier(neap_context *context, neap_team *team);
NEAP_API neap_status neap_broadcast(neap_context *context, neap_team *team, const neap_named_tensor *tensors,
                                    int count, int64_t root);
NEAP_API neap_status neap_all_reduce(neap_context *context, neap_team *team, const neap_named_tensor *tensors,
                                     int count, neap_reduction reduction);
/* Fails unless all give the same short text, such as a setting. */
NEAP_API neap_status neap_team_agree(neap_team *team, const char *text);
/* For a rank whose own failure keeps it from its next collective call: the others' call fails with this
 * thread's last message. It does nothing for NEAP_OK, or for the failure of a collective call. */
NEAP_API neap_status neap_team_share_failure(neap_team *team, neap_status status);

/* Boosters, which grow a forest round by round. docs/boosting.md has the rules. A booster belongs to its
 * context, and is released before it and before its team. */

enum { NEAP_MAX_TREE_DEPTH = 64 };

typedef struct neap_boost_options {
    neap_objective objective;
    int64_t classes; /* 0 is the highest label, or 1 for an own loss */
    int64_t max_depth, bins;
    double learning_rate, lambda, gamma, min_child_weight;
    double subsample, colsample_bytree;
    uint64_t seed;
    double base_score;        /* where an own loss starts */
    const char *const *names; /* one for each column, or NULL */
    neap_team *team;          /* whose ranks each have some of the rows, or NULL */
} neap_boost_options;

typedef struct neap_boost_data {
    neap_tensor *x;       /* {n, columns} */
    neap_tensor *y;       /* {n}. An own loss needs none */
    neap_tensor *weights; /* {n}, or NULL */
} neap_boost_data;

typedef enum neap_boost_set { NEAP_TRAINING_SET, NEAP_VALIDATION_SET } neap_boost_set;

NEAP_API neap_boost_options neap_boost_defaults(void);
/* `validation` may be NULL. It keeps copies of what it needs. */
NEAP_API neap_status neap_booster_new(neap_context *context, const neap_boost_options *options,
                                      const neap_boost_data *training, const neap_boost_data *validation,
                                      neap_booster **out);
/* Adds a tree for each score. The derivatives are of an own loss, in the shape of the scores; or else NULL.
 */
NEAP_API neap_status neap_booster_round(neap_booster *booster, neap_tensor *gradients, neap_tensor *hessians);
/* Of this rank's rows: {n}, or {n, classes}. */
NEAP_API neap_status neap_booster_scores(neap_booster *booster, neap_boost_set set, neap_tensor **out);
/* The weighted mean over all ranks. `losses` has an own loss's for each row, or else is NULL. */
NEAP_API neap_status neap_booster_loss(neap_booster *booster, neap_boost_set set, neap_tensor *losses,
                                       double *out);
/* The trees of the first `rounds` rounds. */
NEAP_API neap_status neap_booster_forest(const neap_booster *booster, int64_t rounds, neap_forest **out);
NEAP_API void neap_booster_release(neap_booster *booster);

/* Gives each rank's accumulator the sums and updates of all. Their shapes and stamps must agree. */
NEAP_API neap_status neap_accumulator_all_reduce(neap_context *context, neap_team *team,
                                                 neap_accumulator *accumulator);

/* Living in a host. docs/embedding.md walks through this part. */

/* Where the process gets the host memory for elements and for working memory. Both may be called on any
 * thread that uses neap, and `release` gets the size that `allocate` was asked for. */
typedef struct neap_allocator {
    void *(*allocate)(void *user, size_t bytes, size_t alignment); /* NULL if there is none */
    void (*release)(void *user, void *memory, size_t bytes);
    void *user;
} neap_allocator;
/* NULL restores neap's own. It fails while any such memory is in use, and no other thread may be in neap. */
NEAP_API neap_status neap_set_allocator(const neap_allocator *allocator);

/* Takes the place of neap's threads, for the process. `run` calls work(argument, i) once for each i from 0 to
 * count-1, on any threads and in any order, and returns when all have. `count` is at most the context's
 * threads. */
typedef struct neap_job_system {
    void (*run)(void *user, int count, void (*work)(void *argument, int index), void *argument);
    void *user;
} neap_job_system;
/* NULL restores neap's own. No other thread may be in neap. */
NEAP_API void neap_set_job_system(const neap_job_system *jobs);

/* While *flag is not 0, the context's ops fail with NEAP_INTERRUPTED, and a long product, convolution or
 * attention on the CPU stops part way. A signal handler may set it. NULL watches nothing. */
NEAP_API void neap_set_interrupt(neap_context *context, const volatile int *flag);

/* Memory of the host's, aligned for its dtype. Bools must be 0 or 1. */
typedef struct neap_loan {
    void *data;
    neap_dtype dtype;
    int rank;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL for row-major with no gaps */
    neap_device device;
    /* May be NULL. Called once, when the loan is revoked or the last tensor over it goes, but not if lending
     * fails. */
    void (*give_back)(void *user);
    void *user;
} neap_loan;
/* A tensor over that memory, with no copy. */
NEAP_API neap_status neap_lend(neap_context *context, const neap_loan *loan, neap_tensor **out);
/* Ends the loan under a tensor or any view of it: from now on every use of their elements fails. Call it on
 * the thread that uses them. Ops that were recorded or queued run first; if they fail, so does this, and it
 * must be called again. */
NEAP_API neap_status neap_revoke(neap_tensor *tensor);
NEAP_API bool neap_is_lent(const neap_tensor *tensor);
/* The first element's address, once every op on it has run. Unlike the layout's, it may be lent back to neap.
 */
NEAP_API neap_status neap_address(neap_tensor *tensor, void **out);

struct DLManagedTensor;
/* Neither copies. The first gives a structure for the receiver's call of its deleter. The second makes a lent
 * tensor that takes the structure over, unless it fails; the giver's work on a GPU must be done. */
NEAP_API neap_status neap_to_dlpack(neap_tensor *tensor, struct DLManagedTensor **out);
NEAP_API neap_status neap_from_dlpack(neap_context *context, struct DLManagedTensor *given,
                                      neap_tensor **out);

/* Lua states. These are in the libraries that have the Lua binding, and not in libneap. */

struct lua_State;
NEAP_API int luaopen_neap(struct lua_State *L);
NEAP_API int luaopen_neap_pointer(struct lua_State *L);
NEAP_API int luaopen_neap_dist(struct lua_State *L);
/* Gives neap.dist a team of the host's in place of mpirun's. It is only borrowed. This may raise. */
NEAP_API void neap_lua_set_team(struct lua_State *L, neap_team *team);
/* The state's own context, or NULL if it has not loaded neap or is closing. */
NEAP_API neap_context *neap_lua_context(struct lua_State *L);
/* Pushes a reference of Lua's own, or nil for NULL. Like Lua's functions, it raises if Lua has no memory. */
NEAP_API void neap_lua_push(struct lua_State *L, neap_tensor *tensor);
/* Borrowed until Lua next runs; NULL for any other value, or a freed tensor. */
NEAP_API neap_tensor *neap_lua_to(struct lua_State *L, int index);

typedef enum neap_lua_power {
    NEAP_LUA_POINTER = 1, /* neap.pointer */
    NEAP_LUA_FILES = 2,   /* whatever takes a path */
    NEAP_LUA_KERNELS = 4, /* neap.cuda.kernel */
    NEAP_LUA_NAMES = 8,   /* publish, lookup and unpublish */
    NEAP_LUA_LIMITS = 16, /* set_memory_limit and set_threads */
    NEAP_LUA_DIST = 32,   /* neap.dist */
    NEAP_LUA_ALL = 63
} neap_lua_power;
/* Those calls raise from now on, for good. It loads neap if the state has not, and so may raise. */
NEAP_API void neap_lua_withhold(struct lua_State *L, unsigned powers);

#ifdef __cplusplus
}
#endif

#endif
