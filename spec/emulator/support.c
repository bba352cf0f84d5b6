/* What the three libraries share: messages, settings, and allocation for their own records. */
#include "spec/emulator/support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void report(const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "CUDA emulator: %s\n", line);
}

const char *setting(const char *name) {
    const char *text = getenv(name);
    return text && *text ? text : nullptr;
}

long long number_setting(const char *name, long long otherwise) {
    const char *text = setting(name);
    if (!text)
        return otherwise;
    char *end;
    const long long number = strtoll(text, &end, 10);
    if (*end || number < 0) {
        report("%s must be a whole number, not '%s'", name, text);
        abort();
    }
    return number;
}

const char *temporary_directory(void) {
    const char *chosen = setting("TMPDIR");
    return chosen ? chosen : "/tmp";
}

void *must(void *allocated) {
    if (!allocated) {
        report("the host is out of memory");
        abort();
    }
    return allocated;
}

void *zeroed(size_t bytes) {
    return must(calloc(1, bytes ? bytes : 1));
}

char *formatted(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return must(length < 0 ? nullptr : text);
}
