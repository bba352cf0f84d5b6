/* The types of a program for floats of DTYPE_0. */
#pragma once

#include "kernels/nvrtc/team.cuh"

typedef stored<DTYPE_0> element;
typedef widened<DTYPE_0> number;
constexpr int LENGTH = VECTOR_LENGTH<element>;
