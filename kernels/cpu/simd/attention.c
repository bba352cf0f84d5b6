/* Attention of one head, a block of queries and keys at a time (Dao and others, 2022).
 *
 * Scores are held transposed, with a query in each lane. So the softmax needs no step across lanes, and the
 * keys and values are only broadcast, from where they lie. */
#include "kernels/cpu/simd/gathered.h"
#include "kernels/cpu/simd/vec_math.h"

enum { VECTORS = QUERY_BLOCK / LANES };

/* An element for each query of a block. */
typedef struct strip {
    vec part[VECTORS];
} strip;

#define FOR_PARTS(v) FOR_UNROLLED (int v = 0; v < VECTORS; v++)

typedef struct block {
    const attention_head *head;
    int64_t query, queries, key, keys;
    strip *scaled_queries, *scores, *spare;
} block;

static void *take(char **workspace, int64_t elements) {
    *workspace += elements * sizeof(elem);
    return *workspace - elements * sizeof(elem);
}

static void load_strips(const block *own, const tile *matrix, int64_t col, int64_t cols, strip *to) {
    const tile columns = tile_transposed(tile_part(matrix, own->query, own->queries, col, cols));
    if (own->queries < QUERY_BLOCK)
        memset(to, 0, cols * sizeof *to);
    load_tile(&columns, to, QUERY_BLOCK);
}

static void store_strips(const block *own, const strip *from, int64_t cols, void *matrix) {
    load_tile(&(tile){(char *)from, ELEM_DTYPE, own->queries, cols, 1, QUERY_BLOCK},
              (elem *)matrix + own->query * cols, cols);
}

/* With `by_key`, the result has a strip for each key; otherwise the keys are summed over, into what is there.
 */
static void multiply_strips(const block *own, const keyed_matrix *matrix, bool by_key, const strip *right,
                            strip *to) {
    const offset_table keys = {matrix->row_offsets, own->keys},
                       cols = {matrix->col_offsets, matrix->all.cols};
    multiply_gathered(&(gathered_product){(const elem *)matrix->all.data + own->key * matrix->all.row_stride,
                                          by_key ? keys : cols, by_key ? cols : keys, right, QUERY_BLOCK, to,
                                          QUERY_BLOCK, QUERY_BLOCK, nullptr, !by_key});
}

static block start_block(const attention_head *head, int64_t query, char **workspace) {
    block own = {.head = head, .query = query, .queries = min_i64(QUERY_BLOCK, head->q.rows - query)};
    own.scores = take(workspace, (int64_t)KEY_BLOCK * QUERY_BLOCK);
    own.spare = take(workspace, (int64_t)KEY_BLOCK * QUERY_BLOCK);
    own.scaled_queries = take(workspace, head->q.cols * QUERY_BLOCK);
    load_strips(&own, &head->q, 0, head->q.cols, own.scaled_queries);
    for (int64_t d = 0; d < head->q.cols; d++)
        FOR_PARTS(v)
    own.scaled_queries[d].part[v] *= v_splat(head->attrs.scale);
    return own;
}

/* Moves on to the next keys that any of the queries may see, and scores them. False if there are none. */
static bool score_next_keys(block *own) {
    const attention_head *head = own->head;
    const int64_t end =
        head->attrs.causal ? min_i64(head->k.all.rows, own->query + own->queries) : head->k.all.rows;
    own->key += own->keys;
    if ((own->keys = min_i64(KEY_BLOCK, end - own->key)) <= 0)
        return false;
    multiply_strips(own, &head->k, true, own->scaled_queries, own->scores);
    if (head->mask.data)
        load_strips(own, &head->mask, own->key, own->keys, own->spare);
    for (int64_t k = 0; head->mask.data && k < own->keys; k++)
        FOR_PARTS(v) {
            const vec score = own->scores[k].part[v], term = own->spare[k].part[v];
            own->scores[k].part[v] =
                head->mask.dtype == NEAP_BOOL ? v_pick(term == ZERO, -v_infinity(), score) : score + term;
        }
    for (int64_t k = max_i64(own->query + 1 - own->key, 0); head->attrs.causal && k < own->keys; k++)
        FOR_PARTS(v)
    own->scores[k].part[v] =
        v_blend(v_first(own->key + k - own->query - v * LANES), -v_infinity(), own->scores[k].part[v]);
    return true;
}

INLINE vec peak_or_zero(vec peak) {
    return v_pick(peak == -v_infinity(), ZERO, peak);
}

static void attend(const attention_head *head, int64_t query, char *workspace) {
    block own = start_block(head, query, &workspace);
    const int64_t width = head->v.all.cols;
    strip *sums = memset(workspace, 0, width * sizeof(strip)), peaks, totals = {};
    FOR_PARTS(v)
    peaks.part[v] = -v_infinity();
    while (score_next_keys(&own)) {
        strip before = peaks, shifts;
        for (int64_t k = 0; k < own.keys; k++)
            FOR_PARTS(v)
        peaks.part[v] = v_greater(own.scores[k].part[v], peaks.part[v]);
        FOR_PARTS(v) {
            shifts.part[v] = peak_or_zero(peaks.part[v]);
            const vec fading = v_exp_nonpositive(before.part[v] - shifts.part[v]);
            totals.part[v] *= fading;
            for (int64_t d = 0; own.key > 0 && d < width; d++)
                sums[d].part[v] *= fading;
        }
        strip added = {};
        for (int64_t k = 0; k < own.keys; k++)
            FOR_PARTS(v)
        added.part[v] += own.scores[k].part[v] = v_exp_nonpositive(own.scores[k].part[v] - shifts.part[v]);
        FOR_PARTS(v)
        totals.part[v] += added.part[v];
        multiply_strips(&own, &head->v, false, own.scores, sums);
    }
    FOR_PARTS(v) {
        peaks.part[v] = peak_or_zero(peaks.part[v]);
        totals.part[v] = v_pick(totals.part[v] == ZERO, ZERO, ONE / totals.part[v]);
        for (int64_t d = 0; d < width; d++)
            sums[d].part[v] *= totals.part[v];
    }
    store_strips(&own, sums, width, head->results[0]);
    elem *terms = (elem *)head->terms + query;
    memcpy(terms + SOFTMAX_PEAK * head->q.rows, &peaks, own.queries * sizeof *terms);
    memcpy(terms + SOFTMAX_SHARE * head->q.rows, &totals, own.queries * sizeof *terms);
}

/* A gradient that has a row for each key, and the rows for the block's queries that add to it. Both have
 * whole vectors to a row. */
typedef struct key_gradient {
    elem *sums, *rows;
    int64_t cols, stride;
} key_gradient;

static key_gradient start_gradient(const tile *like, char **workspace) {
    const int64_t stride = round_up(like->cols, LANES), elements = (like->rows + QUERY_BLOCK) * stride;
    elem *rows = memset(take(workspace, elements), 0, elements * sizeof(elem));
    return (key_gradient){rows + QUERY_BLOCK * stride, rows, like->cols, stride};
}

static void load_rows(const block *own, const tile *matrix, const key_gradient *to) {
    const tile rows = tile_part(matrix, own->query, own->queries, 0, matrix->cols);
    load_tile(&rows, to->rows, to->stride);
}

static void add_to_keys(const block *own, const strip *weights, const key_gradient *to) {
    const attention_head *head = own->head;
    multiply_gathered(&(gathered_product){weights,
                                          {head->strip_offsets, own->keys},
                                          {head->lane_offsets, own->queries},
                                          to->rows,
                                          to->stride,
                                          to->sums + own->key * to->stride,
                                          to->stride,
                                          to->stride,
                                          nullptr,
                                          true});
}

static void attend_block_backward(const attention_head *head, int64_t query, const key_gradient *dk,
                                  const key_gradient *dv, char *workspace) {
    block own = start_block(head, query, &workspace);
    strip *grads = take(&workspace, dv->cols * QUERY_BLOCK), *dq = (strip *)workspace;
    strip peaks = {}, shares = peaks, expected = peaks;
    memcpy(&peaks, (const elem *)head->terms + SOFTMAX_PEAK * head->q.rows + query,
           own.queries * sizeof(elem));
    memcpy(&shares, (const elem *)head->terms + SOFTMAX_SHARE * head->q.rows + query,
           own.queries * sizeof(elem));
    load_strips(&own, &head->grad, 0, dv->cols, grads);
    load_strips(&own, &head->output, 0, dv->cols, dq);
    for (int64_t d = 0; d < dv->cols; d++)
        FOR_PARTS(v)
    expected.part[v] = v_fma(grads[d].part[v], dq[d].part[v], expected.part[v]);
    memset(dq, 0, dk->cols * sizeof *dq);
    load_rows(&own, &head->q, dk);
    load_rows(&own, &head->grad, dv);
    const vec scale = v_splat(head->attrs.scale);
    while (score_next_keys(&own)) {
        multiply_strips(&own, &head->v, true, grads, own.spare);
        for (int64_t k = 0; k < own.keys; k++)
            FOR_PARTS(v) {
                const vec weight = v_exp_nonpositive(own.scores[k].part[v] - peaks.part[v]) * shares.part[v];
                own.scores[k].part[v] = weight;
                own.spare[k].part[v] = weight * scale * (own.spare[k].part[v] - expected.part[v]);
            }
        multiply_strips(&own, &head->k, false, own.spare, dq);
        add_to_keys(&own, own.spare, dk);
        add_to_keys(&own, own.scores, dv);
    }
    store_strips(&own, dq, dk->cols, head->results[0]);
}

static void attend_backward(const attention_head *head, char *workspace) {
    const key_gradient sums[] = {start_gradient(&head->k.all, &workspace),
                                 start_gradient(&head->v.all, &workspace)};
    for (int64_t query = 0; query < head->q.rows; query += QUERY_BLOCK)
        attend_block_backward(head, query, &sums[0], &sums[1], workspace);
    for (int i = 0; i < 2; i++)
        load_tile(
            &(tile){(char *)sums[i].sums, ELEM_DTYPE, head->k.all.rows, sums[i].cols, sums[i].stride, 1},
            head->results[1 + i], sums[i].cols);
}

static int64_t workspace_bytes(const attention_head *head, bool is_backward) {
    const int64_t width = round_up(head->k.all.cols, LANES) + round_up(head->v.all.cols, LANES);
    return (2 * (KEY_BLOCK + width) * QUERY_BLOCK +
            (is_backward ? (head->k.all.rows + QUERY_BLOCK) * width : 0)) *
           (int64_t)sizeof(elem);
}

const attention_loops SIMD_TABLE(attention) = {workspace_bytes, attend, attend_backward};
