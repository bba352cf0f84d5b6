/* Jansson collects each token in a buffer that only grows, and takes no notice if it cannot. It then drops a
 * character, fails an assertion, or runs past a closing quote that is not there. So it is given
 *
 *     {"xxx...x":
 *     value}rest
 *
 * with a key that is longer than any token. If that key arrives whole, the buffer never grew again. */
#include "runtime/io/json_feed.h"

#include <errno.h>
#include <string.h>

typedef struct survey {
    size_t longest_token;
    bool has_value, is_word;
    size_t rest; /* where the first token after the value starts, or the end of the text */
} survey;

typedef enum character_kind { IN_WORD, SPACE, QUOTE, OPENING, CLOSING, SEPARATOR } character_kind;

static character_kind kind_of(char c) {
    static const unsigned char kinds[256] = {[' '] = SPACE,     ['\t'] = SPACE,   ['\r'] = SPACE,
                                             ['\n'] = SPACE,    ['"'] = QUOTE,    ['['] = OPENING,
                                             ['{'] = OPENING,   [']'] = CLOSING,  ['}'] = CLOSING,
                                             [','] = SEPARATOR, [':'] = SEPARATOR};
    return kinds[(unsigned char)c];
}

/* Beyond `length` for a string that does not end. */
static size_t token_end(const char *text, size_t length, size_t start) {
    const character_kind kind = kind_of(text[start]);
    size_t end = start + 1;
    while (kind == IN_WORD && end < length && kind_of(text[end]) == IN_WORD)
        end++;
    while (kind == QUOTE && end < length && text[end] != '"')
        end += text[end] == '\\' ? 2 : 1;
    return end + (kind == QUOTE);
}

/* It agrees with Jansson as far as the text is valid. */
static survey survey_text(const char *text, size_t length) {
    survey found = {.rest = length};
    size_t depth = 0;
    for (size_t start = 0, end; start < length; start = end) {
        const character_kind kind = kind_of(text[start]);
        end = token_end(text, length, start);
        if (end - start > found.longest_token)
            found.longest_token = end - start;
        if (kind == SPACE)
            continue;
        if (found.has_value) {
            found.rest = start;
            break;
        }
        depth += (kind == OPENING) - (kind == CLOSING);
        found.has_value = depth == 0 && end <= length;
        found.is_word = found.has_value && kind == IN_WORD;
    }
    return found;
}

enum { OPENER, KEY, AFTER_KEY, VALUE, CLOSER, REST, PARTS };

typedef struct feed {
    struct {
        const char *text; /* NULL for the key */
        size_t left;
    } parts[PARTS];
    int part;
} feed;

/* A call gives no more than one part, so Jansson has stored all of the key when it asks for the quote. */
static size_t next_bytes(void *to, size_t room, void *shared) {
    feed *own = shared;
    while (own->part < REST && own->parts[own->part].left == 0)
        own->part++;
    if (own->part == AFTER_KEY && errno == ENOMEM)
        return 0;
    const char **text = &own->parts[own->part].text;
    const size_t count = own->parts[own->part].left < room ? own->parts[own->part].left : room;
    own->parts[own->part].left -= count;
    if (*text) {
        memcpy(to, *text, count);
        *text += count;
    } else {
        memset(to, 'x', count);
    }
    return count;
}

static void hide_wrapper(json_error_t *error, const survey *found, int last_part) {
    error->line--;
    error->column -= last_part == REST && found->has_value && error->column > 0;
    /* A word such as 2024-01-01 is several tokens, and Jansson then asks for the brace. */
    if (found->is_word && strncmp(error->text, "'}' expected", 12) == 0)
        memcpy(error->text, (const char[]){'e', 'n', 'd'}, 3);
}

json_t *load_json_whole(const char *text, size_t length, size_t flags, json_error_t *error,
                        bool *lacked_memory) {
    const survey found = survey_text(text, length);
    /* The lexer reads a character beyond a token. With an odd key, its closing quote does not start a growth.
     */
    const size_t key_length = (found.longest_token + 8) | 1;
    feed own = {.parts = {[OPENER] = {"{\"", 2},
                          [KEY] = {nullptr, key_length},
                          [AFTER_KEY] = {"\":\n", 3},
                          [VALUE] = {text, found.rest},
                          [CLOSER] = {"}", found.has_value},
                          [REST] = {text + found.rest, length - found.rest}}};
    errno = 0;
    json_t *wrapper = json_load_callback(next_bytes, &own, flags, error), *value = nullptr;
    /* Most of Jansson's failed allocations leave no message, and the others blame the text. */
    *lacked_memory = wrapper || errno == ENOMEM || !error->text[0];
    void *member = json_object_iter(wrapper);
    if (member && strlen(json_object_iter_key(member)) == key_length) {
        value = json_incref(json_object_iter_value(member));
        *lacked_memory = false;
    }
    json_decref(wrapper);
    if (!wrapper)
        hide_wrapper(error, &found, own.part);
    return value;
}
