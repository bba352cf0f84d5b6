/* What must hold for every format. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "spec/fuzz/fuzz.h"

void fuzz_fail(const char *text, const char *file, int line) {
    (void)fprintf(stderr, "%s:%d: this does not hold: %s\nThe last error was: %s\n", file, line, text,
                  neap_last_error());
    abort();
}

bool accepted(neap_status status) {
    REQUIRE(status == NEAP_OK || status == NEAP_INVALID || status == NEAP_IO || status == NEAP_NO_MEMORY);
    REQUIRE(status == NEAP_OK || *neap_last_error_detail());
    return status == NEAP_OK;
}

bool same_bits(const neap_tensor *a, const neap_tensor *b) {
    const neap_layout *x = neap_layout_of(a), *y = neap_layout_of(b);
    REQUIRE(x->contiguous && y->contiguous);
    return x->dtype == y->dtype && x->rank == y->rank &&
           memcmp(x->shape, y->shape, x->rank * sizeof *x->shape) == 0 &&
           (x->numel == 0 || memcmp(x->data, y->data, x->numel * neap_dtype_size(x->dtype)) == 0);
}
