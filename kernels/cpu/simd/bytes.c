/* Moves bytes, whatever they mean. */
#include "kernels/cpu/simd/vec.h"

INLINE void v_stream(elem *to, vec x) {
#if !defined(X86_PREFIX)
    v_store(to, x);
#elif VECTOR_BYTES == 64
    _mm512_stream_si512((void *)to, (__m512i)x);
#elif VECTOR_BYTES == 32
    _mm256_stream_si256((void *)to, (__m256i)x);
#else
    _mm_stream_si128((void *)to, (__m128i)x);
#endif
}

/* The C library gives long runs to `rep movsb`, which on some AMD processors is ten times slower if source
 * and target lie a few bytes apart within their pages: as they do in a roll by one. */
static void copy(void *target, const void *source, int64_t bytes) {
    elem *to = target;
    const elem *from = source;
    if (bytes < 4 * CACHE_LINE) {
        memcpy(to, from, bytes);
        return;
    }
    v_store(to, v_load(from));
    int64_t at = (int64_t)(-(uintptr_t)to % LANES);
    for (; at + 4 * LANES <= bytes; at += 4 * LANES) {
        vec parts[4];
        FOR_UNROLLED (int i = 0; i < 4; i++)
            parts[i] = v_load(from + at + i * LANES);
        FOR_UNROLLED (int i = 0; i < 4; i++)
            v_store(to + at + i * LANES, parts[i]);
    }
    FOR_UNROLLED (int i = 4; i > 0; i--)
        v_store(to + bytes - i * LANES, v_load(from + bytes - i * LANES));
}

/* Only whole lines bypass the cache: a part of one would be written to memory twice. */
static void stream(void *target, const void *source, int64_t bytes) {
    elem *to = target;
    const elem *from = source;
    int64_t at = min_i64((int64_t)(-(uintptr_t)to % CACHE_LINE), bytes);
    if (at > 0)
        memcpy(to, from, at);
    for (; at + CACHE_LINE <= bytes; at += CACHE_LINE)
        FOR_UNROLLED (int part = 0; part < CACHE_LINE; part += LANES)
            v_stream(to + at + part, v_load(from + at + part));
    if (at < bytes)
        memcpy(to + at, from + at, bytes - at);
}

static void drain(void) {
#ifdef X86_PREFIX
    _mm_sfence();
#endif
}

static void rearrange_singly(const byte_pattern *pattern, elem *to, const elem *from, int64_t at,
                             int64_t end) {
    for (int64_t phase = at % pattern->period; at < end; at++) {
        to[at] = from[at + pattern->distances[pattern->choices[phase]]];
        phase = phase + 1 == pattern->period ? 0 : phase + 1;
    }
}

INLINE vec chosen(int count, const int64_t *distances, const elem *from, const elem *choices) {
    const vec choice = v_load(choices);
    vec x = v_load(from + distances[0]);
    FOR_UNROLLED (int i = 1; i < count; i++)
        x = v_pick(choice == v_splat(i), v_load(from + distances[i]), x);
    return x;
}

/* The last vector overlaps the one before it. */
INLINE void rearrange_vectors(int count, const byte_pattern *pattern, elem *to, const elem *from, int64_t at,
                              int64_t end) {
    const int64_t period = pattern->period, last = end - LANES;
    int64_t distances[1 << MOST_PERIOD_SHIFTS];
    memcpy(distances, pattern->distances, sizeof distances);
    for (int64_t phase = at % period; at < last; at += LANES) {
        v_store(to + at, chosen(count, distances, from + at, pattern->choices + phase));
        phase += phase + LANES >= period ? LANES - period : LANES;
    }
    v_store(to + last, chosen(count, distances, from + last, pattern->choices + last % period));
}

/* A vector is loaded at every distance, and each lane keeps one. Such loads reach up to a period outside the
 * bytes that are moved, so the ends of the source go one byte at a time. */
static void rearrange(const byte_pattern *pattern, void *to, const void *from, int64_t bytes) {
    const int64_t first = max_i64(0, pattern->period - ((const char *)from - pattern->source_start));
    const int64_t end = min_i64(bytes, pattern->source_end - (const char *)from - pattern->period);
    if (end - first < LANES) {
        rearrange_singly(pattern, to, from, 0, bytes);
        return;
    }
    if (first > 0)
        rearrange_singly(pattern, to, from, 0, first);
    switch (pattern->distance_count) {
    case 2: rearrange_vectors(2, pattern, to, from, first, end); break;
    case 4: rearrange_vectors(4, pattern, to, from, first, end); break;
    default: rearrange_vectors(1 << MOST_PERIOD_SHIFTS, pattern, to, from, first, end); break;
    }
    if (end < bytes)
        rearrange_singly(pattern, to, from, end, bytes);
}

const byte_loops SIMD_TABLE(bytes) = {copy, stream, drain, rearrange};
