/* Tells a model's JSON from XGBoost's other files, and parses it. */
#include "runtime/boost/document.h"

#include "runtime/core/heap.h"
#include "runtime/io/signature.h"
#include "runtime/io/text.h"

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* `text` has `length` bytes and then a zero. NULL if it is none of these. */
static const char *other_model_format(const char *text, size_t length) {
    if (text[0] == '{' && text[1] && strchr("LlIiU$#", text[1]) &&
        memmem(text, min_i64((int64_t)length, 32), "learner", 7))
        return "UBJSON, which XGBoost writes unless the name ends in .json";
    if (starts_with(text, "binf") || (length >= 4 && memcmp(text, "\0\0\0?", 4) == 0))
        return "in XGBoost's old binary format";
    if (text[0] == '\x80' && text[1] >= 2 && text[1] <= 5)
        return "a Python pickle, which can hold code";
    if (starts_with(text, "booster[") ||
        (text[0] == '[' && memmem(text, min_i64((int64_t)length, 32), "\"nodeid\"", 8)))
        return "the output of dump_model, which lacks the objective and the base score";
    return nullptr;
}

/* XGBoost writes two words that JSON lacks. With no `to`, this only measures; `mended` counts them. */
static size_t mend_words(const char *text, size_t length, char *to, size_t *mended) {
    size_t size = 0;
    bool is_quoted = false, is_escaped = false;
    for (size_t i = 0; i < length;) {
        const char *piece = text + i;
        size_t taken = 1, given = 1;
        if (!is_quoted && text[i] == 'N' && starts_with(piece, "NaN")) {
            taken = 3;
            given = strlen(piece = "null");
        } else if (!is_quoted && text[i] == 'I' && starts_with(piece, "Infinity")) {
            taken = 8;
            given = strlen(piece = "1e99");
        }
        is_quoted ^= text[i] == '"' && !is_escaped;
        is_escaped = text[i] == '\\' && !is_escaped;
        if (to)
            memcpy(to + size, piece, given);
        *mended += taken > 1;
        size += given;
        i += taken;
    }
    return size;
}

static neap_status parse_text(const source *from, const char *text, size_t length, json_t **out) {
    size_t words = 0;
    const size_t size = mend_words(text, length, nullptr, &words);
    char *mended = words ? heap_alloc(size, 1) : nullptr;
    if (words && !mended)
        return NEAP_NO_MEMORY;
    if (mended)
        mend_words(text, length, mended, &words);
    enum json_error_code code;
    const neap_status status = parse_json(mended ? mended : text, size, 0, out, &code);
    free(mended);
    if (status != NEAP_INVALID)
        return status;
    if (code == json_error_premature_end_of_input)
        return damaged(from, "is cut short: its JSON does not end");
    return damaged(from, "is not valid JSON: %s", neap_last_error_detail());
}

static neap_status recognise(const source *from, const char *text, size_t length, json_t **out) {
    const char *other = other_model_format(text, length);
    if (other)
        return damaged(from, "is not " A_MODEL ": it is %s; " SAVE_AS_JSON, other);
    if (starts_with(text, "tree\n") || starts_with(text, "tree\r\n"))
        return damaged(from, "is not " A_MODEL ": it is LightGBM's, which neap does not read");
    if (text[strspn(text, " \t\r\n")] != '{')
        return refuse_format(from, A_MODEL, "it does not start with '{'; " SAVE_AS_JSON);
    return parse_text(from, text, length, out);
}

neap_status parse_document(const source *from, json_t **out) {
    neap_tensor *bytes;
    TRY(source_read_text(from, 0, from->size, &bytes));
    const char *text = bytes->layout.data;
    const size_t mark = text_mark_length(text, from->size);
    const neap_status status = recognise(from, text + mark, from->size - mark, out);
    neap_release(bytes);
    return status;
}
