/* What the hardware can do. */
#include "scripts/bench/limits.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "neap.h"

#define SECONDS_MEASURED 0.04

enum { CHAINS = 12, STEPS = 4096, HUGE_PAGE = 2 << 20, STREAMS = 4 };

typedef struct loops {
    double (*multiply_add)(void); /* returns the operations that it did */
    void (*read)(const char *from, int64_t bytes);
    void (*copy)(char *to, const char *from, int64_t bytes, bool streams);
} loops;

static volatile float sink = 0.5F;

/* Independent chains hide the latency of an FMA, and several streams keep more cache misses in flight. */
#define DEFINE_LOOPS(name, BYTES, attributes, fma, stream) \
    typedef float name##_vec __attribute__((vector_size(BYTES))); \
    attributes static double name##_multiply_add(void) { \
        name##_vec sums[CHAINS], half = sink - (name##_vec){}; \
        for (int c = 0; c < CHAINS; c++) \
            sums[c] = half + (float)c; \
        for (int step = 0; step < STEPS; step++) \
            _Pragma("GCC unroll 12") for (int c = 0; c < CHAINS; c++) sums[c] = fma(sums[c], half, half); \
        _Pragma("GCC unroll 12") for (int c = 0; c < CHAINS; c++) half += sums[c]; \
        volatile name##_vec kept = half; \
        (void)kept; \
        return 2.0 * CHAINS * STEPS * (BYTES) / sizeof(float); \
    } \
    attributes static void name##_read(const char *from, int64_t bytes) { \
        const int64_t count = bytes / (BYTES) / STREAMS; \
        for (int64_t i = 0; i < count; i++) \
            _Pragma("GCC unroll 4") for (int s = 0; s < STREAMS; s++) { \
                name##_vec loaded = ((const volatile name##_vec *)from)[s * count + i]; \
                (void)loaded; \
            } \
    } \
    attributes static void name##_copy(char *to, const char *from, int64_t bytes, bool streams) { \
        for (int64_t i = 0; streams && i < bytes / (BYTES); i++) \
            stream((float *)(to + i * (BYTES)), ((const name##_vec *)from)[i]); \
        for (int64_t i = 0; !streams && i < bytes / (BYTES); i++) \
            ((volatile name##_vec *)to)[i] = ((const name##_vec *)from)[i]; \
    } \
    static const loops name = {name##_multiply_add, name##_read, name##_copy};

#ifdef __aarch64__
#include <arm_neon.h>
#define BASELINE_FMA(x, y, z) vfmaq_f32(z, x, y)
#else
#define BASELINE_FMA(x, y, z) ((x) * (y) + (z))
#endif
#define PLAIN_STORE(to, x) (*(baseline_vec *)(to) = (x))
DEFINE_LOOPS(baseline, 16, , BASELINE_FMA, PLAIN_STORE)

#ifdef __x86_64__
#include <immintrin.h>
DEFINE_LOOPS(avx2, 32, __attribute__((target("avx2,fma"))), _mm256_fmadd_ps, _mm256_stream_ps)
DEFINE_LOOPS(avx512, 64, __attribute__((target("avx512f"))), _mm512_fmadd_ps, _mm512_stream_ps)
#endif

static const loops *selected_loops(void) {
#ifdef __x86_64__
    if (strcmp(neap_cpu_isa(), "baseline") != 0)
        return strcmp(neap_cpu_isa(), "avx2") == 0 ? &avx2 : &avx512;
#endif
    return &baseline;
}

typedef struct part {
    const char *kind;
    int64_t bytes;
    pthread_barrier_t *ready;
    double rate;
} part;

static double run_once(const part *own, char *memory, int64_t span) {
    if (strcmp(own->kind, "flops") == 0)
        return selected_loops()->multiply_add();
    if (strcmp(own->kind, "read") == 0)
        selected_loops()->read(memory, own->bytes);
    else
        selected_loops()->copy(memory + span, memory, own->bytes, strcmp(own->kind, "stream") == 0);
    return (double)own->bytes;
}

static void *measure_part(void *shared) {
    part *own = shared;
    const int64_t span = (own->bytes / HUGE_PAGE + 1) * HUGE_PAGE;
    char *memory = aligned_alloc(HUGE_PAGE, 2 * span);
    if (!memory)
        abort();
    madvise(memory, 2 * span, MADV_HUGEPAGE);
    memset(memory, 1, 2 * span);
    for (int warm = 0; warm < 4; warm++)
        run_once(own, memory, span);
    pthread_barrier_wait(own->ready);
    const double started = neap_now();
    double done = 0;
    while (neap_now() - started < SECONDS_MEASURED)
        done += run_once(own, memory, span);
    own->rate = done / (neap_now() - started);
    pthread_barrier_wait(own->ready);
    free(memory);
    return nullptr;
}

static double measure(const char *kind, int64_t amount, int threads) {
    part parts[NEAP_MAX_THREADS];
    pthread_t ids[NEAP_MAX_THREADS];
    pthread_barrier_t ready;
    pthread_barrier_init(&ready, nullptr, threads);
    for (int i = 0; i < threads; i++) {
        parts[i] = (part){kind, strcmp(kind, "flops") == 0 ? 0 : amount / threads, &ready, 0};
        if (pthread_create(&ids[i], nullptr, measure_part, &parts[i]) != 0)
            abort();
    }
    double rate = 0;
    for (int i = 0; i < threads; i++) {
        pthread_join(ids[i], nullptr);
        rate += parts[i].rate;
    }
    pthread_barrier_destroy(&ready);
    return (double)amount / rate;
}

double measure_limit(const char *kind, int64_t amount, int threads) {
    const double seconds = measure(kind, amount, threads);
    return strcmp(kind, "copy") == 0 ? fmin(seconds, measure("stream", amount, threads)) : seconds;
}
