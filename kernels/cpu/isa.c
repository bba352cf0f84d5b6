/* Chooses the instruction set, and with it the inner loops. */
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/kernels.h"

#define DECLARE_LOOPS(build) \
    extern const convert_loops convert_##build; \
    extern const map_loops map_##build; \
    extern const fold_loops fold_##build; \
    extern const gemm_loops gemm_##build; \
    extern const gemv_loops gemv_##build; \
    extern const normalize_loops normalize_##build; \
    extern const step_loops step_##build; \
    extern const random_loops random_##build; \
    extern const norm_loops norm_##build; \
    extern const gathered_loops gathered_##build; \
    extern const plane_loops planes_##build; \
    extern const attention_loops attention_##build;
#define NARROW_LOOPS(build) .convert = &convert_##build, &map_##build
#define INTEGER_LOOPS(build) \
    NARROW_LOOPS(build), &fold_##build, &gathered_##build, &gemm_##build, &gemv_##build
#define FLOAT_LOOPS(build) \
    INTEGER_LOOPS(build), &normalize_##build, &step_##build, &random_##build, &norm_##build, \
        &planes_##build, &attention_##build

#define DEFINE_ISA(isa) \
    extern const byte_loops bytes_u8_##isa; \
    extern const forest_loops forest_f32_##isa; \
    DECLARE_LOOPS(u8_##isa) \
    DECLARE_LOOPS(i16_##isa) \
    DECLARE_LOOPS(i32_##isa) \
    DECLARE_LOOPS(i64_##isa) \
    DECLARE_LOOPS(f32_##isa) \
    DECLARE_LOOPS(f64_##isa) \
    static const simd_loops isa##_loops[NEAP_DTYPE_COUNT] = { \
        [NEAP_UINT8] = {NARROW_LOOPS(u8_##isa), .bytes = &bytes_u8_##isa}, \
        [NEAP_INT16] = {NARROW_LOOPS(i16_##isa)}, \
        [NEAP_INT32] = {INTEGER_LOOPS(i32_##isa)}, \
        [NEAP_INT64] = {INTEGER_LOOPS(i64_##isa)}, \
        [NEAP_FLOAT32] = {FLOAT_LOOPS(f32_##isa), .forest = &forest_f32_##isa}, \
        [NEAP_FLOAT64] = {FLOAT_LOOPS(f64_##isa)}};

DEFINE_ISA(baseline)

static bool runs_anywhere(void) {
    return true;
}

#ifdef __x86_64__
DEFINE_ISA(avx2)
DEFINE_ISA(avx512)

/* F16C is older than AVX2, and every processor with the one has the other. */
static bool runs_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static bool runs_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}
#endif

typedef struct isa {
    const char *name;
    bool (*runs_here)(void);
    const simd_loops *loops;
} isa;

static const isa isas[] = {
#ifdef __x86_64__
    {"avx512", runs_avx512, avx512_loops},
    {"avx2", runs_avx2, avx2_loops},
#endif
    {"baseline", runs_anywhere, baseline_loops},
};

static const char *selected_name = "baseline";
const simd_loops *cpu_selected_loops = baseline_loops;

static const isa *available(int index) {
    for (size_t i = 0; i < sizeof isas / sizeof *isas; i++)
        if (isas[i].runs_here() && index-- == 0)
            return &isas[i];
    return nullptr;
}

const char *cpu_available_isa(int index) {
    const isa *found = available(index);
    return found ? found->name : nullptr;
}

bool cpu_select_isa(const char *name) {
    const isa *candidate;
    for (int i = 0; (candidate = available(i)); i++)
        if (!name || strcmp(name, candidate->name) == 0) {
            selected_name = candidate->name;
            cpu_selected_loops = candidate->loops;
            return true;
        }
    return false;
}

const char *cpu_selected_isa(void) {
    return selected_name;
}
