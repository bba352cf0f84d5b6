/* Each guess here is either the only sensible reading, or refused with the option that settles it. */
#include "runtime/io/csv_survey.h"

#include "runtime/io/csv_cell.h"

enum { SAMPLE_ROWS = 50, FIRST_YEAR = 1800, LAST_YEAR = 2200 };

row_tally tally_row(const csv_rows *rows, const neap_csv_options *options) {
    row_tally tally = {};
    for (int64_t i = 0; i < rows->count; i++) {
        const cell_kind kind = csv_cell_looks_like(csv_cell(rows, i), options);
        tally.numbers += kind == CELL_NUMBER;
        tally.texts += kind == CELL_TEXT;
    }
    return tally;
}

static bool row_contains(const csv_rows *rows, const char *characters) {
    for (int64_t i = 0; i < rows->count; i++)
        if (strpbrk(csv_cell(rows, i), characters))
            return true;
    return false;
}

/* Counts the rows that a separator splits, and above all the numbers that come out of them. */
static neap_status score_separator(const source *from, csv_place start, const neap_csv_options *options,
                                   char separator, int64_t *score) {
    csv_rows rows;
    csv_rows_start(&rows, from, start, separator);
    /* A mark of the numbers can also be the separator only if they are quoted. */
    bool possible =
        separator != options->decimal && !(options->thousands && options->thousands[0] == separator);
    neap_status status = NEAP_OK;
    *score = 0;
    for (int i = 0; i < SAMPLE_ROWS && !(status = csv_rows_next_filled(&rows)) && rows.line; i++) {
        if (rows.count > 1)
            *score += 1 + tally_row(&rows, options).numbers * (SAMPLE_ROWS + 1);
        possible = possible || row_contains(&rows, (char[]){separator, 0});
    }
    csv_rows_finish(&rows);
    *score = possible ? *score : -1;
    return status == NEAP_NO_MEMORY ? status : NEAP_OK;
}

static neap_status find_separator(const source *from, csv_place start, const neap_csv_options *options,
                                  char *out) {
    int64_t best = -1, score;
    for (const char *candidate = ",|;\t"; *candidate; candidate++) {
        TRY(score_separator(from, start, options, *candidate, &score));
        /* A later one wins a tie, because commas also lie within numbers, as in 1,5;2,5. */
        if (score > best || (score == best && score > 0)) {
            best = score;
            *out = *candidate;
        }
    }
    return NEAP_OK;
}

/* Titles are lines of one cell above a line of several names. Above numbers such a line may be the header of
 * a column with decimal commas, unless it is a comment, or a spreadsheet's with an empty row under it. */
static neap_status pass_titles(csv_rows *rows, const neap_csv_options *options, csv_place *first) {
    for (bool set_apart = false;;) {
        const csv_place place = rows->next;
        TRY(csv_rows_next(rows));
        const row_tally tally = tally_row(rows, options);
        const bool names = tally.texts > 1 && (tally.numbers == 0 || options->header == NEAP_YES);
        if (rows->filled > 1 && (names || set_apart))
            *first = place;
        if (!rows->line || rows->filled > 1 || tally.numbers > 0)
            return NEAP_OK;
        set_apart = rows->filled ? *csv_cell(rows, 0) == '#' : set_apart || rows->count > 1;
    }
}

/* Whether the row counts up by one, as a header of years does, or the 0,1,2 that pandas writes. */
static bool counts_up(const csv_rows *rows, const neap_csv_options *options, double *first) {
    const int64_t unnamed = *csv_cell(rows, 0) == 0;
    for (int64_t i = unnamed; i < rows->count; i++) {
        cell_value cell;
        csv_read_cell(csv_cell(rows, i), options, &cell);
        if (cell.kind != CELL_NUMBER || cell.mark)
            return false;
        *first = i == unnamed ? number_as_real(cell.number) : *first;
        if (number_as_real(cell.number) != *first + (double)(i - unnamed))
            return false;
    }
    return rows->count - unnamed > 1;
}

static neap_status find_header(csv_rows *rows, const neap_csv_options *options, bool *out) {
    TRY(csv_rows_next_filled(rows));
    const row_tally tally = tally_row(rows, options);
    const int64_t line = rows->line;
    if (tally.texts > 0 && tally.numbers > 0)
        return damaged(rows->from,
                       "line %" PRId64
                       " has both text and numbers; pass header = true if it names the columns, "
                       "header = false if it is data, or skip = %" PRId64 " if it is a title",
                       line, line);
    *out = tally.texts > 0;
    double first = 0;
    if (!counts_up(rows, options, &first))
        return NEAP_OK;
    TRY(csv_rows_next_filled(rows));
    if (first == 0 ? row_contains(rows, ".,") : first >= FIRST_YEAR && first <= LAST_YEAR)
        return damaged(rows->from,
                       "line %" PRId64
                       " counts up from %d, so it may be names or data; pass header = true or "
                       "header = false",
                       line, (int)first);
    return NEAP_OK;
}

static bool names_a_column(const neap_csv_options *options) {
    for (size_t i = 0; i < options->column_count; i++)
        if (options->columns[i].kind == NEAP_STRING)
            return true;
    return false;
}

static neap_status find_first_row(csv_rows *rows, neap_csv_options options, csv_survey *out) {
    if (options.header == NEAP_DETECT && names_a_column(&options))
        options.header = NEAP_YES;
    if (options.header != NEAP_NO)
        TRY(pass_titles(rows, &options, &out->first));
    rows->next = out->first;
    out->has_header = options.header == NEAP_YES;
    return options.header == NEAP_DETECT ? find_header(rows, &options, &out->has_header) : NEAP_OK;
}

neap_status survey_csv(const source *from, csv_place start, const neap_csv_options *options,
                       csv_survey *out) {
    *out = (csv_survey){.separator = options->separator};
    /* Excel's way to state the separator. */
    if (strncmp(start.text, "sep=", 4) == 0 && strcspn(start.text, "\r\n") == 5) {
        out->separator = out->separator ? out->separator : start.text[4];
        start = csv_line_after(start);
    }
    out->first = start;
    if (!out->separator)
        TRY(find_separator(from, start, options, &out->separator));
    csv_rows rows;
    csv_rows_start(&rows, from, start, out->separator);
    const neap_status status = find_first_row(&rows, *options, out);
    csv_rows_finish(&rows);
    return status;
}
