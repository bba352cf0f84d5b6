/* The words for bad data, which are the same from every device. */
#include "runtime/core/fault.h"

#include "runtime/core/error.h"

neap_status fault_describe(const kernel_fault *fault) {
    const int64_t position = fault->position + 1;
    const bool is_label = fault->kind == FAULT_LABEL;
    const char *hint =
        is_label ? " (positions start at 1; add 1 to zero-based labels)" : " (positions start at 1)";
    switch (fault->kind) {
    case FAULT_INDEX:
    case FAULT_LABEL:
        return invalid("%s %" PRId64 " at position %" PRId64 " is outside 1..%" PRId64 "%s",
                       is_label ? "label" : "index", fault->value, position, fault->limit,
                       fault->value == 0 ? hint : "");
    case FAULT_COORDINATE:
        return invalid("entry %" PRId64 " has the index %" PRId64
                       " in dimension %d, which is outside 1..%" PRId64 "%s",
                       position, fault->value, fault->dim + 1, fault->limit, fault->value == 0 ? hint : "");
    case FAULT_OFFSET:
        return invalid("offset %" PRId64 " at position %" PRId64
                       " is out of order: offsets start at 1, never fall, and go up to %" PRId64,
                       fault->value, position, fault->limit);
    case FAULT_ZERO_DIVISOR:
        return invalid("integer division by zero: the divisor is 0 at position %" PRId64, position);
    case FAULT_WEIGHT:
        return invalid("probability %g at position %" PRId64 " is negative or not finite", fault->weight,
                       position);
    default:
        return invalid("row %" PRId64 " has %" PRId64 " positive probabilities, but needs %" PRId64, position,
                       fault->value, fault->limit);
    }
}
