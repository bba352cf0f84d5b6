/* Grows one tree: for each level, histograms through an accumulator, then splits, then every row a step down.
 */
#include "runtime/boost/sapling.h"

#include "runtime/resources/accumulator.h"

/* Histograms are kept for subtraction up to the first size. Beyond it a level is built in batches of the
 * second, which are dropped. */
constexpr int64_t KEPT_BYTES = 256 << 20;
constexpr int64_t BATCH_BYTES = 64 << 20;

typedef struct growth {
    neap_booster *booster;
    sapling tree;
    builder kept;
    int64_t kept_bytes;
    neap_accumulator *accumulator;
    int64_t stamp;
    neap_tensor *terms;
    neap_tensor *nodes[2]; /* where each set's rows are; NULL at the root */
} growth;

static neap_status route_infer(const op_call *call, op_plan *plan) {
    plan->outputs[0] = (neap_layout){.dtype = call->input_count > 3 ? NEAP_FLOAT32 : NEAP_INT32,
                                     .rank = 1,
                                     .shape = {input_layout(call, 1)->shape[1]}};
    return NEAP_OK;
}

static const neap_op route_op = {.name = "route", .infer = route_infer, .kernel = KERNEL_ROUTE};

static uint64_t next_seed(const neap_booster *booster) {
    return random_word(booster->options.seed, booster->grown.tree_count + 1);
}

/* All ranks round their terms alike, so that the sums over all of them are exact too. */
void find_terms(builder *b, const neap_booster *booster, neap_tensor *gradients, neap_tensor *hessians,
                neap_tensor **terms, neap_tensor **nodes) {
    const neap_boost_options *options = &booster->options;
    const row_set *set = &booster->sets[NEAP_TRAINING_SET];
    if (set->weights) {
        gradients = times(b, gradients, set->weights);
        hessians = times(b, hessians, set->weights);
    }
    double largest[2];
    largest_terms(b, gradients, hessians, largest);
    const neap_tensor *all = team_gather_records(b, options->team, largest, 1, sizeof largest);
    for (int i = 0; all && i < 2 * team_size(options->team); i++)
        largest[i % 2] = fmax(largest[i % 2], ((const double *)all->layout.data)[i]);
    if (all && largest[1] == 0 && booster->grown.tree_count == 0)
        builder_check(
            b, invalid(
                   "the loss has no slope and no curvature in any row (compute it from the scores, by ops)"));
    terms_attrs attrs = {.kept_share = (uint64_t)(options->subsample * (double)EVERY_ROW),
                         .seed = next_seed(booster),
                         .first_row = set->first_row};
    choose_offsets(largest, set->total_rows, &attrs);
    make_terms(b, gradients, hessians, attrs, terms, nodes);
}

static neap_status sum_rows(growth *own, histogram_attrs wanted, histogram *out) {
    neap_booster *booster = own->booster;
    const binned_rows rows = {own->nodes[NEAP_TRAINING_SET], booster->sets[NEAP_TRAINING_SET].by_row,
                              own->terms};
    const int64_t stamp = own->stamp++;
    histogram batch;
    bool accepted;
    TRY(histogram_build(booster->context, rows, wanted, &batch));
    TRY(accumulator_add_histogram(booster->context, own->accumulator, stamp, batch, &accepted));
    TRY(neap_accumulator_all_reduce(booster->context, booster->options.team, own->accumulator));
    return accumulator_flush_histogram(own->accumulator, stamp, own->stamp, out);
}

static neap_status search_level(growth *own) {
    sapling *tree = &own->tree;
    const int64_t node_bytes = own->booster->bundles * own->booster->width * (int64_t)sizeof(sum_pair);
    const bool keeps = tree->built <= (KEPT_BYTES - own->kept_bytes) / node_bytes;
    const int64_t batch =
        min_i64(keeps ? tree->built : ceil_div(BATCH_BYTES, node_bytes), NEAP_MAX_BINNED_PARTITIONS);
    own->kept_bytes += keeps ? tree->built * node_bytes : 0;
    for (int64_t first = tree->first, end = first + tree->built; first < end; first += batch) {
        const int64_t count = min_i64(batch, end - first);
        histogram level;
        TRY(sum_rows(own, (histogram_attrs){first, count, own->booster->width}, &level));
        if (keeps && !builder_own(&own->kept, neap_retain(level.sums)))
            return histogram_clear(&level), own->kept.status;
        const neap_status status = sapling_search(tree, first, count, level.sums->layout.data);
        for (int64_t i = first; !keeps && i < first + count; i++)
            tree->buds[i].cells = nullptr;
        histogram_clear(&level);
        TRY(status);
    }
    return NEAP_OK;
}

/* Without `scores` the rows only move. */
static neap_status step_down(growth *own, int64_t output, neap_tensor **scores) {
    builder b;
    builder_start(&b, own->booster->context);
    neap_tensor *rules = sapling_rules(&b, &own->tree),
                *values = scores ? sapling_values(&b, &own->tree) : nullptr;
    for (int i = 0; i < own->booster->set_count; i++) {
        const row_set *set = &own->booster->sets[i];
        neap_tensor *inputs[] = {own->nodes[i], set->by_column, rules, values,
                                 scores ? selected(&b, set->scores, 0, output) : nullptr};
        neap_tensor *next = emit(&b, &route_op, inputs, scores ? 5 : 3, nullptr),
                    **place = scores ? scores : own->nodes;
        if (!next)
            break;
        neap_release(place[i]);
        place[i] = neap_retain(next);
    }
    return builder_finish(&b, nullptr, nullptr);
}

static neap_status grow(growth *own, int64_t output, neap_tensor **scores) {
    neap_booster *booster = own->booster;
    TRY(sapling_start(&own->tree, booster, next_seed(booster)));
    TRY(neap_accumulator_new(booster->context, &(neap_slot_shapes){}, own->stamp, &own->accumulator));

    while (own->tree.built > 0) {
        TRY(search_level(own));
        TRY(sapling_branch(&own->tree));
        TRY(step_down(own, output, own->tree.built > 0 ? nullptr : scores));
    }
    return sapling_append(&own->tree, output, &booster->grown);
}

neap_status grow_tree(neap_booster *booster, int64_t output, neap_tensor *terms, neap_tensor *nodes,
                      neap_tensor *scores[2]) {
    /* The stamp names the tree, so ranks that are out of step fail. */
    growth own = {.booster = booster,
                  .stamp = (int64_t)booster->grown.tree_count << 24,
                  .terms = terms,
                  .nodes = {nodes}};
    builder_start(&own.kept, booster->context);
    const neap_status status = grow(&own, output, scores);
    sapling_free(&own.tree);
    builder_finish(&own.kept, nullptr, nullptr);
    neap_accumulator_release(own.accumulator);
    neap_release(own.terms);
    neap_release(own.nodes[0]);
    neap_release(own.nodes[1]);
    return status;
}
