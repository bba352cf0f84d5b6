/* A recording: the kernels that ops would have launched, and the memory that they name.
 *
 * All that a plan depends on is in the key. The rest (addresses, numbers, random streams and most attributes)
 * is read afresh at each run, which is why a plan cannot go stale. */
#ifndef NEAP_GRAPH_RECORDING_H
#define NEAP_GRAPH_RECORDING_H

#include "runtime/ops/op.h"

enum { NO_SLOT = -1 };

typedef enum slot_kind {
    SLOT_TEMPORARY, /* made by a call, and needed by nothing outside */
    SLOT_RESULT,    /* made by a call, and still held */
    SLOT_CAPTURED,  /* was there before */
    SLOT_NUMBER,
    SLOT_ARGUMENT /* of a frozen plan */
} slot_kind;

/* An address that operands count from. A captured storage has a slot for each view's first element, so that
 * where a view starts is not in the key. */
typedef struct graph_slot {
    slot_kind kind;
    int buffer; /* the slot that stands for its whole storage, or for all that the host shares */
    bool written;
    storage *storage; /* a reference, in the first slot of what is captured or a result */
    void *data;
    uint64_t number;
} graph_slot;

typedef struct recorded_call {
    const char *called; /* the op that the user wrote */
    neap_random_state random;
    op_attrs attrs;
} recorded_call;

/* The key is, for each call, a call_word and then for each operand an operand_word, its shape and its
 * strides; and last the kind and buffer of each slot. No padding is left unset. */
typedef struct call_word {
    const neap_op *op;
    int32_t input_count;
    uint8_t output_count, device, operand_dtype, has_plain_attrs;
    uint64_t plain_attrs;
} call_word;

typedef struct operand_word {
    int32_t slot;
    uint8_t dtype, rank, device, written;
    int64_t offset; /* in bytes */
} operand_word;

typedef struct recording {
    int64_t *key;
    graph_slot *slots;
    recorded_call *calls;
    size_t key_length, key_capacity, slot_count, slot_capacity, call_count, call_capacity;
} recording;

#endif
