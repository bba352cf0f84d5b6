/* CSV: the first bytes choose the options. Threads change neither a result nor a refusal. What loads is
 * written out plainly, and loads again as it was. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "spec/fuzz/fuzz.h"

/* A zero leaves its option at the default. */
typedef struct choices {
    uint8_t dtype, separator, decimal, thousands, header, keep_empty_rows, skip, rows, missing, columns[3];
} choices;

/* Has room for what `options` points to. */
typedef struct settings {
    neap_csv_options options;
    neap_value columns[3], missing[2];
} settings;

static void choose(const choices *c, settings *out) {
    static const char *const marks[] = {nullptr, ",", ".", " ", "'", "\xC2\xA0", "\"", "\n"};
    static const char *const names[] = {"a", "b", "", "a b"};
    *out = (settings){.missing = {neap_string("-"), neap_string("1")}};
    size_t count = 0;
    for (; count < sizeof c->columns && c->columns[count]; count++)
        out->columns[count] = c->columns[count] < 128 ? neap_integer(c->columns[count] % 16 - 4)
                                                      : neap_string(names[c->columns[count] % 4]);
    out->options = (neap_csv_options){.dtype = neap_dtype_name((c->dtype + NEAP_FLOAT64) % NEAP_DTYPE_COUNT),
                                      .separator = (char)c->separator,
                                      .decimal = "\0.,"[c->decimal % 3],
                                      .thousands = marks[c->thousands % 8],
                                      .header = c->header % 3,
                                      .keep_empty_rows = c->keep_empty_rows % 3,
                                      .skip = c->skip % 4,
                                      .rows = c->rows,
                                      .columns = count ? out->columns : nullptr,
                                      .column_count = count,
                                      .missing = out->missing,
                                      .missing_count = c->missing % 3};
}

static neap_value element(const neap_tensor *matrix, int64_t i) {
    neap_value value;
    REQUIRE(!neap_read(matrix, i, 1, &value));
    return value;
}

/* With a prefix, since a column with no name may be dropped. */
static void write_name(FILE *file, const char *name) {
    (void)fputs("\"n", file);
    for (; *name; name++)
        (void)fprintf(file, *name == '"' ? "\"%c" : "%c", *name);
    (void)fputs("\",", file);
}

/* Each row ends in one more cell, so that none is empty. */
static void write_table(FILE *file, const neap_csv *table) {
    const neap_layout *layout = neap_layout_of(table->matrix);
    for (int64_t c = 0; c < layout->shape[1]; c++)
        write_name(file, table->names ? table->names[c] : "name");
    (void)fputs("end\n", file);
    for (int64_t i = 0; i < layout->numel; i++) {
        const neap_value cell = element(table->matrix, i);
        if (cell.kind == NEAP_REAL)
            (void)fprintf(file, isnan(cell.as.real) ? "," : "%.17g,", cell.as.real);
        else
            (void)fprintf(file, "%lld,",
                          (long long)(cell.kind == NEAP_BOOLEAN ? cell.as.boolean : cell.as.integer));
        (void)fputs((i + 1) % layout->shape[1] ? "" : "0\n", file);
    }
}

static bool same_value(neap_value a, neap_value b) {
    if (a.kind == NEAP_REAL)
        return a.as.real == b.as.real || (isnan(a.as.real) && isnan(b.as.real));
    return a.kind == NEAP_BOOLEAN ? a.as.boolean == b.as.boolean : a.as.integer == b.as.integer;
}

static void check_round_trip(neap_context *context, const neap_csv *first, const char *dtype) {
    char *text;
    size_t length;
    FILE *file = open_memstream(&text, &length);
    REQUIRE(file);
    write_table(file, first);
    REQUIRE(fclose(file) == 0);
    const neap_csv_options plain = {.dtype = dtype, .separator = ',', .decimal = '.', .header = NEAP_YES};
    neap_csv *second;
    REQUIRE(!neap_decode_csv(context, text, length, &plain, &second));
    const neap_layout *a = neap_layout_of(first->matrix), *b = neap_layout_of(second->matrix);
    REQUIRE(b->shape[0] == a->shape[0] && b->shape[1] == a->shape[1] + 1);
    for (int64_t i = 0; i < a->numel; i++)
        REQUIRE(same_value(element(first->matrix, i), element(second->matrix, i + i / a->shape[1])));
    neap_csv_free(second);
    free(text);
}

/* NULL if it is refused. */
static neap_csv *decode(neap_context *context, int threads, const char *bytes, size_t count,
                        const settings *chosen) {
    neap_csv *table;
    REQUIRE(!neap_set_threads(context, threads));
    const neap_status status =
        neap_decode_csv(context, bytes + sizeof(choices), count - sizeof(choices), &chosen->options, &table);
    return accepted(status) ? table : nullptr;
}

void check_csv(neap_context *context, const char *bytes, size_t count) {
    if (count < sizeof(choices))
        return;
    settings chosen;
    choose((const choices *)bytes, &chosen);
    neap_csv *in_parts = decode(context, 2, bytes, count, &chosen);
    char *refusal = in_parts ? nullptr : strdup(neap_last_error());
    neap_csv *whole = decode(context, 1, bytes, count, &chosen);
    if (whole) {
        REQUIRE(in_parts && same_bits(whole->matrix, in_parts->matrix));
        check_round_trip(context, whole, chosen.options.dtype);
    } else {
        REQUIRE(refusal && strcmp(refusal, neap_last_error()) == 0);
    }
    free(refusal);
    neap_csv_free(in_parts);
    neap_csv_free(whole);
}
