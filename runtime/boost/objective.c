/* The built-in losses: their labels, first scores, derivatives and values. They are XGBoost's, so that the
 * same settings give the same model. */
#include "runtime/boost/booster.h"

/* Keeps the first score of a class that never occurs finite. */
constexpr double LEAST_SHARE = 1e-6;

static neap_status refuse_label(neap_objective objective, int64_t classes, float label, int64_t row) {
    if (isnan(label))
        return invalid("the label in row %" PRId64 " is NaN (drop the rows that have none)", row);
    if (objective == NEAP_REGRESSION)
        return invalid("the label in row %" PRId64 " is infinite in float32", row);
    if (objective == NEAP_BINARY)
        return invalid("label %g in row %" PRId64 " is neither 0 nor 1", label, row);
    if (label != truncf(label))
        return invalid("label %g in row %" PRId64 " is not a whole number", label, row);
    return invalid("label %g in row %" PRId64 " is outside 1..%" PRId64 "%s", label, row, classes,
                   label == 0 ? " (classes start at 1; add 1 to zero-based labels)" : "");
}

int64_t check_labels(builder *b, neap_objective objective, int64_t classes, const neap_tensor *labels) {
    int64_t highest = 0;
    classes = classes > 0 ? classes : NEAP_MAX_CLASSES;
    for (int64_t i = 0; !b->status && i < labels->layout.numel; i++) {
        const float label = ((const float *)labels->layout.data)[i];
        const bool is_valid = objective == NEAP_REGRESSION ? isfinite(label)
                              : objective == NEAP_BINARY
                                  ? label * (label - 1) == 0
                                  : label >= 1 && label <= (float)classes && label == (float)(int32_t)label;
        if (!is_valid)
            builder_check(b, refuse_label(objective, classes, label, i + 1));
        else if (objective == NEAP_MULTICLASS)
            highest = max_i64(highest, (int64_t)label);
    }
    return highest;
}

/* What the output should predict: the label, or whether it is that class. */
static neap_tensor *targets(builder *b, const neap_booster *booster, int64_t output) {
    neap_tensor *labels = booster->sets[NEAP_TRAINING_SET].labels;
    return booster->options.objective == NEAP_MULTICLASS
               ? binary(b, &eq_op, labels, number(b, (double)output + 1))
               : labels;
}

static double base_of(builder *outer, const neap_booster *booster, int64_t output) {
    const neap_objective objective = booster->options.objective;
    if (objective == NEAP_OWN_LOSS)
        return booster->options.base_score;
    builder b;
    builder_start(&b, outer->context);
    const double mean =
        weighted_mean(&b, booster, &booster->sets[NEAP_TRAINING_SET], targets(&b, booster, output));
    builder_check(outer, builder_finish(&b, nullptr, nullptr));
    if (objective == NEAP_BINARY)
        return fmin(fmax(mean, LEAST_SHARE), 1 - LEAST_SHARE);
    return objective == NEAP_MULTICLASS ? log(mean + LEAST_SHARE) : mean;
}

void find_bases(builder *b, neap_booster *booster) {
    for (int64_t output = 0; !b->status && output < booster->outputs; output++)
        booster->bases[output] = (float)base_of(b, booster, output);
}

neap_tensor *expectations(builder *b, const neap_booster *booster) {
    neap_tensor *scores = booster->sets[NEAP_TRAINING_SET].scores;
    return booster->options.objective == NEAP_MULTICLASS ? unary(b, &softmax_op, scores) : scores;
}

void find_derivatives(builder *b, const neap_booster *booster, neap_tensor *expected, int64_t output,
                      neap_tensor **gradients, neap_tensor **hessians) {
    const neap_objective objective = booster->options.objective;
    expected = selected(b, expected, 0, output);
    if (objective == NEAP_BINARY)
        expected = unary(b, &sigmoid_op, expected);
    *gradients = minus(b, expected, cast(b, targets(b, booster, output), NEAP_FLOAT32));
    /* Doubled, it makes up for the classes' trees all moving at once. */
    if (objective != NEAP_REGRESSION)
        *hessians =
            binary(b, &sigmoid_backward_op, number(b, objective == NEAP_MULTICLASS ? 2 : 1), expected);
    else
        *hessians = expected ? filled(b, &expected->layout, 1) : nullptr;
}

neap_tensor *row_losses(builder *b, const neap_booster *booster, const row_set *set) {
    if (booster->options.objective == NEAP_MULTICLASS)
        return binary(b, &row_cross_entropy_op, matrix_transposed(b, set->scores),
                      cast(b, set->labels, NEAP_INT64));
    if (booster->options.objective == NEAP_REGRESSION) {
        neap_tensor *error = cast(b, minus(b, set->scores, set->labels), NEAP_FLOAT64);
        return times(b, error, error);
    }
    return binary(b, &logistic_loss_op, set->scores, set->labels);
}
