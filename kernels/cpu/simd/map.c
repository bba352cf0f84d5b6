/* A loop for each elementwise formula. */
#include "kernels/cpu/simd/vec_math.h"

#define INPUT(k) v_load_some((const elem *)args.data[k] + (at & args.masks[k]), some)
#define INPUTS_1 INPUT(0)
#define INPUTS_2 INPUT(0), INPUT(1)
#define INPUTS_3 INPUT(0), INPUT(1), INPUT(2)

/* The arguments are copied so that the compiler knows that no store changes them. */
#define DEFINE_LOOP(ID, name, arity) \
    static void map_##name(const map_args *shared, int64_t count) { \
        const map_args args = *shared; \
        FOR_VECTORS(count, \
                    v_store_some((elem *)args.data[arity] + at, formula_##name(INPUTS_##arity), some)); \
    }
#define LIST_LOOP(ID, name, arity) [KERNEL_##ID] = map_##name,

#if ELEM_IS_FLOAT
#define FORMULAS ALL_FORMULAS
#else
#define FORMULAS NUMERIC_FORMULAS
#endif

FORMULAS(DEFINE_LOOP)

const map_loops SIMD_TABLE(map) = {{FORMULAS(LIST_LOOP)}};
