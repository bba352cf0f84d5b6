/* libFuzzer's hooks. FUZZ_FORMAT names the format, and FUZZ_SECONDS bounds the run. Time is the CPU's, so a
 * busy machine neither shortens a run nor looks like a hang. */
#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "spec/fuzz/fuzz.h"

enum { HANG_SECONDS = 10, MEMORY_LIMIT = 16 << 20, NO_LENGTH = -1 };

static const struct format {
    const char *name;
    format_check *check;
    int length_place; /* of the length of a header in text */
} formats[] = {{"safetensors", check_safetensors, 0}, {"npy", check_npy, 8},
               {"idx", check_idx, NO_LENGTH},         {"csv", check_csv, NO_LENGTH},
               {"list", check_list, NO_LENGTH},       {"forest", check_forest, NO_LENGTH}};

static const struct format *format;
static neap_context *context;
static volatile sig_atomic_t seconds_left, seconds_on_input;

static void count_second([[maybe_unused]] int signal) {
    if (++seconds_on_input > HANG_SECONDS)
        abort();
    if (--seconds_left == 0)
        (void)raise(SIGUSR1); /* libFuzzer's request for a clean end */
}

int LLVMFuzzerInitialize([[maybe_unused]] int *count, [[maybe_unused]] char ***arguments) {
    const char *name = getenv("FUZZ_FORMAT"), *seconds = getenv("FUZZ_SECONDS");
    for (size_t i = 0; name && i < sizeof formats / sizeof *formats; i++)
        if (strcmp(name, formats[i].name) == 0)
            format = &formats[i];
    REQUIRE(format);
    REQUIRE(!neap_context_new(&context) && !neap_set_threads(context, 1));
    REQUIRE(!neap_set_memory_limit(context, NEAP_CPU, MEMORY_LIMIT));
    seconds_left = seconds ? (int)strtol(seconds, nullptr, 10) : 0;
    REQUIRE(signal(SIGPROF, count_second) != SIG_ERR);
    return setitimer(ITIMER_PROF, &(struct itimerval){{1, 0}, {1, 0}}, nullptr);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    seconds_on_input = 0;
    format->check(context, (const char *)bytes, count);
    REQUIRE(neap_live_bytes(context) == 0);
    return 0;
}

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t count, size_t room);

/* Changes of bytes mostly break the syntax of a text, so every other change swaps one number for another. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t count, size_t room, unsigned seed) {
    static const char *const numbers[] = {
        "-1",        "0",          "1",          "2",          "3",
        "4",         "5",          "6",          "8",          "64",
        "65536",     "2147483647", "2147483648", "4294967296", "4611686018427387904",
        "1e39",      "1e-46",      "0.5",        "NaN",        "9223372036854775807",
        "-Infinity", "null",       "0,0",        "-0",         "9223372036854775808"};
    const char *number = numbers[rand_r(&seed) % (sizeof numbers / sizeof *numbers)];
    size_t first = rand_r(&seed) % (count + 1), length = strlen(number);
    while (first < count && !isdigit(bytes[first]) && bytes[first] != '-')
        first++;
    size_t end = first;
    while (end < count && bytes[end] && strchr("0123456789+-.eE", bytes[end]))
        end++;
    if (first == count || count + length > room || rand_r(&seed) % 2)
        return LLVMFuzzerMutate(bytes, count, room);
    memmove(bytes + first + length, bytes + end, count - end);
    memcpy(bytes + first, number, length); /* NOLINT(bugprone-not-null-terminated-result) */
    if (format->length_place != NO_LENGTH && first > (size_t)format->length_place)
        bytes[format->length_place] += first + length - end;
    return count + first + length - end;
}
