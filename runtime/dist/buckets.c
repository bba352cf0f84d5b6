/* Small tensors of one dtype share a bucket, and a large one is cut into buckets of its own. The cuts depend
 * only on what the ranks have agreed on, and not on strides or devices. */
#include "runtime/dist/buckets.h"

#include <stdlib.h>

#include "runtime/dist/rounds.h"
#include "runtime/dist/runs.h"

/* From here on, copying a tensor into a bucket and back costs more than messages of its own. */
enum { LARGE_BYTES = BUCKET_BYTES / 4 };

typedef struct delivery {
    neap_team *team;
    const cargo *load;
    neap_status own_failure;
} delivery;

static const neap_tensor *traveller(const piece *p) {
    return p->copy ? p->copy : p->tensor;
}

static int64_t count_of(const piece *p) {
    return p->original == p->index ? p->tensor->layout.numel : 0;
}

static bool is_large(const piece *p) {
    return count_of(p) * dtype_size(p->tensor->layout.dtype) >= LARGE_BYTES;
}

static int group_of(const piece *p) {
    return is_large(p) ? NEAP_DTYPE_COUNT : (int)p->tensor->layout.dtype;
}

static int by_group(const void *a, const void *b) {
    const piece *x = a, *y = b;
    return group_of(x) != group_of(y) ? group_of(x) - group_of(y) : x->index - y->index;
}

static bool may_share(const piece *a, const piece *b) {
    return !is_large(a) && !is_large(b) && a->tensor->layout.dtype == b->tensor->layout.dtype;
}

/* Halves are summed as float32, so that they are rounded once and a mean cannot overflow. */
static neap_dtype dtype_sent(const cargo *load, const piece *p) {
    const neap_dtype dtype = p->tensor->layout.dtype;
    return load->errand != ERRAND_BROADCAST && dtype_is_float(dtype) ? dtype_widened(dtype) : dtype;
}

static bool is_source(const delivery *d) {
    return d->load->errand != ERRAND_BROADCAST || d->load->root == team_rank(d->team);
}

static bool is_destination(const delivery *d) {
    return d->load->errand != ERRAND_BROADCAST || d->load->root != team_rank(d->team);
}

static neap_status combine(const delivery *d, run r) {
    neap_team *team = d->team;
    const int64_t size = dtype_size(r.dtype), *own = &team->bounds[team_rank(team)];
    if (d->load->errand == ERRAND_BROADCAST)
        return broadcast_bytes(team, r.data, r.count * size, d->load->root);
    split_evenly(team, r.count, size);
    TRY(sum_blocks(team, r.data, r.dtype));
    if (d->load->errand == ERRAND_MEAN)
        TRY(run_divide(team, (run){(char *)r.data + own[0], r.dtype, (own[1] - own[0]) / size},
                       team_size(team)));
    return gather_blocks(team, r.data);
}

typedef neap_status (*run_copy)(neap_team *team, run r, const neap_tensor *tensor, int64_t skip);

static void copy_pieces(delivery *d, run_copy copy, run bucket, const piece *p, int64_t skip) {
    for (int64_t done = 0, count; done < bucket.count && !d->own_failure; done += count, p++) {
        count = min_i64(count_of(p) - skip, bucket.count - done);
        const run part = {(char *)bucket.data + done * dtype_size(bucket.dtype), bucket.dtype, count};
        if (count > 0)
            d->own_failure = copy(d->team, part, traveller(p), skip);
    }
}

/* `count` elements of the pieces from `first` on, after `skip`. */
static neap_status send_bucket(delivery *d, const piece *first, int64_t skip, int64_t count) {
    const neap_layout *layout = &traveller(first)->layout;
    const run bucket = {d->team->bucket, dtype_sent(d->load, first), count};
    if (skip + count <= count_of(first) && layout->device == NEAP_CPU && layout->contiguous &&
        layout->dtype == bucket.dtype)
        return combine(d, (run){layout_at(layout, skip), bucket.dtype, count});
    if (is_source(d))
        copy_pieces(d, run_load, bucket, first, skip);
    TRY(combine(d, bucket));
    if (is_destination(d))
        copy_pieces(d, run_store, bucket, first, skip);
    return NEAP_OK;
}

static void put_copies_back(delivery *d) {
    for (const piece *p = d->load->pieces; p < d->load->pieces + d->load->count && !d->own_failure; p++)
        if (p->copy) {
            const neap_layout *copy = &p->copy->layout;
            d->own_failure = run_store(d->team, (run){copy->data, copy->dtype, copy->numel}, p->tensor, 0);
        }
}

neap_status cargo_deliver(neap_team *team, cargo *load) {
    delivery d = {team, load, NEAP_OK};
    qsort(load->pieces, load->count, sizeof *load->pieces, by_group);
    const piece *end = load->pieces + load->count;
    for (const piece *first = load->pieces, *next; first < end; first = next) {
        const int64_t room = BUCKET_BYTES / dtype_size(dtype_sent(load, first));
        int64_t count = count_of(first);
        for (next = first + 1; next < end && may_share(first, next) && count + count_of(next) <= room; next++)
            count += count_of(next);
        for (int64_t skip = 0; skip < count; skip += room)
            TRY(send_bucket(&d, first, skip, min_i64(room, count - skip)));
    }
    put_copies_back(&d);
    return d.own_failure;
}
