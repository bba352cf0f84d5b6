/* The record of an op, and the one path that every op takes. docs/architecture.md says how to add one. */
#ifndef NEAP_OPS_OP_H
#define NEAP_OPS_OP_H

#include "kernels/kernel.h"
#include "runtime/core/tensor.h"

typedef struct builder builder;

/* Tensor arguments become the op's inputs, in order. Any other is stored in the attributes. */
typedef struct op_param {
    const char *name;
    size_t offset;              /* in op_attrs */
    neap_value fallback;        /* stands in for an optional argument that was left out */
    const char *const *choices; /* ends with NULL; the attribute is the place in it */
    neap_param_kind kind;
    bool optional, named;
} op_param;

#define ATTR(field) offsetof(op_attrs, field)
#define PARAMS(...) ((const op_param[]){__VA_ARGS__, {}})
#define DEFAULT_INTEGER(n) .optional = true, .fallback = {NEAP_INTEGER, .as.integer = (n)}
#define DEFAULT_REAL(x) .optional = true, .fallback = {NEAP_REAL, .as.real = (x)}
#define DEFAULT_STRING(s) .optional = true, .fallback = {NEAP_STRING, .as.string = (s)}

/* What an optional dtype or device holds when it was left out. */
constexpr neap_dtype NO_DTYPE = NEAP_DTYPE_COUNT;
constexpr neap_device NO_DEVICE = NEAP_DEVICE_COUNT;

typedef struct op_call {
    neap_context *context;
    const neap_op *op;
    neap_tensor *const *inputs; /* NULL for an optional one that was left out */
    int input_count;
    const op_attrs *attrs;
} op_call;

/* What an op will produce. Its rule sets each output's dtype and shape, and all of the layout for a view. */
typedef struct op_plan {
    neap_layout outputs[NEAP_MAX_RESULTS];
    neap_device device; /* that of the inputs, unless the rule says otherwise. A scalar may be on the CPU */
    neap_dtype operand_dtype; /* elementwise ops only */
    bool does_nothing;        /* the result is the first input itself */
} op_plan;

/* An input or output as the tape remembers it. */
typedef struct taped_tensor {
    neap_layout layout;  /* its `data` may be gone */
    neap_tensor *tensor; /* NULL unless the record asked to save it */
    uint64_t version;
    int64_t slot; /* of its gradient, or -1 if that is not wanted */
} taped_tensor;

enum {
    SAVE_FIRST = 1,
    SAVE_SECOND = 2,
    SAVE_THIRD = 4,
    SAVE_OUTPUT = 16,
    SAVE_SECOND_OUTPUT = 32,
    SAVE_EVERYTHING = 63
};
enum { SAVEABLE_INPUTS = 4, SAVEABLE_OUTPUTS = 2 };

typedef struct grad_call {
    const neap_op *op;
    const op_attrs *attrs;
    neap_tensor *grad; /* of the first output */
    const taped_tensor *inputs, *outputs;
    /* For a rule to carry work from one input to the next. They start as 0, and inputs come in order. */
    int inputs_passed;
    int64_t offset;
    neap_tensor *shared;
    neap_tensor *grads[SAVEABLE_INPUTS]; /* of a rule that finds them all at once */
} grad_call;

typedef enum op_group { GROUP_TENSOR, GROUP_NN, GROUP_OPTIM, GROUP_INTERNAL } op_group;

struct neap_op {
    const char *name;
    const op_param *params;

    /* A primitive op has a rule for checks, shape and dtype, and a kernel unless it is a view. */
    neap_status (*infer)(const op_call *call, op_plan *plan);
    kernel_id kernel;
    /* The gradient for one input; NULL is zero. It may be broadcast or of a wider dtype. An op without this
     * is piecewise constant, and its result is not tracked. */
    neap_tensor *(*backward)(builder *b, grad_call *call, int input);
    uint8_t saves[SAVEABLE_INPUTS]; /* what the gradient of each input reads */

    /* A composite op is made of others instead. For a write, this gives the value that is written. */
    neap_tensor *(*compose)(builder *b, const op_call *call);
    /* The same for one with extra results. */
    void (*compose_several)(builder *b, const op_call *call, neap_tensor **results);
    bool (*writes)(const op_call *call, int input);

    neap_effect effect;
    op_group group;
    uint8_t extra_results; /* after the first, which alone has a gradient in a primitive op */
    bool fuses;       /* a composite of one result, whose large calls run as a graph. The bits are the same */
    bool checks_data; /* so its kernel runs even when the result is empty */
    bool question;    /* see neap_op_info */
    bool selects_part; /* a view of some elements, each once: its gradient can be added in place */
};

static inline int op_results(const neap_op *op) {
    return op->effect == NEAP_WRITES ? 0 : 1 + op->extra_results;
}

/* Of an op that writes in place: whether that is to its first input alone, which is then its kernel's output.
 */
static inline bool op_writes_one(const neap_op *op) {
    return op->compose != nullptr;
}

static inline const neap_layout *input_layout(const op_call *call, int input) {
    return &call->inputs[input]->layout;
}

extern const op_attrs no_attrs;

/* Checks, runs and records an op. */
neap_status op_run(const op_call *call, neap_tensor **out);

/* The steps of op_run, for the writes in place. */
neap_status op_infer(const op_call *call, op_plan *plan);
neap_status op_launch(const op_call *call, const op_plan *plan, neap_tensor *const *outputs);
neap_status op_write(const op_call *call);

#endif
