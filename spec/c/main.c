/* Runs the C tests, but for the one that an argument names. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "spec/c/check.h"

enum { MAX_TESTS = 128 };

static struct {
    const char *name;
    void (*run)(neap_context *context);
} tests[MAX_TESTS];
static int test_count;
static atomic_int failures;

void test_register(const char *name, void (*run)(neap_context *context)) {
    if (test_count == MAX_TESTS)
        abort();
    tests[test_count].name = name;
    tests[test_count++].run = run;
}

bool tests_cuda(void) {
    const char *device = getenv("NEAP_TEST_DEVICE");
    return device && strcmp(device, "cuda") == 0;
}

bool test_check(bool ok, const char *text, const char *file, int line) {
    if (!ok && failures++ < 20)
        printf("# %s:%d: %s (last error: %s)\n", file, line, text, neap_last_error());
    return ok;
}

neap_tensor *must_call(neap_context *context, const char *name, const neap_value *args, int count) {
    neap_tensor *result = nullptr;
    if (!CHECK(neap_call(context, name, args, count, &result) == NEAP_OK))
        abort();
    return result;
}

double take_real(neap_tensor *tensor) {
    neap_value value = neap_real(0);
    CHECK(neap_layout_of(tensor)->numel == 1 && neap_read(tensor, 0, 1, &value) == NEAP_OK);
    neap_release(tensor);
    return value.as.real;
}

bool error_has(const char *text) {
    return strstr(neap_last_error(), text) != nullptr;
}

int main(int argc, char **argv) {
    (void)setvbuf(stdout, nullptr, _IOLBF, 0);
    for (int i = 0; i < test_count; i++) {
        if (argc > 1 && strcmp(argv[1], tests[i].name) == 0)
            continue;
        const int before = failures;
        neap_context *context = nullptr;
        if (CHECK(neap_context_new(&context) == NEAP_OK)) {
            tests[i].run(context);
            CHECK(neap_live_bytes(context) == 0);
            neap_context_free(context);
        }
        printf("%s %d - %s\n", failures == before ? "ok" : "not ok", i + 1, tests[i].name);
    }
    return failures > 0;
}
