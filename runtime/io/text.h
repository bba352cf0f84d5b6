/* Text in files is UTF-8, and its numbers ignore the host's locale. */
#ifndef NEAP_IO_TEXT_H
#define NEAP_IO_TEXT_H

#include <locale.h>
#include <stddef.h>

/* The length of the longest start of `text` that is UTF-8 with no zero byte. */
size_t text_valid_length(const char *text, size_t length);
/* 3 if the text starts with a byte-order mark, or else 0. */
size_t text_mark_length(const char *text, size_t length);
/* The "C" locale, which is never freed. NULL, with the message set, if there is no memory for it. */
locale_t plain_locale(void);

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

#endif
