/* Attention and its gradient, a tile of scores at a time (Dao and others, 2022).
 *
 * A block owns a tile of queries, or for the gradients of keys and values a tile of keys, and passes over the
 * others. So no sum has two writers. It makes VARIANT columns of its results; a wider head takes more blocks.
 */
#include "kernels/nvrtc/tile.cuh"

constexpr int TILE = ATTENTION_TILE, COLS = VARIANT;
typedef tile<TILE, TILE> score_tile;
typedef tile<TILE, COLS> result_tile;
constexpr int THREAD_ROWS = score_tile::down::COUNT;

/* The two kinds of product take turns. */
union shared_room {
    struct {
        slice<TILE> owns[2], others[2];
    };
    struct {
        slice<TILE> weights[TILE / SLICE];
        slice<COLS> summed[2];
    };
};

/* Up to a tile of rows of one head's matrix. */
struct row_tile {
    const element *data;
    int64_t row_stride, col_stride, cols;
    int rows;

    row_tile(const device_matrix &m, int64_t head_offset, int64_t first, int64_t all_rows, int64_t all_cols)
        : data((const element *)m.array.data + head_offset + first * m.row_stride), row_stride(m.row_stride),
          col_stride(m.col_stride), cols(all_cols), rows((int)lesser<int64_t>(all_rows - first, TILE)) {
    }

    __forceinline__ element operator()(int row, int64_t col) const {
        return row < rows && col < cols ? data[row * row_stride + col * col_stride] : element{};
    }
};

/* The product of each own row with each other row. */
INLINE score_tile dot_rows(shared_room &room, const row_tile &own, const row_tile &other) {
    score_tile sums = {};
    cargo<TILE> next_own, next_other;
    const auto fetch = [&](int64_t s) {
        next_own.fetch<true>([&](int depth, int row) { return own(row, s * SLICE + depth); });
        next_other.fetch<true>([&](int depth, int row) { return other(row, s * SLICE + depth); });
    };
    const auto stash = [&](int64_t s) {
        next_own.stash<true>(room.owns[s & 1]);
        next_other.stash<true>(room.others[s & 1]);
    };
    pipeline(own.cols, fetch, stash,
             [&](int64_t s) { sums.add_product(room.owns[s & 1], room.others[s & 1]); });
    return sums;
}

/* Adds the other rows, from `first_col` on, under those weights. */
INLINE void add_rows(shared_room &room, result_tile &sums, const score_tile &weights, const row_tile &other,
                     int64_t first_col) {
    constexpr int STREAK = score_tile::down::STREAK;
#pragma unroll
    for (int j = 0; j < score_tile::across::COUNT; j++)
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i += STREAK) {
            score_tile::down::run own;
#pragma unroll
            for (int r = 0; r < STREAK; r++)
                own.at[r] = weights.at[i + r][j];
            const int col = weights.col(j);
            *(score_tile::down::run *)&room.weights[col / SLICE].at[col % SLICE][weights.row(i)] = own;
        }
    cargo<COLS> next;
    const auto fetch = [&](int s) {
        next.fetch<false>([&](int depth, int col) { return other(s * SLICE + depth, first_col + col); });
    };
    pipeline(
        other.rows, fetch, [&](int s) { next.stash<false>(room.summed[s & 1]); },
        [&](int s) { sums.add_product(room.weights[s], room.summed[s & 1]); });
}

/* Into a contiguous matrix, of which `to` is the first own row. */
INLINE void write_rows(const result_tile &sums, element *to, int rows, int64_t first_col, int64_t cols) {
    sums.each([&](int i, int j) {
        const int64_t col = first_col + sums.col(j);
        if (sums.row(i) < rows && col < cols)
            to[sums.row(i) * cols + col] = convert<element>(sums.at[i][j]);
    });
}

/* The queries and keys that a tile of scores is about. Its rows are the queries, or if `by_keys` the keys. */
struct meeting {
    int64_t head;
    offsets starts;
    int64_t first_query, first_key;
    bool by_keys;

    __forceinline__ row_tile queries(const attention_args &a) const {
        return {a.q, starts.of[HEAD_QUERIES], first_query, a.queries, a.depth};
    }

    __forceinline__ row_tile keys(const attention_args &a) const {
        return {a.k, starts.of[HEAD_KEYS], first_key, a.keys, a.depth};
    }

    __forceinline__ row_tile values(const attention_args &a) const {
        return {a.v, starts.of[HEAD_VALUES], first_key, a.keys, a.width};
    }

    /* Within the tile. */
    __forceinline__ int query(int i, int j) const {
        return by_keys ? score_tile::col(j) : score_tile::row(i);
    }

    __forceinline__ int key(int i, int j) const {
        return by_keys ? score_tile::row(i) : score_tile::col(j);
    }

    __forceinline__ score_tile dot(shared_room &room, const row_tile &of_queries,
                                   const row_tile &of_keys) const {
        row_tile own = of_queries, other = of_keys;
        if (by_keys) {
            own = of_keys;
            other = of_queries;
        }
        return dot_rows(room, own, other);
    }

    /* Minus infinity where a query may not look, or either does not exist. The bits are the same either way
     * round, which the gradient relies on when it subtracts a saved peak. */
    __forceinline__ score_tile scores(const attention_args &a, shared_room &room) const {
        const row_tile q = queries(a), k = keys(a);
        score_tile s = dot(room, q, k);
        const int lead = a.attrs.causal ? (int)lesser<int64_t>(first_query - first_key, TILE) : TILE;
        const int64_t corner =
            starts.of[HEAD_MASK] + first_query * a.mask.row_stride + first_key * a.mask.col_stride;
        const auto exists = [&](int i, int j) { return query(i, j) < q.rows && key(i, j) < k.rows; };
        const auto mask = [&](auto *terms, int i, int j) {
            return exists(i, j)
                       ? terms[corner + query(i, j) * a.mask.row_stride + key(i, j) * a.mask.col_stride]
                       : 0;
        };
        s.each([&](int i, int j) { s.at[i][j] *= (number)a.attrs.scale; });
        if (a.mask.array.data && a.mask.array.dtype == NEAP_BOOL)
            s.each([&](int i, int j) {
                s.at[i][j] = mask((const bool *)a.mask.array.data, i, j) ? s.at[i][j] : lowest<number>();
            });
        else if (a.mask.array.data)
            s.each([&](int i, int j) { s.at[i][j] += mask((const number *)a.mask.array.data, i, j); });
        s.each([&](int i, int j) {
            s.at[i][j] = exists(i, j) && key(i, j) <= query(i, j) + lead ? s.at[i][j] : lowest<number>();
        });
        return s;
    }

    __forceinline__ int64_t end_of_keys(const attention_args &a) const {
        return a.attrs.causal ? lesser(a.keys, first_query + TILE) : a.keys;
    }

    __forceinline__ number *terms(const attention_args &a, int which) const {
        return (number *)a.terms + (head * SOFTMAX_TERMS + which) * a.queries + first_query;
    }
};

/* Causal attention gives the last queries the most work, so they start first. */
INLINE int64_t first_query_of(const attention_args &a, int64_t tile_number) {
    return (a.query_tiles - 1 - tile_number) * TILE;
}

INLINE number or_zero(number peak) {
    return peak == lowest<number>() ? 0 : peak;
}

CROWDED_KERNEL(attend, attention_args, sizeof(number) == 4 ? 2 : 1) {
    __shared__ shared_room room;
    uint32_t block = blockIdx.x;
    const int64_t first_col = (int64_t)take_digit(block, a.col_tiles) * COLS;
    const int64_t first_query = first_query_of(a, take_digit(block, a.query_tiles));
    meeting now = {block, locate(a.heads, block), first_query, 0, false};
    const team row_team({SIDE_BITS}, 0);
    result_tile sums = {};
    number peaks[THREAD_ROWS], totals[THREAD_ROWS] = {};
#pragma unroll
    for (int i = 0; i < THREAD_ROWS; i++)
        peaks[i] = lowest<number>();
    for (; now.first_key < now.end_of_keys(a); now.first_key += TILE) {
        score_tile weights = now.scores(a, room);
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
            const number before = peaks[i];
#pragma unroll
            for (int j = 0; j < score_tile::across::COUNT; j++)
                peaks[i] = fmax(peaks[i], weights.at[i][j]);
            peaks[i] = row_team.fold(peaks[i], [](number x, number y) { return fmax(x, y); });
            const number shift = or_zero(peaks[i]), fading = exp(before - shift);
            totals[i] *= fading;
#pragma unroll
            for (int j = 0; j < score_tile::across::COUNT; j++)
                totals[i] += weights.at[i][j] = exp(weights.at[i][j] - shift);
#pragma unroll
            for (int j = 0; j < result_tile::across::COUNT; j++)
                sums.at[i][j] *= fading;
        }
        add_rows(room, sums, weights, now.values(a), first_col);
    }
    const int rows = now.queries(a).rows;
#pragma unroll
    for (int i = 0; i < THREAD_ROWS; i++) {
        const number total = row_team.fold(totals[i], adding()), share = total == 0 ? 0 : 1 / total;
#pragma unroll
        for (int j = 0; j < result_tile::across::COUNT; j++)
            sums.at[i][j] *= share;
        if (first_col == 0 && row_team.lane == 0 && sums.row(i) < rows) {
            now.terms(a, SOFTMAX_PEAK)[sums.row(i)] = or_zero(peaks[i]);
            now.terms(a, SOFTMAX_SHARE)[sums.row(i)] = share;
        }
    }
    write_rows(sums, (element *)a.output + (now.head * a.queries + first_query) * a.width, rows, first_col,
               a.width);
}

/* The diagonal of a tile, which is rounded just as the slopes are. So a query that has all its weight on one
 * key passes on no gradient at all. */
KERNEL(find_expected, attention_args) {
    __shared__ shared_room room;
    uint32_t head = blockIdx.x;
    const int64_t first = (int64_t)take_digit(head, a.query_tiles) * TILE;
    const row_tile grads(a.grad, locate(a.grad_heads, head).of[0], first, a.queries, a.width);
    const row_tile outputs({{a.output}, a.width, 1}, head * a.queries * a.width, first, a.queries, a.width);
    const score_tile dots = dot_rows(room, grads, outputs);
#pragma unroll
    for (int i = 0; i < THREAD_ROWS; i++)
        if (dots.row(i) == dots.col(i) && dots.row(i) < grads.rows)
            ((number *)a.expected)[head * a.queries + first + dots.row(i)] = dots.at[i][i];
}

/* The blocks for keys and those for queries share a launch, to fill the GPU. */
CROWDED_KERNEL(attend_back, attention_args, sizeof(number) * COLS <= 256 && sizeof(number) == 4 ? 2 : 1) {
    __shared__ shared_room room;
    __shared__ number peaks[TILE], shares[TILE], expected[TILE];
    uint32_t block = blockIdx.x;
    const int64_t first_col = (int64_t)take_digit(block, a.col_tiles) * COLS;
    const int64_t own_tile = take_digit(block, a.key_tiles + a.query_tiles);
    const bool by_keys = own_tile < a.key_tiles;
    const bool has_depth = first_col < a.depth, has_values = by_keys && first_col < a.width;
    const int64_t first = by_keys ? own_tile * TILE : first_query_of(a, own_tile - a.key_tiles);
    meeting now = {block, locate(a.heads, block), by_keys && !a.attrs.causal ? 0 : first, by_keys ? first : 0,
                   by_keys};
    const int64_t grad_start = locate(a.grad_heads, block).of[0];
    result_tile own_grad = {}, value_grad = {};
    while (by_keys ? now.first_query < a.queries : has_depth && now.first_key < now.end_of_keys(a)) {
        const row_tile grads(a.grad, grad_start, now.first_query, a.queries, a.width);
        if (threadIdx.x < TILE) {
            const int query = lesser<int>(threadIdx.x, grads.rows - 1);
            peaks[threadIdx.x] = now.terms(a, SOFTMAX_PEAK)[query];
            shares[threadIdx.x] = now.terms(a, SOFTMAX_SHARE)[query];
            expected[threadIdx.x] =
                ((const number *)a.expected)[now.head * a.queries + now.first_query + query];
        }
        score_tile weights = now.scores(a, room);
        weights.each([&](int i, int j) {
            weights.at[i][j] = exp(weights.at[i][j] - peaks[now.query(i, j)]) * shares[now.query(i, j)];
        });
        if (has_values)
            add_rows(room, value_grad, weights, grads, first_col);
        if (has_depth) {
            const score_tile slopes = now.dot(room, grads, now.values(a));
            weights.each([&](int i, int j) {
                weights.at[i][j] *= (slopes.at[i][j] - expected[now.query(i, j)]) * (number)a.attrs.scale;
            });
            add_rows(room, own_grad, weights, by_keys ? now.queries(a) : now.keys(a), first_col);
        }
        now.first_query += by_keys ? TILE : 0;
        now.first_key += by_keys ? 0 : TILE;
    }
    const int64_t all_rows = by_keys ? a.keys : a.queries, row = now.head * all_rows + first;
    const int rows = (int)lesser<int64_t>(all_rows - first, TILE);
    write_rows(own_grad, (element *)(by_keys ? a.k_grad : a.q_grad) + row * a.depth, rows, first_col,
               a.depth);
    if (has_values)
        write_rows(value_grad, (element *)a.v_grad + row * a.width, rows, first_col, a.width);
}
