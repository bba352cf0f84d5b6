/* NVRTC: options, errors, the two kinds of image, and the part that the real one plays. */
#include "spec/emulator/tests/check.h"

#include <stdio.h>

#define SM_80 "--gpu-architecture=sm_80"
#define IN_KERNEL(body) "extern \"C\" __global__ void k(float *p) {\n" body "\n}"

static const char plain[] = IN_KERNEL("*p = 1;");

static void without_real_nvrtc(void) {
    setenv("NEAP_EMULATOR_NVRTC", "none", 1);
    unsetenv("NEAP_EMULATOR_REQUIRE_NVRTC");
}

static bool is_refused(const char *source, const char *text) {
    const compiled c = compile(source, SM_80);
    return c.result == NVRTC_ERROR_COMPILATION && strstr(c.log, text) && c.cubin_bytes == 0;
}

TEST(unknown_options_are_refused) {
    CHECK(compile(plain, "--fmad=no").result == NVRTC_ERROR_INVALID_OPTION);
    CHECK(compile(plain, "-O3").result == NVRTC_ERROR_INVALID_OPTION && reported("unrecognized option -O3"));
    CHECK(compile(plain, "--gpu-architecture=sm_70").result == NVRTC_ERROR_INVALID_OPTION);
    CHECK(compile(plain, "--gpu-architecture=80").result == NVRTC_ERROR_INVALID_OPTION);
}

TEST(a_virtual_architecture_gives_ptx_and_no_cubin) {
    const compiled c = compile(plain, "--gpu-architecture=compute_90");
    CHECK(!c.result && c.cubin_bytes == 0 && strlen(c.ptx) + 1 == c.ptx_bytes);
    start_context();
    CHECK(cuModuleLoadData(&module, c.ptx) == CUDA_ERROR_INVALID_PTX);
}

TEST(the_host_compiler_alone_refuses_what_cuda_lacks) {
    without_real_nvrtc();
    CHECK(!compile(IN_KERNEL("atomicAdd((unsigned long long *)p, 1);"), SM_80).result);
    CHECK(is_refused(IN_KERNEL("atomicAdd((long long *)p, 1);"), "atomicAdd"));
    CHECK(is_refused("#include <stddef.h>", "stddef.h"));
    CHECK(is_refused("#line 70 \"other.cu\"\n" IN_KERNEL("*p = INFINITY;"), "other.cu:71"));
    CHECK(is_refused("float absent();" IN_KERNEL("*p = absent();"), "absent"));
}

TEST(a_missing_real_nvrtc_can_be_an_error) {
    without_real_nvrtc();
    CHECK(!compile(plain, SM_80).result);
    setenv("NEAP_EMULATOR_REQUIRE_NVRTC", "1", 1);
    CHECK(compile(plain, SM_80).result == NVRTC_ERROR_INTERNAL_ERROR && reported("no real NVRTC"));
}

TEST(the_real_nvrtc_checks_both_architectures_and_is_tallied) {
    char *path = formatted("/proc/self/fd/%d", fileno(must(tmpfile()))), tally[128] = {};
    setenv("NEAP_EMULATOR_TALLY", path, 1);
    FILE *file = must(fopen(path, "r"));
    CHECK(!compile(plain, SM_80).result && fgets(tally, sizeof tally, file));
    if (strcmp(tally, "unchecked test.cu\n") == 0)
        test_skip();
    CHECK(strcmp(tally, "compiled test.cu\n") == 0);
    CHECK(is_refused("#if __CUDA_ARCH__ == 800\n#error on Ampere\n#endif", "on Ampere"));
    CHECK(fgets(tally, sizeof tally, file) && strcmp(tally, "refused test.cu\n") == 0);
    CHECK(is_refused("#if __CUDA_ARCH__ == 900\n#error on Hopper\n#endif", "on Hopper"));
    CHECK(is_refused(IN_KERNEL("__shared__ float s[20000]; s[threadIdx.x] = 1; *p = s[(int)*p];"), "shared"));
    (void)fclose(file);
    free(path);
}
