/* CSV text as rows of cells, one row at a time. */
#ifndef NEAP_IO_CSV_ROWS_H
#define NEAP_IO_CSV_ROWS_H

#include <csv.h>

#include "runtime/io/source.h"

/* The start of a line. The text has no zero byte but the one that ends it. */
typedef struct csv_place {
    const char *text;
    int64_t line;
} csv_place;

typedef struct csv_rows {
    const source *from;
    csv_place next;
    char separator;
    /* The current row. */
    int64_t line;          /* on which it starts, or 0 after the last row */
    int64_t count, filled; /* cells, and those of them that are not empty */
    bool quoted_empty;     /* whether a cell is written as "" */
    size_t *starts;
    char *cells;
    size_t used, cell_capacity, start_capacity;
    bool ended, out_of_memory;
    struct csv_parser parser;
} csv_rows;

/* Lines end with LF, CRLF or CR. At the end of the text it stays there. */
csv_place csv_line_after(csv_place place);

void csv_rows_start(csv_rows *rows, const source *from, csv_place first, char separator);
/* A blank line is a row with no cells. */
neap_status csv_rows_next(csv_rows *rows);
/* Passes over rows that are wholly empty. */
neap_status csv_rows_next_filled(csv_rows *rows);
void csv_rows_finish(csv_rows *rows);

/* Without its quotes or the spaces around it. A cell beyond the end of the row is empty. */
static inline const char *csv_cell(const csv_rows *rows, int64_t column) {
    return column < rows->count ? rows->cells + rows->starts[column] : "";
}

#endif
