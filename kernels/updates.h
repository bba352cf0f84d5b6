/* The optimizers' updates, once for all devices. The formulas need what those of formulas.h need, v_fma and
 * v_quick_sqrt.
 */
#ifndef NEAP_KERNELS_UPDATES_H
#define NEAP_KERNELS_UPDATES_H

#include <math.h>

#include "kernels/attrs.h"

// clang-format off
/* X(ID, name, the state tensors that a parameter has) */
#define UPDATE_RULES(X) \
    X(SGD, sgd, 0) X(MOMENTUM, momentum, 1) X(ADAM, adam, 2) \
    X(RMS, rms, 1) X(RMS_MOMENTUM, rms_momentum, 2) X(RMS_CENTERED, rms_centered, 2) X(RMS_BOTH, rms_both, 3)
// clang-format on

#define RULE_ID(ID, name, states) UPDATE_##ID,
typedef enum update_rule { UPDATE_RULES(RULE_ID) UPDATE_RULE_COUNT } update_rule;

enum { MOST_STATES = 3 };

static inline int update_states(update_rule rule) {
#define RULE_CASE(ID, name, states) rule == UPDATE_##ID ? (states):
    return UPDATE_RULES(RULE_CASE) 0;
}

/* What is the same for every element of a step. */
typedef struct step_terms {
    double descent, decay, keep, first_gain, second_gain, shrink, unbias, eps, momentum;
    bool decays_grad, nesterov;
} step_terms;

static inline step_terms step_terms_of(update_rule rule, const op_attrs *attrs, double rate, double step) {
    step_terms t = {-rate, 0, 0, 0, 0, 1, 1, 0, 0, false, false};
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
    } else if (rule >= UPDATE_RMS) {
        const rmsprop_attrs *rms = &attrs->rmsprop;
        t.decay = rms->weight_decay;
        t.keep = rms->alpha;
        t.first_gain = t.second_gain = 1 - rms->alpha;
        t.momentum = rms->momentum;
        t.eps = rms->eps;
    } else {
        t.decay = attrs->sgd.weight_decay;
        t.keep = attrs->sgd.momentum;
        t.nesterov = attrs->sgd.nesterov;
    }
    t.decays_grad = t.decay != 0;
    return t;
}

static inline update_rule rmsprop_rule(const rmsprop_attrs *rms) {
    return (update_rule)(UPDATE_RMS + (rms->momentum != 0) + 2 * rms->centered);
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
    } else if (rule >= UPDATE_RMS) { /* the state is the squares, then the velocity, then the mean */
        value spread = state[0] =
            flush_subnormal(v_fma(v_splat(t->second_gain) * grad, grad, v_splat(t->keep) * state[0]));
        if (rule >= UPDATE_RMS_CENTERED) {
            value *mean = &state[update_states(rule) - 1];
            *mean = flush_subnormal(v_fma(v_splat(t->first_gain), grad - *mean, *mean));
            spread = v_fma(-*mean, *mean, spread);
        }
        grad /= v_sqrt(spread) + v_splat(t->eps);
        if (rule == UPDATE_RMS_MOMENTUM || rule == UPDATE_RMS_BOTH)
            grad = state[1] = flush_subnormal(v_fma(v_splat(t->momentum), state[1], grad));
    }
    return v_fma(v_splat(t->descent), grad, param);
}

#endif
