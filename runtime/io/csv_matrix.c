/* Fills the matrix row by row. A cell that cannot be stored as it is meant stops the reading. */
#include "runtime/io/csv_matrix.h"

#include <math.h>
#include <stdio.h>

#include "runtime/io/csv_cell.h"
#include "runtime/io/csv_survey.h"

/* Every float dtype holds numbers up to this. */
#define LARGEST_HALF 65504.0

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
static const char *check_mark(filler *f, const char *cell, cell_value value) {
    if (!f->mark) {
        f->mark = value.mark;
        f->mark_line = f->rows->line;
        (void)snprintf(f->mark_cell, sizeof f->mark_cell, "%s", cell);
        /* Semicolons come from the lands where a point groups thousands. */
        f->mark_is_certain = value.mark == '.' && f->rows->separator != ';';
    }
    f->mark_is_certain |= !value.may_be_grouped;
    if (value.mark == f->mark)
        return NULL;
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
static const char *store(void *element, neap_dtype dtype, cell_value value) {
    if (value.kind == CELL_HUGE)
        return "is too large for any dtype";
    if (dtype_is_float(dtype)) {
        element_write(element, dtype, value.number);
        return overflows(element, dtype, value.number) ? "is too large for the dtype; pass dtype = 'float64'"
                                                       : NULL;
    }
    if (value.kind == CELL_MISSING)
        return "is a missing value, which only a float dtype can hold";
    const double real = number_as_real(value.number);
    const bool was_rounded = value.number.kind == NEAP_REAL && fabs(real) >= 0x1p53;
    if (dtype == NEAP_BOOL ? real != 0 && real != 1 : was_rounded || number_check_fits(value.number, dtype))
        return "does not fit the dtype exactly; pass a wider one, such as dtype = 'float64'";
    element_write(element, dtype, value.number);
    return NULL;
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
        const char *cell = is_empty ? "" : csv_cell(f->rows, f->columns->places[i]), *problem = NULL;
        if (may_be_padding(f, i) && !dtype_is_float(dtype))
            continue;
        const cell_value value = csv_read_cell(cell, f->options);
        if (value.kind == CELL_TEXT)
            problem = explain_text(f, cell);
        if (!problem && value.mark)
            problem = check_mark(f, cell, value);
        if (problem || (problem = store(element, dtype, value)))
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

static neap_status fill(filler *f) {
    while (!is_full(f)) {
        TRY(csv_rows_next(f->rows));
        if (!f->rows->line)
            break;
        TRY(take_row(f));
    }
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

/* A row takes a line, and a byte for each cell. */
static int64_t most_rows(const csv_rows *rows, const csv_columns *columns, const neap_csv_options *options) {
    csv_place end = rows->next;
    while (*end.text)
        end = csv_line_after(end);
    const int64_t most =
        min_i64(end.line - rows->next.line, (end.text - rows->next.text + 1) / columns->least);
    return options->rows ? min_i64(most, options->rows) : most;
}

static void note_wanted_columns(filler *f) {
    const csv_columns *columns = f->columns;
    for (int64_t i = 0; i < columns->count; i++)
        if (f->options->column_count || (columns->names ? *columns->names[i] : i == 0))
            note_used(f, i);
}

static neap_tensor *without_padding(builder *b, neap_tensor *matrix, const filler *f, csv_columns *columns) {
    if (!columns->names || f->end_used - f->first_used == columns->count)
        return matrix;
    columns->count = f->end_used - f->first_used;
    memmove(columns->names, columns->names + f->first_used, columns->count * sizeof *columns->names);
    return unary(b, &contiguous_op, narrowed(b, matrix, 1, f->first_used, columns->count));
}

neap_tensor *read_matrix(builder *b, csv_rows *rows, csv_columns *columns, const neap_csv_options *options,
                         neap_dtype dtype) {
    const int64_t shape[] = {most_rows(rows, columns, options), columns->count};
    neap_tensor *matrix;
    if (!builder_check(b, neap_empty(b->context, dtype, NEAP_CPU, 2, shape, &matrix)) ||
        !builder_own(b, matrix))
        return NULL;
    filler f = {rows,
                columns,
                options,
                matrix->layout,
                .first_used = columns->count,
                .mark = options->decimal,
                .mark_is_certain = options->decimal != 0};
    note_wanted_columns(&f);
    if (!builder_check(b, fill(&f)))
        return NULL;
    return without_padding(b, f.done < shape[0] ? narrowed(b, matrix, 0, 0, f.done) : matrix, &f, columns);
}
