/* UTF-8 and the plain locale. */
#include "runtime/io/text.h"

#include <pthread.h>
#include <string.h>

#include "neap.h"

/* 0 for a character that is cut short, overlong, a surrogate or beyond U+10FFFF. */
static size_t character_length(const uint8_t *bytes, size_t available) {
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (bytes[0] < 0x80)
        return bytes[0] != 0;
    const size_t length = __builtin_clz(~((uint32_t)bytes[0] << 24));
    if (length < 2 || length > 4 || length > available)
        return 0;
    uint32_t code = bytes[0] & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if (bytes[i] >> 6 != 2)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    return code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

static bool eight_are_ascii(const char *text) {
    uint64_t word;
    memcpy(&word, text, sizeof word);
    /* A zero byte borrows, which sets its top bit. */
    return ((word | (word - UINT64_C(0x0101010101010101))) & UINT64_C(0x8080808080808080)) == 0;
}

size_t text_valid_length(const char *text, size_t length) {
    size_t done = 0;
    for (size_t step = 1; done < length && step; done += step)
        step = length - done >= 8 && eight_are_ascii(text + done)
                   ? 8
                   : character_length((const uint8_t *)text + done, length - done);
    return done;
}

size_t text_mark_length(const char *text, size_t length) {
    return length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

static locale_t plain;

static void make_plain_locale(void) {
    plain = newlocale(LC_ALL_MASK, "C", nullptr);
}

locale_t plain_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_plain_locale);
    if (!plain)
        neap_fail(NEAP_NO_MEMORY, "out of memory: the system refused a locale");
    return plain;
}
