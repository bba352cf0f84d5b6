/* The values of a CSV as a matrix. */
#ifndef NEAP_IO_CSV_MATRIX_H
#define NEAP_IO_CSV_MATRIX_H

#include "runtime/io/csv_columns.h"
#include "runtime/ops/builder.h"

/* Reads the remaining rows. The result is the builder's, and may
 * have fewer columns than were chosen: `columns` is changed to match. */
neap_tensor *read_matrix(builder *b, csv_rows *rows, csv_columns *columns, const neap_csv_options *options,
                         neap_dtype dtype);

#endif
