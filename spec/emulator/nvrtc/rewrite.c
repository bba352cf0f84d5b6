/* Replaces the three CUDA keywords that no macro can, in source that has been preprocessed.
 *
 *   __global__, __launch_bounds__   an inline function, followed by its emulator_kernel if it is extern "C"
 *   __shared__                      a static variable, with a tag in its symbol by which the driver finds it
 *   extern __shared__               a reference to the driver's buffer */
#include "spec/emulator/nvrtc/program.h"

#include <ctype.h>

typedef struct {
    const char *start;
    int length;
    const char *replacement; /* or NULL to keep the text */
    char *suffix;            /* written after it, and owned */
} token;

static bool is(const token *t, const char *text) {
    return strncmp(t->start, text, t->length) == 0 && !text[t->length];
}

static bool is_word_part(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

/* Line markers and pragmas count as space. */
static const char *skip_space(const char *text) {
    while (isspace((unsigned char)*text) || *text == '#')
        text += *text == '#' ? strcspn(text, "\n") : 1;
    return text;
}

static const char *token_end(const char *start) {
    const char *end = start + 1;
    if (*start == '"' || *start == '\'') {
        while (*end && *end != *start)
            end += *end == '\\' && end[1] ? 2 : 1;
        return *end ? end + 1 : end;
    }
    const bool is_number = isdigit((unsigned char)*start);
    while (is_word_part(*start) && (is_word_part(*end) || (is_number && *end == '\'')))
        end++;
    return end;
}

/* The last token is empty. One ';' comes before the first, so that a search backward stops. */
static token *tokenize(const char *source) {
    size_t count = 1, capacity = 1024;
    token *tokens = zeroed(capacity * sizeof *tokens);
    tokens[0] = (token){.start = ";", .length = 1};
    for (const char *start = skip_space(source);; count++) {
        if (count == capacity)
            tokens = must(realloc(tokens, (capacity *= 2) * sizeof *tokens));
        const char *end = *start ? token_end(start) : start;
        tokens[count] = (token){.start = start, .length = (int)(end - start)};
        if (!*start)
            return tokens;
        start = skip_space(end);
    }
}

/* The bracket that closes this one, or the last token. */
static token *closing(token *t) {
    for (int depth = 0; t->length; t++) {
        depth += (strchr("([{", *t->start) != nullptr) - (strchr(")]}", *t->start) != nullptr);
        if (depth == 0)
            break;
    }
    return t;
}

static bool ends_statement(const token *t) {
    return !t->length || strchr(";{}", *t->start);
}

/* Looks through the declaration that holds a token, as far as its body or its end. */
static token *find_in_declaration(token *t, const char *text) {
    while (!ends_statement(t - 1))
        t--;
    for (; !ends_statement(t); t++)
        if (is(t, text))
            return t;
    return nullptr;
}

static bool takes_parentheses(const token *t) {
    return is(t, "__launch_bounds__") || is(t, "__attribute__") || is(t, "alignas");
}

/* Removes __launch_bounds__(...), and returns its arguments, each after a comma. */
static char *take_launch_bounds(token *keyword) {
    char *arguments = nullptr;
    size_t bytes;
    FILE *out = must(open_memstream(&arguments, &bytes));
    if (keyword && is(keyword + 1, "(")) {
        token *end = closing(keyword + 1);
        (void)fputs(", ", out);
        for (token *t = keyword + 2; t < end; t++)
            (void)fprintf(out, "%.*s%s", t->length, t->start, t->start + t->length == t[1].start ? "" : " ");
        for (token *t = keyword; t <= end; t++)
            t->replacement = "";
    }
    (void)fclose(out);
    return arguments;
}

/* A kernel with C++ linkage gets no record, as the driver would not find it by its plain name either. */
static void rewrite_kernel(token *keyword, bool in_c_block) {
    keyword->replacement = "inline __attribute__((always_inline))";
    char *bounds = take_launch_bounds(find_in_declaration(keyword, "__launch_bounds__"));
    token *name = keyword;
    while (!ends_statement(name) && (takes_parentheses(name) || !is(name + 1, "(")))
        name = takes_parentheses(name) ? closing(name + 1) : name + 1;
    if (!ends_statement(name) && (in_c_block || find_in_declaration(keyword, "\"C\""))) {
        token *body = closing(name + 1);
        while (!ends_statement(body))
            body++;
        token *end = is(body, "{") ? closing(body) : nullptr;
        const int n = name->length;
        if (end && !end->suffix)
            end->suffix =
                formatted(" extern \"C\" __attribute__((visibility(\"default\"))) const "
                          "emulator_kernel emulator_kernel_%.*s = emulator::describe<%.*s>(%.*s%s);",
                          n, name->start, n, name->start, n, name->start, bounds);
    }
    free(bounds);
}

static void rewrite_shared(token *keyword) {
    token *external = find_in_declaration(keyword, "extern"), *plain = find_in_declaration(keyword, "static");
    if (!external) {
        if (plain)
            plain->replacement = "";
        keyword->replacement = "static __attribute__((abi_tag(\"emulator_shared\")))";
        return;
    }
    external->replacement = "static";
    keyword->replacement = "";
    token *name = nullptr, *t = keyword;
    for (; !ends_statement(t); t++)
        if (!name && is(t + 1, "[") && is(t + 2, "]"))
            name = t;
    if (!name || name->suffix || !is(t, ";") || t->suffix)
        return;
    name->replacement = "(&";
    name->suffix = formatted("%.*s)", name->length, name->start);
    t->replacement = "";
    t->suffix = formatted(" = (decltype(%.*s))emulator_dynamic_shared;", name->length, name->start);
}

void rewrite_cuda(const char *source, FILE *out) {
    token *tokens = tokenize(source);
    const token *c_block_end = tokens;
    for (token *t = tokens + 1; t->length; t++) {
        if (is(t, "\"C\"") && is(t + 1, "{") && t > c_block_end)
            c_block_end = closing(t + 1);
        else if (is(t, "__global__"))
            rewrite_kernel(t, t < c_block_end);
        else if (is(t, "__shared__"))
            rewrite_shared(t);
    }
    const char *written = source;
    for (token *t = tokens + 1;; t++) {
        if (t->replacement || t->suffix || !t->length) {
            (void)fwrite(written, 1, t->start - written + (t->replacement ? 0 : t->length), out);
            (void)fprintf(out, "%s%s", t->replacement ? t->replacement : "", t->suffix ? t->suffix : "");
            written = t->start + t->length;
            free(t->suffix);
        }
        if (!t->length)
            break;
    }
    free(tokens);
}
