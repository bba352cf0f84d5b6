/* The optimizers' updates, each in one pass over a parameter, its gradient and its state. */
#include "kernels/cpu/simd/vec_math.h"

#define READ(k) v_load_some((const elem *)args.data[k] + (at & args.masks[k]), some)
#define WRITE(k, x) v_store_some((elem *)args.data[k] + at, x, some)

static void sgd(const map_args *shared, int64_t count) {
    const map_args args = *shared;
    const step_constants *step = args.constants;
    const vec descent = v_splat(-step->rate), decay = v_splat(step->attrs->sgd.weight_decay);
    const bool decays = step->attrs->sgd.weight_decay != 0;
    FOR_VECTORS(count, {
        vec param = READ(0), grad = decays ? v_fma(decay, param, READ(1)) : READ(1);
        WRITE(2, v_fma(descent, grad, param));
    });
}

static void sgd_momentum(const map_args *shared, int64_t count) {
    const map_args args = *shared;
    const step_constants *step = args.constants;
    const sgd_attrs sgd = step->attrs->sgd;
    const vec descent = v_splat(-step->rate), decay = v_splat(sgd.weight_decay), keep = v_splat(sgd.momentum);
    FOR_VECTORS(count, {
        vec param = READ(0), grad = sgd.weight_decay != 0 ? v_fma(decay, param, READ(1)) : READ(1);
        vec velocity = v_fma(keep, READ(2), grad);
        WRITE(3, v_fma(descent, sgd.nesterov ? v_fma(keep, velocity, grad) : velocity, param));
        WRITE(4, velocity);
    });
}

/* The average of a gradient that has become 0 decays into the subnormals and sticks there, where arithmetic
 * is many times slower. It is far too small to move a parameter. */
INLINE vec flush_subnormal(vec x) {
    return v_pick(v_abs(x) < v_splat(ELEM_BYTES == 4 ? 0x1p-126 : 0x1p-1022), ZERO, x);
}

static void adam(const map_args *shared, int64_t count) {
    const map_args args = *shared;
    const step_constants *step = args.constants;
    const adam_attrs adam = step->attrs->adam;
    const bool decays_grad = adam.weight_decay != 0 && !adam.decoupled;
    const vec decay = v_splat(adam.weight_decay), eps = v_splat(adam.eps);
    const vec shrink = v_splat(adam.decoupled ? 1 - step->rate * adam.weight_decay : 1);
    const vec first_gain = v_splat(1 - adam.beta1), second_gain = v_splat(1 - adam.beta2);
    const vec beta2 = v_splat(adam.beta2), descent = v_splat(-step->rate / step->first_correction);
    const vec unbias = v_splat(1 / sqrt(step->second_correction));
    FOR_VECTORS(count, {
        vec param = READ(0), grad = decays_grad ? v_fma(decay, param, READ(1)) : READ(1);
        vec first = flush_subnormal(v_fma(first_gain, grad - READ(2), READ(2)));
        vec second = flush_subnormal(v_fma(second_gain * grad, grad, beta2 * READ(3)));
        WRITE(4, v_fma(descent, first / v_fma(v_sqrt(second), unbias, eps), param * shrink));
        WRITE(5, first);
        WRITE(6, second);
    });
}

const step_loops SIMD_TABLE(step) = {sgd, sgd_momentum, adam};
