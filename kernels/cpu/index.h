/* What gathering and scattering share. */
#ifndef NEAP_KERNELS_CPU_INDEX_H
#define NEAP_KERNELS_CPU_INDEX_H

#include "kernels/cpu/cpu.h"

/* Element i of LISTED pairs with the element of INDEXED that is in the same place, except that along the
 * indexed dimension it is at position INDEX[i]. */
enum { INDEXED, INDEX, LISTED };

typedef struct index_job {
    neap_layout operands[3];
    int64_t indexed_stride;
    grid lines;
    grid_axis line;
    int64_t piece; /* one item of work: elements of a line to gather, or lines to scatter */
} index_job;

/* Sets the INDEX operand from the call's second input. */
neap_status check_index_input(kernel_call *call, index_job *job);
/* Cuts the operands into lines. */
void plan_lines(index_job *job, int dim);

#endif
