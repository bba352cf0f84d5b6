/* The emulator's own tests. Each runs in a new process, since settings are read once and errors are sticky.
 */
#ifndef NEAP_EMULATOR_CHECK_H
#define NEAP_EMULATOR_CHECK_H

#include "spec/emulator/api.h"
#include "spec/emulator/support.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void test_register(const char *name, void (*run)(void));
[[noreturn]] void test_fail(const char *text, const char *file, int line);
[[noreturn]] void test_skip(void);

#define TEST(name) \
    static void name(void); \
    __attribute__((constructor)) static void register_##name(void) { \
        test_register(#name, name); \
    } \
    static void name(void)

#define CHECK(condition) ((condition) ? (void)0 : test_fail(#condition, __FILE__, __LINE__))
#define OK(call) CHECK((call) == 0)

/* Whether the emulator has printed this during the test. */
bool reported(const char *text);

/* fixture.c */
typedef struct {
    nvrtcResult result;
    char *log, *cubin, *ptx;
    size_t cubin_bytes, ptx_bytes;
} compiled;

/* With the product's options, and one more. */
compiled compile(const char *source, const char *option);

/* kernels.cu, compiled for sm_80 before the tests' processes are made. */
extern compiled test_kernels;
void compile_test_kernels(void);

extern CUcontext primary;
extern CUstream stream;
extern CUmodule module;

/* Makes the primary context current, with a stream. */
void start_context(void);
/* Also loads the test kernels. */
void start(void);

CUdeviceptr allocate(size_t bytes);
CUdeviceptr upload(const void *values, size_t bytes);
/* The integers from 0. */
CUdeviceptr upload_sequence(int count);
/* Waits for the stream. The values last until the next call. */
const void *download(CUdeviceptr address, size_t bytes);
void *as_pointer(CUdeviceptr address);

CUfunction kernel(const char *name);
#define LAUNCH(name, blocks, threads, shared_bytes, ...) \
    cuLaunchKernel(kernel(name), blocks, 1, 1, threads, 1, 1, shared_bytes, stream, (void *[]){__VA_ARGS__}, \
                   nullptr)
#define INT(value) (&(int){value})

/* Whether the next wait gives this error, with a report that holds this text. */
bool faults(CUresult error, const char *text);

#endif
