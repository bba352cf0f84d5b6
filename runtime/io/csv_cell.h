/* What the text of one cell means. */
#ifndef NEAP_IO_CSV_CELL_H
#define NEAP_IO_CSV_CELL_H

#include "neap.h"

/* A HUGE cell is a number beyond float64. */
typedef enum cell_kind { CELL_TEXT, CELL_MISSING, CELL_NUMBER, CELL_HUGE } cell_kind;

typedef struct cell_value {
    cell_kind kind;
    neap_value number;
    char mark;           /* the decimal mark that it was read with, or 0 */
    bool may_be_grouped; /* as in 1,234, where the mark could also separate thousands */
} cell_value;

/* Either decimal mark is accepted. plain_locale() must have succeeded. */
void csv_read_cell(const char *cell, const neap_csv_options *options, cell_value *out);
/* The same as its kind, but CELL_NUMBER for anything that is made like a number, however it is punctuated. */
cell_kind csv_cell_looks_like(const char *cell, const neap_csv_options *options);

#endif
