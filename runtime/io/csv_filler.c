/* Fills the matrix row by row. A cell that cannot be stored as it is meant stops the reading. */
#include "runtime/io/csv_filler.h"

#include <math.h>
#include <stdio.h>

#include "runtime/io/csv_cell.h"
#include "runtime/io/csv_survey.h"

/* Every float dtype holds numbers up to this. */
constexpr double LARGEST_HALF = 65504;

static neap_status refuse_cell(const filler *f, int64_t line, int64_t column, const char *cell,
                               const char *problem) {
    const char *name = f->columns->names ? f->columns->names[column] : "";
    return damaged(f->rows->from, "line %" PRId64 ", column %" PRId64 "%s%.60s%s: '%.60s' %s", line,
                   f->columns->places[column] + 1, *name ? " (" : "", name, *name ? ")" : "", cell, problem);
}

static const char *explain_text(const filler *f, const char *cell) {
    const csv_rows *rows = f->rows;
    if (f->columns->width == 1 && strpbrk(cell, " \t,;:|"))
        return "is not a number; if it is several cells, pass their separator, as in separator = ' '";
    if (csv_cell_looks_like(cell, f->options) == CELL_NUMBER && !strchr(cell + 1, '-'))
        return "is not a number; if it has a thousands separator, pass that as thousands, or else choose "
               "other "
               "columns with columns";
    if (f->done == 0 && tally_row(rows, f->options).numbers == 0)
        return "is not a number; if this line is the header, pass the number of lines above it as skip; if "
               "it is more of the header, skip it too, with header = false";
    return "is not a number; leave the column out with columns, list the text in missing, or end before a "
           "footer with rows";
}

/* Returns what is wrong, or NULL. */
static const char *check_mark(filler *f, const char *cell, const cell_value *value) {
    if (!f->mark) {
        f->mark = value->mark;
        f->mark_line = f->rows->line;
        (void)snprintf(f->mark_cell, sizeof f->mark_cell, "%s", cell);
        /* Semicolons come from the lands where a point groups thousands. */
        f->mark_is_certain = value->mark == '.' && f->rows->separator != ';';
    }
    f->mark_is_certain |= !value->may_be_grouped;
    if (value->mark == f->mark)
        return nullptr;
    return f->mark == '.' ? "has a comma, but decimals are marked with a point here; pass thousands = ',' or "
                            "thousands = '.' for the mark that groups digits"
                          : "has a point, but decimals are marked with a comma here; pass thousands = '.' or "
                            "thousands = ',' for the mark that groups digits";
}

static bool overflows(const void *element, neap_dtype dtype, neap_value number) {
    const double real = number_as_real(number);
    return fabs(real) > LARGEST_HALF && isfinite(real) && isinf(element_read(element, dtype).as.real);
}

/* Returns what is wrong, or NULL. */
static const char *store(void *element, neap_dtype dtype, const cell_value *value) {
    if (value->kind == CELL_HUGE)
        return "is too large for any dtype";
    if (dtype_is_float(dtype)) {
        element_write(element, dtype, value->number);
        return overflows(element, dtype, value->number) ? "is too large for the dtype; pass dtype = 'float64'"
                                                        : nullptr;
    }
    if (value->kind == CELL_MISSING)
        return "is a missing value, which only a float dtype can hold";
    const double real = number_as_real(value->number);
    const bool was_rounded = value->number.kind == NEAP_REAL && fabs(real) >= 0x1p53;
    if (dtype == NEAP_BOOL ? real != 0 && real != 1 : was_rounded || number_check_fits(value->number, dtype))
        return "does not fit the dtype exactly; pass a wider one, such as dtype = 'float64'";
    element_write(element, dtype, value->number);
    return nullptr;
}

/* Spreadsheets pad a table with columns that have neither a name nor a value. */
static bool may_be_padding(const filler *f, int64_t column) {
    return column < f->first_used || column >= f->end_used;
}

static void note_used(filler *f, int64_t column) {
    f->first_used = min_i64(f->first_used, column);
    f->end_used = max_i64(f->end_used, column + 1);
}

static neap_status note_filled_columns(filler *f) {
    for (int64_t i = 0; f->end_used - f->first_used < f->columns->count && i < f->columns->count; i++) {
        if (!may_be_padding(f, i) || !*csv_cell(f->rows, i))
            continue;
        if (f->done > 0 && !dtype_is_float(f->matrix.dtype))
            return refuse_cell(f, f->rows->line, i, csv_cell(f->rows, i),
                               "is under missing values, which only a float dtype can hold");
        note_used(f, i);
    }
    return NEAP_OK;
}

/* Adds the current row, or an empty one that stood on `line`. */
static neap_status add_row(filler *f, int64_t line, bool is_empty) {
    const neap_dtype dtype = f->matrix.dtype;
    const int64_t count = f->columns->count, size = dtype_size(dtype);
    char *element = layout_at(&f->matrix, f->done * count);
    for (int64_t i = 0; i < count; i++, element += size) {
        const char *cell = is_empty ? "" : csv_cell(f->rows, f->columns->places[i]), *problem = nullptr;
        if (may_be_padding(f, i) && !dtype_is_float(dtype))
            continue;
        cell_value value;
        csv_read_cell(cell, f->options, &value);
        if (value.kind == CELL_TEXT)
            problem = explain_text(f, cell);
        if (!problem && value.mark)
            problem = check_mark(f, cell, &value);
        if (problem || (problem = store(element, dtype, &value)))
            return refuse_cell(f, line, i, cell, problem);
    }
    f->done++;
    return NEAP_OK;
}

static neap_status check_width(const filler *f) {
    const csv_rows *rows = f->rows;
    const csv_columns *columns = f->columns;
    int64_t count = rows->count;
    while (count > columns->width && !*csv_cell(rows, count - 1))
        count--;
    if (count >= columns->least && count <= columns->width)
        return NEAP_OK;
    const char *advice =
        count < columns->least ? "give every row all its cells, or end before a footer with rows"
        : rows->separator == ','
            ? "if a title is above the table, pass its lines as skip; if commas mark decimals, "
              "pass separator = ';'; quote any other cell that has a comma"
            : "if a title is above the table, pass its lines as skip";
    return damaged(rows->from,
                   "line %" PRId64 " has %" PRId64 " cell%s, but line %" PRId64 " has %" PRId64 "; %s",
                   rows->line, count, count == 1 ? "" : "s", columns->line, columns->width, advice);
}

static bool is_full(const filler *f) {
    return f->options->rows > 0 && f->done == f->options->rows;
}

static neap_status add_empty_rows(filler *f) {
    for (; f->options->keep_empty_rows == NEAP_YES && f->empty_rows > 0 && !is_full(f); f->empty_rows--)
        TRY(add_row(f, f->first_empty_line, true));
    f->empty_rows = 0;
    return NEAP_OK;
}

/* A blank line is no row, unless the table has one column: then it is the only way to write an empty cell
 * without quotes. */
static neap_status take_row(filler *f) {
    const csv_rows *rows = f->rows;
    const bool one_column = f->columns->width == 1;
    if (rows->filled == 0 && !(one_column && rows->quoted_empty)) {
        if ((one_column || rows->count >= f->columns->least) && f->empty_rows++ == 0)
            f->first_empty_line = rows->line;
        return NEAP_OK;
    }
    if (f->empty_rows > 0 && f->options->keep_empty_rows == NEAP_DETECT)
        return damaged(rows->from,
                       "line %" PRId64
                       " has only empty cells, so it may be a gap or a row of missing values; "
                       "pass keep_empty_rows = false or keep_empty_rows = true",
                       f->first_empty_line);
    TRY(add_empty_rows(f));
    if (is_full(f))
        return NEAP_OK;
    TRY(check_width(f));
    TRY(note_filled_columns(f));
    return add_row(f, rows->line, false);
}

filler filler_start(csv_rows *rows, const csv_columns *columns, const neap_csv_options *options,
                    const neap_layout *matrix) {
    filler f = {rows,
                columns,
                options,
                *matrix,
                .first_used = columns->count,
                .mark = options->decimal,
                .mark_is_certain = options->decimal != 0};
    for (int64_t i = 0; i < columns->count; i++)
        if (options->column_count || (columns->names ? *columns->names[i] != 0 : i == 0))
            note_used(&f, i);
    return f;
}

neap_status filler_read(filler *f, const char *end) {
    while (f->rows->next.text < end && !is_full(f)) {
        TRY(csv_rows_next(f->rows));
        TRY(take_row(f));
    }
    return NEAP_OK;
}

bool fillers_agree(const filler *a, const filler *b) {
    return a->empty_rows == 0 && b->empty_rows == 0 && a->mark == b->mark &&
           a->mark_is_certain == b->mark_is_certain && a->first_used == b->first_used &&
           a->end_used == b->end_used;
}

neap_status filler_finish(filler *f) {
    TRY(add_empty_rows(f));
    if (f->mark && !f->mark_is_certain)
        return damaged(f->rows->from,
                       "line %" PRId64
                       ": '%s' may have three decimals or a thousands separator, and no other "
                       "cell tells which; pass decimal = '%c' or thousands = '%c'",
                       f->mark_line, f->mark_cell, f->mark, f->mark);
    if (!f->columns->names && f->end_used < f->columns->count &&
        (f->done > 1 || !dtype_is_float(f->matrix.dtype)))
        return damaged(f->rows->from,
                       "has no header, and every row from line %" PRId64
                       " ends with a separator, so column %" PRId64
                       " may be missing values or no column at all; choose with columns",
                       f->columns->line, f->columns->count);
    return NEAP_OK;
}
