/* The optimizers' updates, once for all devices. The formulas need what those of formulas.h need, v_fma and
 * v_quick_sqrt.
 */
#ifndef NEAP_KERNELS_UPDATES_H
#define NEAP_KERNELS_UPDATES_H

#include <math.h>

#include "kernels/attrs.h"

/* Its value is the number of state tensors that a parameter has. */
typedef enum update_rule { UPDATE_SGD, UPDATE_MOMENTUM, UPDATE_ADAM } update_rule;

/* What is the same for every element of a step. */
typedef struct step_terms {
    double descent, decay, keep, first_gain, second_gain, shrink, unbias, eps;
    bool decays_grad, nesterov;
} step_terms;

static inline step_terms step_terms_of(update_rule rule, const op_attrs *attrs, double rate, double step) {
    step_terms t = {-rate, 0, 0, 0, 0, 1, 1, 0, false, false};
    if (rule == UPDATE_ADAM) {
        const adam_attrs *adam = &attrs->adam;
        t.descent /= 1 - pow(adam->beta1, step);
        t.decay = adam->decoupled ? 0 : adam->weight_decay;
        t.shrink -= adam->decoupled ? rate * adam->weight_decay : 0;
        t.keep = adam->beta2;
        t.first_gain = 1 - adam->beta1;
        t.second_gain = 1 - adam->beta2;
        t.unbias /= sqrt(1 - pow(adam->beta2, step));
        t.eps = adam->eps;
    } else {
        t.decay = attrs->sgd.weight_decay;
        t.keep = attrs->sgd.momentum;
        t.nesterov = attrs->sgd.nesterov;
    }
    t.decays_grad = t.decay != 0;
    return t;
}

#endif

#if defined(FORMULA) && !defined(NEAP_KERNELS_UPDATE_BODIES)
#define NEAP_KERNELS_UPDATE_BODIES

/* The average of a gradient that has become 0 decays into the subnormals and sticks there, where a CPU is
 * many times slower. It is far too small to move a parameter. */
FORMULA value flush_subnormal(value x) {
    return v_pick(v_abs(x) < v_splat(ELEM_BYTES == 4 ? 0x1p-126 : 0x1p-1022), ZERO, x);
}

/* Returns the new parameter, and changes as much of `state` as the rule has. */
FORMULA value updated(update_rule rule, const step_terms *t, value param, value grad, value *state) {
    grad = t->decays_grad ? v_fma(v_splat(t->decay), param, grad) : grad;
    if (rule == UPDATE_MOMENTUM) {
        state[0] = v_fma(v_splat(t->keep), state[0], grad);
        grad = t->nesterov ? v_fma(v_splat(t->keep), state[0], grad) : state[0];
    } else if (rule == UPDATE_ADAM) {
        state[0] = flush_subnormal(v_fma(v_splat(t->first_gain), grad - state[0], state[0]));
        state[1] = flush_subnormal(v_fma(v_splat(t->second_gain) * grad, grad, v_splat(t->keep) * state[1]));
        grad = state[0] / v_fma(v_quick_sqrt(state[1]), v_splat(t->unbias), v_splat(t->eps));
        param *= v_splat(t->shrink);
    }
    return v_fma(v_splat(t->descent), grad, param);
}

#endif
