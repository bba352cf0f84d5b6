/* A small harness that prints TAP. A test is a function defined with TEST, and registers itself. */
#ifndef NEAP_SPEC_CHECK_H
#define NEAP_SPEC_CHECK_H

#include "neap.h"

void test_register(const char *name, void (*run)(neap_context *context));
bool tests_cuda(void);
/* Safe on any thread. */
bool test_check(bool ok, const char *text, const char *file, int line);

/* Each test gets a new context, and fails if it leaves a tensor alive. */
#define TEST(name) \
    static void name(neap_context *context); \
    __attribute__((constructor)) static void register_##name(void) { \
        test_register(#name, name); \
    } \
    static void name([[maybe_unused]] neap_context *context)

/* Such a test runs only with NEAP_TEST_DEVICE=cuda. */
#define CUDA_TEST(name) \
    static void name(neap_context *context); \
    __attribute__((constructor)) static void register_##name(void) { \
        if (tests_cuda()) \
            test_register(#name, name); \
    } \
    static void name([[maybe_unused]] neap_context *context)

#define CHECK(condition) test_check(condition, #condition, __FILE__, __LINE__)

#define ARGS(...) (neap_value[]){__VA_ARGS__}, (int)(sizeof((neap_value[]){__VA_ARGS__}) / sizeof(neap_value))
#define SHAPE(...) \
    neap_integers((int64_t[]){__VA_ARGS__}, (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)))

/* Runs an op that must succeed. */
neap_tensor *must_call(neap_context *context, const char *name, const neap_value *args, int count);
/* The only element of a tensor, which is released. */
double take_real(neap_tensor *tensor);
bool error_has(const char *text);

#endif
