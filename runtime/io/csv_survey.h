/* What the first rows of a CSV say about the rest: its separator, its header, and where its values start. */
#ifndef NEAP_IO_CSV_SURVEY_H
#define NEAP_IO_CSV_SURVEY_H

#include "runtime/io/csv_rows.h"

typedef struct csv_survey {
    char separator;
    bool has_header;
    csv_place first; /* after any titles */
} csv_survey;

neap_status survey_csv(const source *from, csv_place start, const neap_csv_options *options, csv_survey *out);

/* How many cells of the current row look like numbers, and how many like text. */
typedef struct row_tally {
    int64_t numbers, texts;
} row_tally;

row_tally tally_row(const csv_rows *rows, const neap_csv_options *options);

#endif
