/* Chooses a tree's splits level by level. */
#include "runtime/boost/sapling.h"

#include "runtime/core/heap.h"
#include "runtime/core/pool.h"

enum { CELL_WORK = 50, SUBTRACTION_WORK = 10 };

neap_status sapling_start(sapling *tree, const neap_booster *booster, uint64_t seed) {
    *tree = (sapling){.booster = booster, .built = 1, .end = 1};
    const int64_t columns = booster->columns;
    const int64_t wanted = max_i64(1, (int64_t)(booster->options.colsample_bytree * (double)columns));
    if (!(tree->columns = heap_alloc(wanted, sizeof *tree->columns)))
        return NEAP_NO_MEMORY;
    for (int32_t c = 0; c < columns; c++)
        if ((int64_t)(random_word(~seed, c) >> 16) % (columns - c) < wanted - tree->column_count)
            tree->columns[tree->column_count++] = c;
    TRY(heap_reserve(&tree->buds, &tree->capacity, 1, sizeof *tree->buds));
    tree->buds[0] = (bud){};
    return NEAP_OK;
}

void sapling_free(sapling *tree) {
    free(tree->buds);
    free(tree->columns);
}

typedef struct search {
    const sapling *tree;
    const bud *buds;
    split (*found)[2]; /* for each bud and column: its own, and its sibling's */
} search;

static void subtract_bundles(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const search *job = shared;
    const int64_t bundles = job->tree->booster->bundles, width = job->tree->booster->width;
    for (; first < end; first++) {
        const bud *own = &job->buds[first / bundles];
        if (!own->sibling)
            continue;
        const sum_pair *restrict cells = own->cells + first % bundles * width;
        sum_pair *restrict rest = job->tree->buds[own->sibling].cells + first % bundles * width;
        for (int64_t bin = 0; bin < width; bin++)
            rest[bin] = pair_minus(rest[bin], cells[bin]);
    }
}

static void search_columns(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const search *job = shared;
    const sapling *tree = job->tree;
    for (; first < end; first++) {
        const bud *own = &job->buds[first / tree->column_count], *sibling = &tree->buds[own->sibling];
        const int32_t column = tree->columns[first % tree->column_count];
        job->found[first][0] = best_split(tree->booster, column, own->cells, own->total);
        if (own->sibling)
            job->found[first][1] = best_split(tree->booster, column, sibling->cells, sibling->total);
    }
}

static void keep_better(split *best, const split *other) {
    if (other->gain > best->gain)
        *best = *other;
}

neap_status sapling_search(sapling *tree, int64_t first, int64_t count, sum_pair *cells) {
    const neap_booster *booster = tree->booster;
    bud *buds = tree->buds + first;
    for (int64_t i = 0; i < count; i++)
        buds[i].cells = cells + i * booster->bundles * booster->width;
    for (int64_t bin = 0; first == 0 && bin < booster->width; bin++)
        buds->total = pair_plus(buds->total, cells[bin]);
    search job = {tree, buds, heap_alloc(count * tree->column_count, sizeof *job.found)};
    if (!job.found)
        return NEAP_NO_MEMORY;
    pool_run(booster->context->threads, count * booster->bundles, SUBTRACTION_WORK * booster->width,
             subtract_bundles, &job);
    pool_run(booster->context->threads, count * tree->column_count, CELL_WORK * booster->width,
             search_columns, &job);
    for (int64_t i = 0; i < count * tree->column_count; i++) {
        bud *own = &buds[i / tree->column_count];
        keep_better(&own->best, &job.found[i][0]);
        keep_better(&tree->buds[own->sibling].best, &job.found[i][1]);
    }
    free(job.found);
    return NEAP_OK;
}

typedef struct brood {
    sum_pair totals[2];
    bool is_built[2];
    int derived; /* the side that gets its histogram by subtraction, or -1 */
} brood;

/* The lighter child is the one to build, since it is likely to have fewer rows. */
static brood brood_of(const sapling *tree, const bud *parent) {
    const neap_boost_options *options = &tree->booster->options;
    brood own = {{parent->best.left, pair_minus(parent->total, parent->best.left)}, .derived = -1};
    for (int side = 0; side < 2; side++)
        own.is_built[side] = tree->depth + 1 < options->max_depth && may_split(options, own.totals[side]);
    const int heavier = own.totals[1].hessian > own.totals[0].hessian;
    if (parent->cells && own.is_built[heavier]) {
        own.derived = heavier;
        own.is_built[heavier] = false;
        own.is_built[!heavier] = true;
    }
    return own;
}

neap_status sapling_branch(sapling *tree) {
    int64_t built = 0, end = tree->end;
    for (const bud *parent = tree->buds + tree->first; parent < tree->buds + tree->end; parent++) {
        if (parent->best.gain == 0)
            continue;
        const brood own = brood_of(tree, parent);
        built += own.is_built[0] + own.is_built[1];
        end += 2;
    }
    if (end > INT32_MAX)
        return invalid("a tree has more than %d nodes", INT32_MAX);
    TRY(heap_reserve(&tree->buds, &tree->capacity, end, sizeof *tree->buds));
    int32_t next_built = (int32_t)tree->end, next_other = (int32_t)(tree->end + built);
    for (bud *parent = tree->buds + tree->first; parent < tree->buds + tree->end; parent++) {
        if (parent->best.gain == 0)
            continue;
        const brood own = brood_of(tree, parent);
        for (int side = 0; side < 2; side++) {
            parent->children[side] = own.is_built[side] ? next_built++ : next_other++;
            tree->buds[parent->children[side]] =
                (bud){own.totals[side], .cells = side == own.derived ? parent->cells : nullptr};
        }
        if (own.derived >= 0)
            tree->buds[parent->children[!own.derived]].sibling = parent->children[own.derived];
    }
    tree->first = tree->end;
    tree->built = built;
    tree->end = end;
    tree->depth++;
    return NEAP_OK;
}
