/* The dtypes as C++ types, and the conversions between them. */
#pragma once

#include "kernels/dtype.h"
#include "kernels/nvrtc/args.h"

#define INLINE static __forceinline__

struct float16 {
    uint16_t bits;
};

struct bfloat16 {
    uint16_t bits;
};

/* X(dtype, its type, the type that its arithmetic is done in). */
// clang-format off
#define EACH_DTYPE(X) \
    X(NEAP_BOOL, bool, int32_t) X(NEAP_UINT8, uint8_t, int32_t) X(NEAP_INT8, int8_t, int32_t) \
    X(NEAP_INT16, int16_t, int32_t) X(NEAP_INT32, int32_t, int32_t) X(NEAP_INT64, int64_t, int64_t) \
    X(NEAP_FLOAT16, float16, float) X(NEAP_BFLOAT16, bfloat16, float) X(NEAP_FLOAT32, float, float) \
    X(NEAP_FLOAT64, double, double)

template <int dtype> struct dtype_types;
#define DEFINE_TYPES(dtype, own, wide) \
    template <> struct dtype_types<dtype> { typedef own stored; typedef wide widened; };
EACH_DTYPE(DEFINE_TYPES)

template <int dtype> using stored = typename dtype_types<dtype>::stored;
template <int dtype> using widened = typename dtype_types<dtype>::widened;

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_float = is_same<T, float> || is_same<T, double>;

template <bool condition, class A, class B> struct choice { typedef A type; };
template <class A, class B> struct choice<false, A, B> { typedef B type; };
template <bool condition, class A, class B> using choose = typename choice<condition, A, B>::type;
// clang-format on

template <class T> INLINE T highest() {
    if constexpr (is_float<T>)
        return (T)float_from_bits(0x7f800000);
    else
        return (T)(~0ULL >> (64 - 8 * sizeof(T) + ((T)-1 < (T)1)));
}

template <class T> INLINE T lowest() {
    if constexpr (is_float<T>)
        return -highest<T>();
    else
        return (T)~highest<T>();
}

INLINE float from_half(float16 x) {
#ifdef __CUDA_ARCH__
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
    return result;
#else
    return float16_to_float(x.bits);
#endif
}

INLINE float16 to_half(float x) {
    float16 result;
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
#else
    result.bits = float_to_float16(x);
#endif
    return result;
}

INLINE bfloat16 to_bfloat(float x) {
    bfloat16 result;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
#else
    result.bits = float_to_bfloat16(x);
#endif
    return result;
}

/* Integers wrap. Floats saturate on their way to an integer, with NaN as 0. */
template <class To, class From> INLINE To convert(From x) {
    if constexpr (is_same<From, float16>)
        return convert<To>(from_half(x));
    else if constexpr (is_same<From, bfloat16>)
        return convert<To>(bfloat16_to_float(x.bits));
    else if constexpr (is_same<To, float16>)
        return to_half((float)x);
    else if constexpr (is_same<To, bfloat16>)
        return to_bfloat((float)x);
    else if constexpr (is_float<From> && !is_float<To> && !is_same<To, bool>)
        return x >= (From)highest<To>() ? highest<To>()
               : x > (From)lowest<To>() ? (To)x
               : x == x                 ? lowest<To>()
                                        : (To)0;
    else
        return (To)x;
}

/* These three are for a dtype that the kernel is not specialised on. */

template <class T> INLINE T load(device_array from, int64_t offset) {
#define LOAD_CASE(dtype, own, wide) \
    case dtype: return convert<T>(((const own *)from.data)[offset]);
    switch (from.dtype) {
        EACH_DTYPE(LOAD_CASE)
    default: return 0;
    }
}

template <class T> INLINE void store(device_array to, int64_t offset, T x) {
#define STORE_CASE(dtype, own, wide) \
    case dtype: ((own *)to.data)[offset] = convert<own>(x); break;
    switch (to.dtype) {
        EACH_DTYPE(STORE_CASE)
    default: break;
    }
}

template <class T> INLINE T rounded_to(neap_dtype dtype, T x) {
#define ROUND_CASE(dtype, own, wide) \
    case dtype: return convert<T>(convert<own>(x));
    switch (dtype) {
        EACH_DTYPE(ROUND_CASE)
    default: return x;
    }
}

/* Elements that move in one access. */
template <class T, int length> struct alignas(sizeof(T) * length) vector {
    T at[length];
};

/* The same for reading. Narrow elements stay together in words until each is used, which saves registers. */
template <class T, int length> struct alignas(sizeof(T) * length) packed {
    typedef choose<(sizeof(T) < 4 && sizeof(T) * length >= 4), uint32_t, T> word;
    enum { PER_WORD = sizeof(word) / sizeof(T) };
    word words[length / PER_WORD];

    __forceinline__ T operator[](int i) const {
        if constexpr (PER_WORD == 1) {
            return words[i];
        } else {
            const choose<sizeof(T) == 2, uint16_t, uint8_t> bits =
                words[i / PER_WORD] >> i % PER_WORD * 8 * sizeof(T);
            return T{(choose < sizeof(T) == 2 && !is_same<T, int16_t>, uint16_t, T >) bits};
        }
    }
};

template <class T> constexpr int VECTOR_LENGTH = VECTOR_SIZE / sizeof(T);

template <class Access> INLINE bool is_aligned_for(const void *data) {
    return (uint64_t)data % sizeof(Access) == 0;
}

/* Packs element(0) onwards. */
template <class T, int length, class Element> INLINE packed<T, length> pack(Element element) {
    vector<T, length> apart;
#pragma unroll
    for (int i = 0; i < length; i++)
        apart.at[i] = element(i);
    packed<T, length> together;
    memcpy(&together, &apart, sizeof together);
    return together;
}

/* These two take any address, so that it has no say in how work is shared out. */

template <int length, class T> INLINE packed<T, length> load_packed(const T *from) {
    if (length == 1 || is_aligned_for<packed<T, length>>(from))
        return *(const packed<T, length> *)from;
    return pack<T, length>([=](int i) { return from[i]; });
}

/* Writes result(0) onwards. */
template <int length, class T, class Result> INLINE void store_each(T *to, Result result) {
    vector<T, length> results;
#pragma unroll
    for (int i = 0; i < length; i++)
        results.at[i] = convert<T>(result(i));
    if (length == 1 || is_aligned_for<vector<T, length>>(to)) {
        *(vector<T, length> *)to = results;
        return;
    }
#pragma unroll
    for (int i = 0; i < length; i++)
        to[i] = results.at[i];
}

/* Calls `function` with a zero of a type that is `unit` bytes long. */
template <class Function> INLINE void with_unit(int unit, Function function) {
    switch (unit) {
    case 16: function(vector<uint32_t, 4>{}); break;
    case 8: function(uint64_t{}); break;
    case 4: function(uint32_t{}); break;
    case 2: function(uint16_t{}); break;
    default: function(uint8_t{}); break;
    }
}

/* A negative `from_offset` writes zeros. */
INLINE void move_unit(int unit, void *to, int64_t to_offset, const void *from, int64_t from_offset) {
    with_unit(unit, [=](auto zero) {
        ((decltype(zero) *)to)[to_offset] =
            from_offset < 0 ? zero : ((const decltype(zero) *)from)[from_offset];
    });
}
