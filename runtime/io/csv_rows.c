/* libcsv parses the rows that have quotes. It is fed a line at a time, so that each row knows its line. */
#include "runtime/io/csv_rows.h"

#include "runtime/core/heap.h"

/* libcsv grows its buffer by this much at a time. */
enum { BUFFER_STEP = 1 << 16 };

static csv_place after_ending(csv_place place, size_t length) {
    const char *end = place.text + length;
    return (csv_place){end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != 0), place.line + 1};
}

csv_place csv_line_after(csv_place place) {
    return after_ending(place, strcspn(place.text, "\r\n"));
}

void csv_rows_start(csv_rows *rows, const source *from, csv_place first, char separator) {
    *rows = (csv_rows){.from = from, .next = first, .separator = separator};
    /* Strictly, because a lenient parser lets a stray quote swallow the lines after it. */
    csv_init(&rows->parser, CSV_STRICT | CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
    csv_set_delim(&rows->parser, separator);
    csv_set_blk_size(&rows->parser, BUFFER_STEP);
}

static bool make_room(csv_rows *rows, size_t bytes) {
    return !heap_reserve(&rows->cells, &rows->cell_capacity, rows->used + bytes, 1) &&
           !heap_reserve(&rows->starts, &rows->start_capacity, (size_t)rows->count + 1, sizeof *rows->starts);
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

/* `bytes` is NULL for an empty cell that has no quotes. */
static inline void add_cell(csv_rows *rows, const char *bytes, size_t length) {
    /* A run of spaces is one separator. */
    if (!bytes && rows->separator == ' ')
        return;
    const char *text = bytes ? bytes : "";
    for (; length > 0 && is_blank(text[0]); length--)
        text++;
    while (length > 0 && is_blank(text[length - 1]))
        length--;
    const bool has_room =
        rows->cell_capacity - rows->used > length && (size_t)rows->count < rows->start_capacity;
    if (!has_room && !make_room(rows, length + 1)) {
        rows->out_of_memory = true;
        return;
    }
    *(char *)mempcpy(rows->cells + rows->used, text, length) = 0;
    rows->starts[rows->count++] = rows->used;
    rows->used += length + 1;
    rows->filled += length > 0;
    rows->quoted_empty |= bytes && length == 0;
}

static void end_cell(void *bytes, size_t length, void *user) {
    add_cell(user, bytes, length);
}

static void end_row([[maybe_unused]] int terminator, void *user) {
    ((csv_rows *)user)->ended = true;
}

static neap_status feed(csv_rows *rows, const char *text, size_t length) {
    if (csv_parse(&rows->parser, text, length, end_cell, end_row, rows) == length && !rows->out_of_memory)
        return NEAP_OK;
    if (rows->out_of_memory || csv_error(&rows->parser) != CSV_EPARSE)
        return neap_fail(NEAP_NO_MEMORY, "out of memory: there is no room for line %" PRId64, rows->line);
    return damaged(rows->from,
                   "line %" PRId64
                   ": a quote is out of place (quote the whole cell, and double the quotes within "
                   "it; if the line is a title, pass skip = %" PRId64 ")",
                   rows->line, rows->line);
}

/* A line with no quote needs no parser, whose loop over bytes would take over a third of the time. */
static neap_status split_plain_line(csv_rows *rows, size_t length) {
    const char *next = rows->next.text, *end = next + length;
    for (bool last = false; !last; next++) {
        while (next < end && is_blank(*next) && *next != rows->separator)
            next++;
        const char *stop = next < end ? memchr(next, rows->separator, end - next) : nullptr;
        last = !stop;
        stop = last ? end : stop;
        if (stop > next || !last || rows->count > 0)
            add_cell(rows, stop > next ? next : nullptr, stop - next);
        next = stop;
    }
    rows->next = after_ending(rows->next, length);
    return rows->out_of_memory ? NEAP_NO_MEMORY : NEAP_OK;
}

neap_status csv_rows_next(csv_rows *rows) {
    rows->count = rows->filled = 0;
    rows->used = 0;
    rows->quoted_empty = false;
    rows->line = *rows->next.text ? rows->next.line : 0;
    if (!rows->line)
        return NEAP_OK;
    const size_t plain = strcspn(rows->next.text, "\r\n\"");
    if (rows->next.text[plain] != '"')
        return split_plain_line(rows, plain);
    for (rows->ended = false; !rows->ended;) {
        if (!*rows->next.text)
            return damaged(rows->from, "line %" PRId64 ": a quote is never closed", rows->line);
        const size_t length = strcspn(rows->next.text, "\r\n");
        TRY(feed(rows, rows->next.text, length));
        TRY(feed(rows, "\n", 1));
        rows->next = after_ending(rows->next, length);
    }
    return NEAP_OK;
}

neap_status csv_rows_next_filled(csv_rows *rows) {
    do
        TRY(csv_rows_next(rows));
    while (rows->line && rows->filled == 0);
    return NEAP_OK;
}

void csv_rows_finish(csv_rows *rows) {
    csv_free(&rows->parser);
    free(rows->cells);
    free(rows->starts);
}
