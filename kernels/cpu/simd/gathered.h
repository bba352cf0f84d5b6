/* The shape of the tiles of a gathered product, for the loops that are built on it. */
#ifndef NEAP_KERNELS_CPU_SIMD_GATHERED_H
#define NEAP_KERNELS_CPU_SIMD_GATHERED_H

#include "kernels/cpu/simd/vec.h"

extern const gathered_loops SIMD_TABLE(gathered);
#define multiply_gathered SIMD_TABLE(gathered).multiply

/* AVX-512 and NEON have 32 vector registers, the others 16. */
#if VECTOR_BYTES == 64 || defined(ARM_NEON)
#define STRIP_VECTORS 4
#define MOST_ROWS 8
#else
#define STRIP_VECTORS 2
#define MOST_ROWS 6
#endif
#define STRIP_COLS (STRIP_VECTORS * LANES)

/* So many rows of a strip stay in the L1 cache, while every tile of rows of a meets them. */
enum { STRIP_DEPTH = VECTOR_BYTES == 64 ? 128 : 256 };

#endif
