/* The columns of a CSV that go into the matrix, and their names. */
#ifndef NEAP_IO_CSV_COLUMNS_H
#define NEAP_IO_CSV_COLUMNS_H

#include "runtime/io/csv_rows.h"

typedef struct csv_columns {
    int64_t line;         /* of the row that they were taken from */
    int64_t width, least; /* the cells of that row, and the fewest that another may have */
    int64_t count;
    int64_t *places;    /* of each chosen column among the cells, from 0 */
    const char **names; /* of each chosen column, or NULL. Their text is in the same allocation */
} csv_columns;

/* From the current row, which is the header or the first of the values. The caller frees both arrays, even
 * after a failure. */
neap_status choose_columns(const csv_rows *rows, bool is_header, const neap_csv_options *options,
                           csv_columns *out);

#endif
