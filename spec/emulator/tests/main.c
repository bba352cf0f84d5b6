/* Runs the tests, or those whose names hold the argument, and prints TAP. */
#include "spec/emulator/tests/check.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_TESTS = 256, SKIPPED = 77, TIME_LIMIT_SECONDS = 120 };

static struct {
    const char *name;
    void (*run)(void);
} tests[MOST_TESTS];
static int test_count;

/* The standard error of the running test. */
static FILE *errors;

void test_register(const char *name, void (*run)(void)) {
    if (test_count == MOST_TESTS)
        abort();
    tests[test_count].name = name;
    tests[test_count++].run = run;
}

void test_fail(const char *text, const char *file, int line) {
    (void)fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
    _exit(1);
}

void test_skip(void) {
    _exit(SKIPPED);
}

static char *read_errors(void) {
    static char text[8192];
    const ssize_t bytes = pread(fileno(errors), text, sizeof text - 1, 0);
    text[bytes > 0 ? bytes : 0] = 0;
    return text;
}

bool reported(const char *text) {
    return strstr(read_errors(), text);
}

static bool run_test(int number, const char *name, void (*run)(void)) {
    errors = must(tmpfile());
    (void)fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
        dup2(fileno(errors), STDERR_FILENO);
        alarm(TIME_LIMIT_SECONDS);
        run();
        _exit(0);
    }
    int status = -1;
    if (child > 0)
        waitpid(child, &status, 0);
    const bool skipped = WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED, passed = skipped || status == 0;
    printf("%s %d %s%s\n", passed ? "ok" : "not ok", number, name, skipped ? " # SKIP no real NVRTC" : "");
    if (WIFSIGNALED(status))
        printf("# %s\n", strsignal(WTERMSIG(status)));
    for (char *line = strtok(read_errors(), "\n"); line && !passed; line = strtok(nullptr, "\n"))
        printf("# %s\n", line);
    (void)fclose(errors);
    return passed;
}

int main(int argument_count, char **arguments) {
    static const char *const settings[] = {
        "NEAP_EMULATOR_MEMORY", "NEAP_EMULATOR_NO_DEVICE", "NEAP_EMULATOR_CAPABILITY", "NEAP_EMULATOR_DRIVER",
        "NEAP_EMULATOR_ORDER",  "NEAP_EMULATOR_TALLY",     "NEAP_EMULATOR_NO_UPDATES"};
    for (size_t i = 0; i < COUNT(settings); i++)
        unsetenv(settings[i]);
    compile_test_kernels();
    int run = 0, failed = 0;
    for (int i = 0; i < test_count; i++)
        if (argument_count < 2 || strstr(tests[i].name, arguments[1]))
            failed += !run_test(++run, tests[i].name, tests[i].run);
    printf("1..%d\n", run);
    return failed || !run;
}
