/* The optimizers' updates, each in one pass over a parameter, its gradient and its state. */
#include "kernels/cpu/simd/vec_math.h"
#include "kernels/updates.h"

#define READ(k) v_load_some((const elem *)args.data[k] + (at & args.masks[k]), some)
#define WRITE(k, x) v_store_some((elem *)args.data[k] + at, x, some)

INLINE void update(update_rule rule, const map_args *shared, int64_t count) {
    const map_args args = *shared;
    const step_terms terms = *(const step_terms *)args.constants;
    const int states = update_states(rule);
    FOR_VECTORS(count, {
        vec state[MOST_STATES];
        for (int s = 0; s < states; s++)
            state[s] = READ(2 + s);
        WRITE(2 + states, updated(rule, &terms, READ(0), READ(1), state));
        for (int s = 0; s < states; s++)
            WRITE(3 + states + s, state[s]);
    });
}

#define DEFINE_LOOP(ID, name, states) \
    static void name(const map_args *args, int64_t count) { \
        update(UPDATE_##ID, args, count); \
    }
#define LIST_LOOP(ID, name, states) name,

UPDATE_RULES(DEFINE_LOOP)

const step_loops SIMD_TABLE(step) = {{UPDATE_RULES(LIST_LOOP)}};
