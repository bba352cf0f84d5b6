/* Reads a CSV: checks the options and the text, surveys its first rows, chooses columns, and fills the
 * matrix. */
#include <stdio.h>

#include "runtime/core/device.h"
#include "runtime/core/heap.h"
#include "runtime/io/csv_matrix.h"
#include "runtime/io/csv_survey.h"
#include "runtime/io/signature.h"
#include "runtime/io/text.h"

#define NUMBER_CHARACTERS "0123456789+-eE"

typedef struct request {
    neap_csv_options options;
    neap_dtype dtype;
    neap_csv **out;
} request;

static neap_status check_marks(neap_csv_options *options) {
    const char *thousands = options->thousands;
    if (options->separator &&
        ((uint8_t)options->separator > 127 || strchr(NUMBER_CHARACTERS ".\"\r\n", options->separator)))
        return invalid("'separator' cannot be a quote, a line end or a part of a number, and must be ASCII");
    if (options->decimal && !strchr(".,", options->decimal))
        return invalid("'decimal' must be '.' or ','");
    if (thousands &&
        (!thousands[0] || strpbrk(thousands, NUMBER_CHARACTERS) || thousands[0] == options->decimal))
        return invalid("'thousands' must be a mark other than the decimal one, got '%.20s'", thousands);
    if (thousands && !options->decimal && strchr(".,", thousands[0]))
        options->decimal = thousands[0] == '.' ? ',' : '.';
    return NEAP_OK;
}

static neap_status check_options(request *wanted) {
    const neap_csv_options *options = &wanted->options;
    TRY(device_check(options->device));
    TRY(neap_dtype_parse(options->dtype ? options->dtype : "float32", &wanted->dtype));
    if (options->skip < 0 || options->rows < 0)
        return invalid("'skip' and 'rows' cannot be negative");
    for (size_t i = 0; i < options->missing_count; i++)
        if (options->missing[i].kind != NEAP_STRING)
            return invalid("'missing' must hold strings, got %s", value_text(options->missing[i]).text);
    return plain_locale() ? check_marks(&wanted->options) : NEAP_NO_MEMORY;
}

static neap_status check_text(const source *from, const char *text) {
    const size_t valid = text_valid_length(text, from->size);
    if ((int64_t)valid == from->size && strncmp(text, LFS_MAGIC, strlen(LFS_MAGIC)) != 0)
        return NEAP_OK;
    csv_place place = {text, 1};
    while (text + valid > place.text + strcspn(place.text, "\r\n"))
        place = csv_line_after(place);
    short_text reason;
    (void)snprintf(reason.text, sizeof reason.text,
                   "line %" PRId64 " has the byte 0x%02X, which is not UTF-8 text; save the file as UTF-8",
                   place.line, (uint8_t)text[valid]);
    return refuse_format(from, "a CSV file in UTF-8", reason.text);
}

static neap_status read_table(csv_rows *rows, const csv_survey *survey, const request *wanted,
                              csv_columns *columns, neap_tensor **matrix) {
    TRY(csv_rows_next_filled(rows));
    if (!rows->line)
        return damaged(rows->from, "has no rows%s",
                       wanted->options.skip ? " after those that skip leaves out" : "");
    TRY(choose_columns(rows, survey->has_header, &wanted->options, columns));
    if (!survey->has_header)
        rows->next = survey->first;
    builder b;
    builder_start(&b, rows->from->context);
    neap_tensor *on_cpu = read_matrix(&b, rows, columns, &wanted->options, wanted->dtype);
    return builder_finish(&b, moved(&b, on_cpu, wanted->options.device), matrix);
}

static neap_status read_text(const source *from, const char *text, const request *wanted) {
    TRY(check_text(from, text));
    csv_place start = {text + text_mark_length(text, from->size), 1};
    while (start.line <= wanted->options.skip && *start.text)
        start = csv_line_after(start);
    csv_survey survey;
    TRY(survey_csv(from, start, &wanted->options, &survey));
    neap_csv *result = heap_alloc(1, sizeof *result);
    if (!result)
        return NEAP_NO_MEMORY;
    csv_rows rows;
    csv_columns columns = {};
    csv_rows_start(&rows, from, survey.first, survey.separator);
    const neap_status status = read_table(&rows, &survey, wanted, &columns, &result->matrix);
    csv_rows_finish(&rows);
    free(columns.places);
    result->names = columns.names;
    if (status)
        neap_csv_free(result);
    else
        *wanted->out = result;
    return status;
}

static neap_status read_csv(const source *from, void *job) {
    TRY(check_options(job));
    neap_tensor *text;
    TRY(source_read_text(from, 0, from->size, &text));
    const neap_status status = read_text(from, text->layout.data, job);
    neap_release(text);
    return status;
}

static request request_of(const neap_csv_options *options, neap_csv **out) {
    return (request){.options = options ? *options : (neap_csv_options){}, .out = out};
}

neap_status neap_read_csv(neap_context *context, const char *path, const neap_csv_options *options,
                          neap_csv **out) {
    request wanted = request_of(options, out);
    return error_in("read_csv", read_from_file(context, path, read_csv, &wanted));
}

neap_status neap_decode_csv(neap_context *context, const char *text, size_t length,
                            const neap_csv_options *options, neap_csv **out) {
    request wanted = request_of(options, out);
    return error_in("decode_csv", read_from_bytes(context, text, length, read_csv, &wanted));
}

void neap_csv_free(neap_csv *csv) {
    if (!csv)
        return;
    neap_release(csv->matrix);
    free((void *)csv->names);
    free(csv);
}
