/* Turns the `columns` option into places among a row's cells. */
#include "runtime/io/csv_columns.h"

#include "runtime/core/heap.h"

static neap_status refuse_name(const csv_rows *rows, const char *name) {
    enum { MOST_SHOWN = 12 };
    const neap_status status =
        damaged(rows->from, "has no column '%.60s'; line %" PRId64 " names", name, rows->line);
    for (int64_t i = 0; i < min_i64(rows->count, MOST_SHOWN); i++)
        neap_fail(status, "%s%s '%.30s'", neap_last_error_detail(), i ? "," : "", csv_cell(rows, i));
    return rows->count > MOST_SHOWN ? neap_fail(status, "%s and more", neap_last_error_detail()) : status;
}

static neap_status place_of_name(const csv_rows *rows, bool is_header, const char *name, int64_t *place) {
    if (!is_header)
        return invalid("column '%.60s' needs a header; with header = false, give its position", name);
    *place = -1;
    for (int64_t i = 0; i < rows->count; i++) {
        if (strcmp(csv_cell(rows, i), name) != 0)
            continue;
        if (*place >= 0)
            return damaged(rows->from,
                           "line %" PRId64 ": columns %" PRId64 " and %" PRId64
                           " are both named '%.60s'; give a position instead",
                           rows->line, *place + 1, i + 1, name);
        *place = i;
    }
    return *place < 0 ? refuse_name(rows, name) : NEAP_OK;
}

static neap_status place_of(const csv_rows *rows, bool is_header, neap_value column, int64_t *place) {
    if (column.kind == NEAP_STRING)
        return place_of_name(rows, is_header, column.as.string, place);
    if (!value_is_number(column) || !number_is_int64(column))
        return invalid("'columns' must hold names and positions, got %s", value_text(column).text);
    const neap_layout row = {.rank = 1, .shape = {rows->count}};
    return position_resolve(number_as_integer(column), rows->count, "column", &row, place);
}

static neap_status copy_names(const csv_rows *rows, csv_columns *columns) {
    size_t bytes = columns->count * sizeof(char *);
    for (int64_t i = 0; i < columns->count; i++)
        bytes += strlen(csv_cell(rows, columns->places[i])) + 1;
    columns->names = heap_alloc(bytes, 1);
    if (!columns->names)
        return NEAP_NO_MEMORY;
    char *next = (char *)(columns->names + columns->count);
    for (int64_t i = 0; i < columns->count; i++) {
        columns->names[i] = next;
        next = stpcpy(next, csv_cell(rows, columns->places[i])) + 1;
    }
    return NEAP_OK;
}

neap_status choose_columns(const csv_rows *rows, bool is_header, const neap_csv_options *options,
                           csv_columns *out) {
    out->line = rows->line;
    out->width = out->least = rows->count;
    while (is_header && out->least > 1 && !*csv_cell(rows, out->least - 1))
        out->least--;
    out->count = options->column_count ? (int64_t)options->column_count : rows->count;
    out->places = heap_alloc(out->count, sizeof *out->places);
    if (!out->places)
        return NEAP_NO_MEMORY;
    for (int64_t i = 0; i < out->count; i++) {
        out->places[i] = i;
        if (options->column_count)
            TRY(place_of(rows, is_header, options->columns[i], &out->places[i]));
    }
    return is_header ? copy_names(rows, out) : NEAP_OK;
}
