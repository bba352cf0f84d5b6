/* What float vectors get from SLEEF, or else from the C library, and their signs. */
#ifndef NEAP_KERNELS_CPU_SIMD_VEC_LIBRARY_H
#define NEAP_KERNELS_CPU_SIMD_VEC_LIBRARY_H

#include "kernels/cpu/simd/vec.h"

/* SLEEF spells a function as family, name, type and lanes, accuracy, instruction set. In the families finz
 * and cinz, a lane's result never depends on its neighbours. The functions are declared here because SLEEF's
 * header picks them by the compiler's own macros, and brings in every intrinsic. */
#if defined(X86) && VECTOR_BYTES == 64
#define SLEEF_F32 f16_
#define SLEEF_F64 d8_
#define SLEEF_ISA avx512f
#define SLEEF_FAMILY Sleef_finz_
#elif defined(X86) && VECTOR_BYTES == 32
#define SLEEF_F32 f8_
#define SLEEF_F64 d4_
#define SLEEF_ISA avx2
#define SLEEF_FAMILY Sleef_finz_
#elif defined(X86)
#define SLEEF_F32 f4_
#define SLEEF_F64 d2_
#define SLEEF_ISA sse2
#define SLEEF_FAMILY Sleef_cinz_
#elif defined(ARM_NEON)
#define SLEEF_F32 f4_
#define SLEEF_F64 d2_
#define SLEEF_ISA advsimd
#define SLEEF_FAMILY Sleef_finz_
#endif

#if defined(SLEEF_ISA) && defined(SIMD_f32)
#define SLEEF(name, accuracy) PASTE(SLEEF_FAMILY, name, SLEEF_F32, accuracy, SLEEF_ISA)
#elif defined(SLEEF_ISA)
#define SLEEF(name, accuracy) PASTE(SLEEF_FAMILY, name, SLEEF_F64, accuracy, SLEEF_ISA)
#endif

#ifdef SLEEF
#define LIBRARY_UNARY(own, name, accuracy) \
    __attribute__((const)) vec SLEEF(name, accuracy)(vec x); \
    INLINE vec own(vec x) { \
        return SLEEF(name, accuracy)(x); \
    }
#define LIBRARY_BINARY(own, name, accuracy) \
    __attribute__((const)) vec SLEEF(name, accuracy)(vec x, vec y); \
    INLINE vec own(vec x, vec y) { \
        return SLEEF(name, accuracy)(x, y); \
    }
#else
#define LIBRARY_UNARY(own, name, accuracy) \
    INLINE vec own(vec x) { \
        for (int i = 0; i < LANES; i++) \
            x[i] = (elem)name(x[i]); \
        return x; \
    }
#define LIBRARY_BINARY(own, name, accuracy) \
    INLINE vec own(vec x, vec y) { \
        for (int i = 0; i < LANES; i++) \
            x[i] = (elem)name(x[i], y[i]); \
        return x; \
    }
#endif

LIBRARY_UNARY(library_log, log, u10)
LIBRARY_UNARY(v_sin, sin, u35)
LIBRARY_UNARY(v_cos, cos, u35)
LIBRARY_UNARY(v_tan, tan, u35)

LIBRARY_BINARY(v_atan2, atan2, u35)
LIBRARY_BINARY(v_pow, pow, u10)

#define v_infinity() v_splat(INFINITY)

INLINE vec v_abs(vec x) {
    return (vec)((mask)x & ~(mask)v_splat(-0.0));
}

INLINE vec v_copysign(vec magnitude, vec sign) {
    return v_blend((mask)v_splat(-0.0), sign, magnitude);
}

/* From here up every float is whole, so adding it rounds a smaller one to the nearest, ties to even. */
#define ALL_WHOLE (ELEM_BYTES == 4 ? 0x1p23 : 0x1p52)

#endif
