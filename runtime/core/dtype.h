/* The rules of dtypes: promotion, and which numbers each can hold. */
#ifndef NEAP_CORE_DTYPE_H
#define NEAP_CORE_DTYPE_H

#include "kernels/element.h"

/* The smallest dtype that holds both, by PyTorch's rules. */
neap_dtype dtype_promote(neap_dtype a, neap_dtype b);
/* 0 for bool, 1 for integers, 2 for floats. */
static inline int dtype_category(neap_dtype dtype) {
    return dtype_is_float(dtype) ? 2 : dtype != NEAP_BOOL;
}
/* The ends of a dtype's range; infinities for floats. */
neap_value dtype_lowest(neap_dtype dtype);
neap_value dtype_highest(neap_dtype dtype);

static inline bool value_is_number(neap_value value) {
    return value.kind == NEAP_REAL || value.kind == NEAP_INTEGER || value.kind == NEAP_BOOLEAN;
}

/* Whether a number is finite and has no fraction. */
bool number_is_whole(neap_value number);
/* Whether it is a whole number, and not a boolean, that int64 holds. */
bool number_is_int64(neap_value number);
/* Refuses an end of a range of whole numbers unless the dtype holds every whole number up to it. */
neap_status number_check_countable(neap_value number, neap_dtype dtype);
/* Floats round any number and bool tests it; an integer dtype must hold it exactly. */
neap_status number_check_fits(neap_value number, neap_dtype dtype);

#endif
