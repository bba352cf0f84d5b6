/* Checks a booster's data, and agrees on it with the other ranks. */
#include "runtime/boost/booster.h"

#include "runtime/core/device.h"

static neap_status check_features(const neap_booster *booster, const neap_tensor *x) {
    if (!x)
        return invalid("'x' is missing");
    const neap_layout *given = &x->layout;
    if (given->rank != 2)
        return invalid("'x' must have shape {rows, columns}, got %s", shape_text(given).text);
    if (given->shape[1] == 0)
        return invalid("the data set is empty: 'x' has no columns");
    if (given->shape[0] > NEAP_MAX_BINNED_ROWS || given->shape[1] > NEAP_MAX_BINNED_COLUMNS)
        return invalid("'x' has shape %s, which is more than %d rows or %d columns", shape_text(given).text,
                       NEAP_MAX_BINNED_ROWS, NEAP_MAX_BINNED_COLUMNS);
    if (booster->set_count > 0 && given->shape[1] != booster->columns)
        return invalid("'x' has %" PRId64 " columns, but the training data has %" PRId64, given->shape[1],
                       booster->columns);
    return booster->set_count > 0 ? devices_agree(booster->device, given->device) : NEAP_OK;
}

/* A float32 vector of its own, which later writes to `given` do not reach. */
static neap_tensor *one_for_each_row(builder *b, const char *name, neap_tensor *given, const neap_layout *x) {
    if (b->status)
        return nullptr;
    if (!given)
        return builder_fail(b, "'%s' is missing", name);
    const neap_layout *own = &given->layout;
    if (own->rank < 1 || own->rank > 2 || own->shape[0] != x->shape[0] ||
        (own->rank == 2 && own->shape[1] != 1))
        return builder_fail(b, "'%s' must have shape {%" PRId64 "}, one for each row of 'x', got %s", name,
                            x->shape[0], shape_text(own).text);
    builder_check(b, devices_agree(x->device, own->device));
    neap_tensor *copy = unary(b, &clone_op, cast(b, unary(b, &detach_op, given), NEAP_FLOAT32));
    return reshaped(b, copy, &(neap_layout){.rank = 1, .shape = {x->shape[0]}});
}

/* Returns their sum. */
static double check_weights(builder *b, const neap_tensor *weights) {
    double sum = 0;
    for (int64_t i = 0; !b->status && i < weights->layout.numel; i++) {
        const float weight = ((const float *)weights->layout.data)[i];
        if (!(weight >= 0) || isinf(weight))
            builder_check(b,
                          invalid("weight %g in row %" PRId64 " is negative or not finite", weight, i + 1));
        sum += weight;
    }
    return sum;
}

typedef struct rank_share {
    int64_t rows, highest_label;
    double weight;
} rank_share;

/* Returns the highest label. */
static int64_t count_rows(builder *b, neap_team *team, rank_share own, row_set *set) {
    const neap_tensor *shares = team_gather_records(b, team, &own, 1, sizeof own);
    for (int rank = 0; shares && rank < team_size(team); rank++) {
        const rank_share *other = (const rank_share *)shares->layout.data + rank;
        set->first_row += rank < team_rank(team) ? other->rows : 0;
        set->total_rows += other->rows;
        set->total_weight += other->weight;
        own.highest_label = max_i64(own.highest_label, other->highest_label);
    }
    if (shares && set->total_weight == 0)
        builder_check(b, invalid("the data set is empty: %s",
                                 set->total_rows ? "every weight is 0" : "'x' has no rows"));
    return own.highest_label;
}

void row_set_open(builder *b, neap_booster *booster, const neap_boost_data *data, neap_boost_set which) {
    const neap_boost_options *options = &booster->options;
    if (b->status || !builder_check(b, check_features(booster, data->x)))
        return;
    const neap_layout *x = &data->x->layout;
    row_set *set = &booster->sets[which];
    booster->set_count++;
    booster->columns = x->shape[1];
    booster->device = x->device;
    set->rows = x->shape[0];
    rank_share own = {set->rows, 0, (double)set->rows};
    neap_tensor *labels = nullptr, *weights = nullptr;
    if (options->objective != NEAP_OWN_LOSS) {
        labels = one_for_each_row(b, "y", data->y, x);
        own.highest_label = check_labels(b, options->objective, booster->outputs, on_host(b, labels));
    }
    if (data->weights) {
        weights = one_for_each_row(b, "weights", data->weights, x);
        own.weight = check_weights(b, on_host(b, weights));
    }
    if (b->status || !builder_check(b, team_agree(options->team, "rows of %" PRId64 " columns", x->shape[1])))
        return;
    set->labels = neap_retain(labels);
    set->weights = neap_retain(weights);
    const int64_t highest = count_rows(b, options->team, own, set);
    if (booster->outputs == 0)
        booster->outputs = max_i64(highest, 2);
}

void row_set_close(row_set *set) {
    neap_release(set->by_row);
    neap_release(set->by_column);
    neap_release(set->labels);
    neap_release(set->weights);
    neap_release(set->scores);
}

double weighted_mean(builder *b, const neap_booster *booster, const row_set *set, neap_tensor *terms) {
    if (b->status)
        return 0;
    builder own;
    builder_start(&own, b->context);
    terms = cast(&own, terms, NEAP_FLOAT64);
    if (set->weights)
        terms = only_where(&own, cast(&own, set->weights, NEAP_BOOL), times(&own, terms, set->weights));
    neap_tensor *sum = on_host(&own, reduced(&own, &sum_op, terms, ALL_DIMS, false));
    const double mean = sum && builder_check(&own, team_sum(booster->options.team, sum))
                            ? tensor_first(sum).as.real / set->total_weight
                            : 0;
    builder_check(b, builder_finish(&own, nullptr, nullptr));
    return mean;
}
