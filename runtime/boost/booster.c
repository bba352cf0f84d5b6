/* The life of a booster: its options, its rounds and its results. */
#include "runtime/boost/booster.h"

#include <float.h>

#include "runtime/core/device.h"
#include "runtime/core/heap.h"
#include "runtime/graph/recorder.h"

neap_boost_options neap_boost_defaults(void) {
    return (neap_boost_options){.max_depth = 6,
                                .bins = MOST_BINS,
                                .learning_rate = 0.3,
                                .lambda = 1,
                                .min_child_weight = 1,
                                .subsample = 1,
                                .colsample_bytree = 1};
}

/* Each is also compared with the other ranks'. */
static neap_status check_options(const neap_boost_options *given, bool has_validation) {
    static const char *const objectives[] = {"regression", "binary", "multiclass", "a loss of its own"};
    if ((unsigned)given->objective > NEAP_OWN_LOSS)
        return invalid("there is no objective %d", given->objective);
    TRY(team_agree(given->team, "%s, %s validation", objectives[given->objective],
                   has_validation ? "with" : "without"));
    const bool has_classes = given->objective == NEAP_MULTICLASS || given->objective == NEAP_OWN_LOSS;
    if (!has_classes && given->classes != 0)
        return invalid("'classes' is only for \"multiclass\" and for a loss of your own");
    const int least_classes = given->classes == 0 ? 0 : given->objective == NEAP_MULTICLASS ? 2 : 1;
    const struct {
        const char *name;
        double value, least, most;
        const char *range;
    } ranges[] = {{"classes", (double)given->classes, least_classes, NEAP_MAX_CLASSES, "from 2 to 65536"},
                  {"max_depth", (double)given->max_depth, 1, NEAP_MAX_TREE_DEPTH, "from 1 to 64"},
                  {"bins", (double)given->bins, 2, MOST_BINS, "from 2 to 256"},
                  {"learning_rate", given->learning_rate, DBL_MIN, FLT_MAX, "above 0 and finite"},
                  {"lambda", given->lambda, 0, FLT_MAX, "at least 0 and finite"},
                  {"gamma", given->gamma, 0, FLT_MAX, "at least 0 and finite"},
                  {"min_child_weight", given->min_child_weight, 0, FLT_MAX, "at least 0 and finite"},
                  {"subsample", given->subsample, DBL_MIN, 1, "above 0 and at most 1"},
                  {"colsample_bytree", given->colsample_bytree, DBL_MIN, 1, "above 0 and at most 1"},
                  {"base_score", given->base_score, -FLT_MAX, FLT_MAX, "finite"}};
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++) {
        if (!(ranges[i].value >= ranges[i].least && ranges[i].value <= ranges[i].most))
            return invalid("'%s' must be %s, got %g", ranges[i].name, ranges[i].range, ranges[i].value);
        TRY(team_agree(given->team, "%s = %.17g", ranges[i].name, ranges[i].value));
    }
    return NEAP_OK;
}

/* Every rank takes the seed of the first. */
static void agree_on_options(builder *b, neap_boost_options *own, bool has_validation) {
    builder_check(b, check_options(own, has_validation));
    const neap_tensor *seeds = team_gather_records(b, own->team, &own->seed, 1, sizeof own->seed);
    if (seeds)
        own->seed = *(const uint64_t *)seeds->layout.data;
}

static neap_tensor *first_scores(builder *b, const neap_booster *booster, int64_t rows) {
    neap_tensor *starts = matrix_of(b, NEAP_FLOAT32, booster->outputs, 1, nullptr);
    for (int64_t i = 0; starts && i < booster->outputs; i++)
        ((float *)starts->layout.data)[i] = start_score(booster->options.objective, booster->bases[i]);
    const neap_layout like = {.rank = 2, .shape = {booster->outputs, rows}};
    return unary(b, &contiguous_op, expanded(b, moved(b, starts, booster->device), &like));
}

static void start(builder *b, neap_booster *booster, const char *const *names,
                  const neap_boost_data *data[2]) {
    neap_boost_options *options = &booster->options;
    agree_on_options(b, options, data[NEAP_VALIDATION_SET]);
    booster->outputs =
        options->objective == NEAP_MULTICLASS ? options->classes : max_i64(options->classes, 1);
    row_set_open(b, booster, data[NEAP_TRAINING_SET], NEAP_TRAINING_SET);
    if (!b->status && data[NEAP_VALIDATION_SET]) {
        row_set_open(b, booster, data[NEAP_VALIDATION_SET], NEAP_VALIDATION_SET);
        if (b->status == NEAP_INVALID)
            neap_fail(NEAP_INVALID, "in the validation set, %s", neap_last_error_detail());
    }
    if (b->status ||
        (names && !builder_check(b, copy_column_names(names, booster->columns, &options->names))))
        return;
    if (!(booster->bases = heap_alloc(booster->outputs, sizeof *booster->bases)))
        builder_check(b, NEAP_NO_MEMORY);
    find_bases(b, booster);
    for (int i = 0; !b->status && i < 2 && data[i]; i++) {
        neap_tensor *x = unary(b, &detach_op, data[i]->x);
        if (i == NEAP_TRAINING_SET)
            find_edges(b, booster, x);
        bin_rows(b, booster, x, &booster->sets[i]);
        neap_tensor *scores = first_scores(b, booster, booster->sets[i].rows);
        booster->sets[i].scores = neap_retain(scores);
    }
    bundle_columns(b, booster);
}

/* Whether every rank has come through, and so may keep its results. What was recorded runs first, so that a
 * booster never holds a tensor that a graph may lose. */
static bool all_succeed(builder *b, neap_team *team) {
    return !b->status && builder_check(b, settle_all(b->context)) &&
           builder_check(b, team_agree(team, "the end of a step"));
}

static neap_status finish(builder *b, neap_team *team) {
    return error_in("boost", team_share_failure(team, builder_finish(b, nullptr, nullptr)));
}

neap_status neap_booster_new(neap_context *context, const neap_boost_options *options,
                             const neap_boost_data *training, const neap_boost_data *validation,
                             neap_booster **out) {
    builder b;
    builder_start(&b, context);
    neap_booster *made = memory_new(context->accounts[NEAP_CPU], sizeof *made);
    if (made) {
        *made = (neap_booster){.context = context, .options = *options};
        made->options.names = nullptr;
        start(&b, made, options->names, (const neap_boost_data *[]){training, validation});
    } else {
        builder_check(&b, NEAP_NO_MEMORY);
    }
    all_succeed(&b, options->team);
    const neap_status status = finish(&b, options->team);
    if (status)
        neap_booster_release(made);
    else
        *out = made;
    return status;
}

void neap_booster_release(neap_booster *booster) {
    if (!booster)
        return;
    row_set_close(&booster->sets[NEAP_TRAINING_SET]);
    row_set_close(&booster->sets[NEAP_VALIDATION_SET]);
    neap_release(booster->edges);
    free((void *)booster->options.names);
    free(booster->places);
    free(booster->bundle_starts);
    free(booster->bases);
    free(booster->grown.trees);
    free(booster->grown.nodes);
    memory_free(booster);
}

/* A caller's numbers for each row, as {n} or {n, width}; turned to {width, n}. */
static neap_tensor *by_rows(builder *b, const neap_booster *booster, const char *name, neap_tensor *given,
                            int64_t rows, int64_t width) {
    if (b->status)
        return nullptr;
    const bool is_own = booster->options.objective == NEAP_OWN_LOSS;
    if (!given || !is_own)
        return (given != nullptr) == is_own
                   ? nullptr
                   : builder_fail(b, "the %s go with a loss of your own, and with no other", name);
    const neap_layout like = {.rank = 2, .shape = {rows, width}}, *own = &given->layout;
    if (!same_shape(own, &like) && !(width == 1 && own->rank == 1 && own->numel == rows))
        return builder_fail(b, "the %s must have shape %s, got %s", name,
                            sizes_text(like.shape, width == 1 ? 1 : 2).text, shape_text(own).text);
    builder_check(b, devices_agree(booster->device, own->device));
    return matrix_transposed(b, reshaped(b, cast(b, unary(b, &detach_op, given), NEAP_FLOAT32), &like));
}

/* Without `hessians`, `given` is the expectations of a built-in loss. */
static neap_status add_tree(neap_booster *booster, int64_t output, neap_tensor *given, neap_tensor *hessians,
                            neap_tensor **scores) {
    builder b;
    builder_start(&b, booster->context);
    neap_tensor *gradients;
    if (hessians) {
        gradients = selected(&b, given, 0, output);
        hessians = selected(&b, hessians, 0, output);
        /* Newton's step has no bound on a straight or concave slope, so such a row asks for a plain one. */
        hessians =
            where(&b, binary(&b, &le_op, hessians, number(&b, 0)), cast(&b, gradients, NEAP_BOOL), hessians);
    } else {
        find_derivatives(&b, booster, given, output, &gradients, &hessians);
    }
    neap_tensor *terms, *nodes;
    find_terms(&b, booster, gradients, hessians, &terms, &nodes);
    nodes = b.status ? nullptr : neap_retain(nodes);
    /* The tree can then use the derivatives' memory. */
    TRY(builder_finish(&b, terms, &terms));
    return grow_tree(booster, output, terms, nodes, scores);
}

/* Gives each set's next scores. */
static void add_trees(builder *b, neap_booster *booster, neap_tensor *gradients, neap_tensor *hessians,
                      neap_tensor **next) {
    const int outputs = (int)booster->outputs;
    const int64_t rows = booster->sets[NEAP_TRAINING_SET].rows;
    gradients = by_rows(b, booster, "gradients", gradients, rows, outputs);
    hessians = by_rows(b, booster, "hessians", hessians, rows, outputs);
    neap_tensor *given = hessians ? gradients : expectations(b, booster);
    neap_tensor **lines = builder_list(b, nullptr, 2 * outputs);
    for (int output = 0; !b->status && output < outputs; output++) {
        neap_tensor *scores[2] = {nullptr, nullptr};
        builder_check(b, add_tree(booster, output, given, hessians, scores));
        for (int i = 0; i < 2; i++)
            lines[i * outputs + output] = scores[i] ? builder_own(b, scores[i]) : nullptr;
    }
    for (int i = 0; !b->status && i < booster->set_count; i++, lines += outputs)
        next[i] = outputs == 1 ? unsqueezed(b, *lines, 0) : emit(b, &stack_op, lines, outputs, nullptr);
}

neap_status neap_booster_round(neap_booster *booster, neap_tensor *gradients, neap_tensor *hessians) {
    const tree_list before = booster->grown;
    builder b;
    builder_start(&b, booster->context);
    neap_tensor *next[2] = {nullptr, nullptr};
    add_trees(&b, booster, gradients, hessians, next);
    if (all_succeed(&b, booster->options.team)) {
        for (int i = 0; i < 2 && next[i]; i++) {
            neap_release(booster->sets[i].scores);
            booster->sets[i].scores = neap_retain(next[i]);
        }
    } else {
        booster->grown.tree_count = before.tree_count;
        booster->grown.node_count = before.node_count;
    }
    return finish(&b, booster->options.team);
}

static neap_status check_set(const neap_booster *booster, neap_boost_set set) {
    return (unsigned)set < (unsigned)booster->set_count ? NEAP_OK : invalid("there is no such set of rows");
}

neap_status neap_booster_scores(neap_booster *booster, neap_boost_set set, neap_tensor **out) {
    TRY(error_in("boost", check_set(booster, set)));
    builder b;
    builder_start(&b, booster->context);
    neap_tensor *scores = booster->sets[set].scores;
    scores = booster->outputs == 1 ? selected(&b, scores, 0, 0) : matrix_transposed(&b, scores);
    return error_in("boost", builder_finish(&b, unary(&b, &clone_op, scores), out));
}

neap_status neap_booster_loss(neap_booster *booster, neap_boost_set set, neap_tensor *losses, double *out) {
    builder b;
    builder_start(&b, booster->context);
    if (builder_check(&b, check_set(booster, set))) {
        const row_set *rows = &booster->sets[set];
        losses = by_rows(&b, booster, "losses", losses, rows->rows, 1);
        const double mean =
            weighted_mean(&b, booster, rows, losses || b.status ? losses : row_losses(&b, booster, rows));
        *out = booster->options.objective == NEAP_REGRESSION ? sqrt(mean) : mean;
    }
    return finish(&b, booster->options.team);
}

neap_status neap_booster_forest(const neap_booster *booster, int64_t rounds, neap_forest **out) {
    const tree_list *grown = &booster->grown;
    const int64_t done = (int64_t)grown->tree_count / booster->outputs;
    if (rounds < 0 || rounds > done)
        return error_in("boost", invalid("%" PRId64 " rounds are outside 0..%" PRId64, rounds, done));
    const forest_parts parts = {.objective = booster->options.objective,
                                .columns = (int32_t)booster->columns,
                                .outputs = (int32_t)booster->outputs,
                                .bases = booster->bases,
                                .names = booster->options.names,
                                .trees = grown->trees,
                                .tree_count = rounds * booster->outputs,
                                .nodes = grown->nodes};
    return error_in("boost", forest_new(booster->context, &parts, out));
}
