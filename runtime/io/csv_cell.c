/* Numbers are rounded correctly. Most need one multiplication or division, and the rest go to strtod. */
#include "runtime/io/csv_cell.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/io/text.h"

/* No digit after the 768th can change how a double rounds, except by not being zero. */
enum { EXACT_DIGITS = 19, MOST_DIGITS = 800, LARGEST_EXPONENT = 100000000 };

#define UNICODE_MINUS "\xe2\x88\x92"
#define NO_BREAK_SPACE "\xc2\xa0"
#define NARROW_SPACE "\xe2\x80\xaf"

/* Its digits, as a whole number, times ten to the exponent. */
typedef struct decimal {
    uint64_t value; /* of the digits, if there are at most EXACT_DIGITS */
    int64_t exponent;
    int count;
    char digits[MOST_DIGITS + 32]; /* without leading zeros; then room for an exponent */
} decimal;

static inline int64_t take_digits(const char **next, decimal *d) {
    const char *first = *next, *at = first;
    uint64_t value = d->value;
    int count = d->count;
    while (count == 0 && *at == '0')
        at++;
    for (; is_digit(*at) && count < MOST_DIGITS; at++) {
        value = 10 * value + (*at - '0');
        d->digits[count++] = *at;
    }
    for (; is_digit(*at); at++, d->exponent++)
        if (*at != '0')
            d->digits[MOST_DIGITS - 1] = '1';
    d->value = value;
    d->count = count;
    *next = at;
    return at - first;
}

static inline bool take(const char **next, const char *token) {
    const bool found = **next == token[0] && strncmp(*next, token, strlen(token)) == 0;
    *next += found ? strlen(token) : 0;
    return found;
}

/* Returns whether it is a minus. Signs are often random, so the usual ones take no branch. */
static inline bool take_sign(const char **next) {
    const char sign = **next;
    if (take(next, UNICODE_MINUS))
        return true;
    *next += (sign == '-') | (sign == '+');
    return sign == '-';
}

/* A space also stands for the no-break spaces that spreadsheets write, which look the same. */
static bool take_groups(const char **next, const char *separator, decimal *d) {
    while (take(next, separator) ||
           (separator[0] == ' ' && (take(next, NO_BREAK_SPACE) || take(next, NARROW_SPACE))))
        if (take_digits(next, d) != 3)
            return false;
    return true;
}

static bool take_exponent(const char **next, decimal *d) {
    const bool negative = take_sign(next), found = is_digit(**next);
    int64_t power = 0;
    for (; is_digit(**next); ++*next)
        power = power < LARGEST_EXPONENT ? 10 * power + (**next - '0') : power;
    d->exponent += negative ? -power : power;
    return found;
}

static double nearest_double(decimal *d) {
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    if (d->count == 0)
        return 0;
    if (d->count <= EXACT_DIGITS && llabs(d->exponent) <= 22) {
        const double power = powers[llabs(d->exponent)];
        /* Both operands are exact, so there is only one rounding. */
        if (d->value >> DBL_MANT_DIG == 0)
            return d->exponent < 0 ? (double)d->value / power : (double)d->value * power;
        /* A wider float settles it too, unless the result is within its error of halfway between doubles. */
        const long double wide =
            d->exponent < 0 ? (long double)d->value / power : (long double)d->value * power;
        if ((double)(wide * (1 - 2 * LDBL_EPSILON)) == (double)(wide * (1 + 2 * LDBL_EPSILON)))
            return (double)wide;
    }
    (void)snprintf(d->digits + d->count, sizeof d->digits - d->count, "e%lld", (long long)d->exponent);
    return strtod_l(d->digits, nullptr, plain_locale());
}

/* False unless the whole cell is a number in digits. */
static bool read_digits(const char *next, const char *thousands, cell_value *out) {
    decimal d;
    d.value = 0;
    d.exponent = d.count = 0;
    const bool negative = take_sign(&next);
    const int64_t leading = take_digits(&next, &d);
    const bool starts_as_group = leading >= 1 && leading <= 3 && d.count == leading;
    if (thousands && starts_as_group && !take_groups(&next, thousands, &d))
        return false;
    out->mark = *next == '.' || *next == ',' ? *next++ : 0;
    const int64_t places = out->mark ? take_digits(&next, &d) : 0;
    const bool scaled = *next == 'e' || *next == 'E';
    next += scaled;
    if (leading + places == 0 || (out->mark == ',' && places == 0) || (scaled && !take_exponent(&next, &d)) ||
        *next)
        return false;
    d.exponent -= places;
    out->may_be_grouped = starts_as_group && places == 3 && !scaled;
    out->kind = CELL_NUMBER;
    /* Zero is a real, to keep its sign. */
    if (d.exponent == 0 && d.count > 0 && d.count <= EXACT_DIGITS && d.value - negative <= INT64_MAX) {
        out->number = neap_integer((int64_t)(negative ? -d.value : d.value));
        return true;
    }
    const double size = nearest_double(&d);
    out->number = neap_real(size * (1 - 2 * negative));
    out->kind = isinf(size) ? CELL_HUGE : CELL_NUMBER;
    return true;
}

static cell_value read_word(const char *cell) {
    static const struct {
        const char *text;
        double value;
    } words[] = {{"", NAN},          {"na", NAN},         {"n/a", NAN},           {"#n/a", NAN},
                 {"<na>", NAN},      {"nan", NAN},        {"-nan", NAN},          {"null", NAN},
                 {"none", NAN},      {"true", 1},         {"false", 0},           {"inf", INFINITY},
                 {"+inf", INFINITY}, {"-inf", -INFINITY}, {"infinity", INFINITY}, {"-infinity", -INFINITY}};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcasecmp_l(cell, words[i].text, plain_locale()) == 0)
            return (cell_value){isnan(words[i].value) ? CELL_MISSING : CELL_NUMBER,
                                .number = neap_real(words[i].value)};
    return (cell_value){.kind = CELL_TEXT};
}

void csv_read_cell(const char *cell, const neap_csv_options *options, cell_value *out) {
    for (size_t i = 0; i < options->missing_count; i++)
        if (strcmp(cell, options->missing[i].as.string) == 0)
            cell = "";
    if (!read_digits(cell, options->thousands, out))
        *out = read_word(cell);
}

cell_kind csv_cell_looks_like(const char *cell, const neap_csv_options *options) {
    cell_value value;
    csv_read_cell(cell, options, &value);
    if (value.kind != CELL_TEXT)
        return value.kind == CELL_MISSING ? CELL_MISSING : CELL_NUMBER;
    const size_t length = strlen(cell);
    return strspn(cell, "0123456789+-.,' " NO_BREAK_SPACE NARROW_SPACE) == length &&
                   is_digit(cell[length - 1])
               ? CELL_NUMBER
               : CELL_TEXT;
}
