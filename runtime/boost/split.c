/* Splits by the second-order estimate of the loss (Chen and Guestrin, 2016): a leaf with the sums G and H is
 * best at -G / (H + lambda), and lowers the loss by half of G^2 / (H + lambda). */
#include "runtime/boost/split.h"

#include <float.h>

/* A smaller gain than this share of the terms that it is the difference of is rounding error. */
constexpr double LEAST_GAIN = 1e-12;

static double least_hessian(const neap_boost_options *options) {
    return fmax(options->min_child_weight, DBL_MIN);
}

bool may_split(const neap_boost_options *options, sum_pair total) {
    return total.hessian >= 2 * least_hessian(options);
}

double node_weight(const neap_boost_options *options, sum_pair total) {
    return total.hessian < least_hessian(options) ? 0 : -total.gradient / (total.hessian + options->lambda);
}

typedef struct scan {
    double lambda, least_hessian, best_merit;
    sum_pair total, best_left;
    int best_bin;
    bool missing_goes_left;
} scan;

/* Compared without dividing. */
static inline void try_split(scan *s, sum_pair left, int first_right_bin, bool missing_goes_left) {
    const sum_pair right = pair_minus(s->total, left);
    const double left_cover = left.hessian + s->lambda, right_cover = right.hessian + s->lambda;
    const double above =
        left.gradient * left.gradient * right_cover + right.gradient * right.gradient * left_cover;
    if (__builtin_expect(above > s->best_merit * (left_cover * right_cover), false) &&
        left.hessian >= s->least_hessian && right.hessian >= s->least_hessian) {
        const double merit = above / (left_cover * right_cover);
        if (merit <= s->best_merit)
            return;
        s->best_merit = merit;
        s->best_left = left;
        s->best_bin = first_right_bin;
        s->missing_goes_left = missing_goes_left;
    }
}

split best_split(const neap_booster *booster, int32_t column, const sum_pair *node, sum_pair total) {
    const neap_boost_options *options = &booster->options;
    const double unsplit = -total.gradient * node_weight(options, total);
    scan s = {options->lambda, least_hessian(options), unsplit * (1 + LEAST_GAIN) + options->gamma,
              .total = total};
    const bundle_place place = booster->places[column];
    sum_pair room[MOST_BINS], left = {};
    const sum_pair *cells = column_histogram(booster, node, column, room);
    const sum_pair missing = place.lowest == MISSING_BIN ? cells[0] : left;
    const bool has_missing = missing.gradient != 0 || missing.hessian != 0;
    for (int level = place.lowest == MISSING_BIN; level < place.levels - 1; level++) {
        left = pair_plus(left, cells[level]);
        try_split(&s, left, place.lowest + level + 1, false);
        if (has_missing)
            try_split(&s, pair_plus(left, missing), place.lowest + level + 1, true);
    }
    if (s.best_bin == 0)
        return (split){};
    /* With nothing to learn from, a missing value follows most of the rows. */
    return (split){s.best_merit - unsplit, s.best_left, column, (uint8_t)s.best_bin,
                   has_missing ? s.missing_goes_left : 2 * s.best_left.hessian > total.hessian};
}
