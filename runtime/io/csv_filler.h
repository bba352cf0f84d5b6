/* Turns the rows of a CSV into those of a matrix. */
#ifndef NEAP_IO_CSV_FILLER_H
#define NEAP_IO_CSV_FILLER_H

#include "runtime/io/csv_columns.h"

typedef struct filler {
    csv_rows *rows;
    const csv_columns *columns;
    const neap_csv_options *options;
    neap_layout matrix;
    int64_t done;
    int64_t empty_rows, first_empty_line; /* since the last row of values */
    int64_t first_used, end_used;         /* the columns between those that have had no name and no text */
    /* The decimal mark. Unless an option gives it, it is that of the first cell which has one. */
    char mark;
    bool mark_is_certain;
    int64_t mark_line;
    char mark_cell[32];
} filler;

filler filler_start(csv_rows *rows, const csv_columns *columns, const neap_csv_options *options,
                    const neap_layout *matrix);
/* Reads the rows that start before `end`. The matrix must have room for them. */
neap_status filler_read(filler *f, const char *end);
/* Whether the two would do the same with any further rows. */
bool fillers_agree(const filler *a, const filler *b);
/* Refuses what the whole file has left ambiguous. */
neap_status filler_finish(filler *f);

#endif
