/* Batch norm and its gradient, in two launches each. The first sums up each part of each channel. In the
 * second, a team joins the few summaries of its channel, and then writes its part. */
#include "kernels/nvrtc/moments.cuh"

/* A team beyond the last part has an empty one, so that it still meets the others at each barrier. */
struct channel_part : team {
    int64_t channel, parts, first, end;
    bool leads_part, leads_channel;

    explicit channel_part(const batch_norm_args &a) : team(a.team, blockIdx.x) {
        const bool exists = line < a.channels * a.parts;
        channel = exists ? line / a.parts : 0;
        parts = exists ? a.parts : 0;
        first = line % a.parts * a.part_cells;
        end = exists ? lesser(first + a.part_cells, a.cells.cells) : 0;
        leads_part = exists && lane == 0;
        leads_channel = leads_part && first == 0;
    }

    __forceinline__ number term(const void *vector, number otherwise) const {
        return vector ? ((const number *)vector)[channel] : otherwise;
    }

    /* Calls visit(offset, x, grad) for each of this lane's cells, with several loads in flight. */
    template <int length, bool has_grad, class Visit>
    __forceinline__ void each_cell_of(const batch_norm_args &a, Visit visit) const {
        constexpr int ITEMS = has_grad ? THREAD_ITEMS / 2 : THREAD_ITEMS;
        for (int64_t cell = first + lane; cell < end; cell += ITEMS * lanes) {
            int64_t at[ITEMS];
            packed<element, length> x[ITEMS], grad[ITEMS] = {};
#pragma unroll
            for (int k = 0; k < ITEMS; k++) {
                int64_t image = lesser(cell + k * lanes, end - 1);
                const int64_t within = take_position(a.cells, 1, image);
                at[k] = (image * a.channels + channel) * a.plane + within * length;
                x[k] = load_packed<length>((const element *)a.input + at[k]);
                if (has_grad)
                    grad[k] = load_packed<length>((const element *)a.grad + at[k]);
            }
#pragma unroll
            for (int k = 0; k < ITEMS; k++)
                if (cell + k * lanes < end)
                    visit(at[k], x[k], grad[k]);
        }
    }

    template <bool has_grad, class Visit>
    __forceinline__ void each_cell(const batch_norm_args &a, Visit visit) const {
        if (a.team.in_vectors)
            each_cell_of<LENGTH, has_grad>(a, visit);
        else
            each_cell_of<1, has_grad>(a, visit);
    }

    /* Writes result(x, grad). */
    template <bool has_grad, class Result>
    __forceinline__ void write(const batch_norm_args &a, Result result) const {
        each_cell<has_grad>(a, [&](int64_t at, const auto &x, const auto &grad) {
            store_each<sizeof x / sizeof(element)>((element *)a.output + at, [&](int j) {
                return result(convert<number>(x[j]), convert<number>(grad[j]));
            });
        });
    }
};

/* Of some elements. `spread` is the sum of their squared deviations from their mean. */
struct summary {
    number count, mean, spread;

    __forceinline__ sum_pair deviations_from(number estimate) const {
        const number gap = mean - estimate;
        return {count * gap, fma(count * gap, gap, spread)};
    }
};

static_assert(sizeof(summary) == NORM_MOMENTS * sizeof(number), "the host lends that much");

/* Each lane keeps a running mean (Welford, 1962), so one read of the input is enough. */
KERNEL(summarize_parts, batch_norm_args) {
    const channel_part own(a);
    summary seen = {};
    own.each_cell<false>(a, [&](int64_t, const auto &x, const auto &) {
        constexpr int length = sizeof x / sizeof(element);
        const number before = seen.mean;
        number drift = 0;
#pragma unroll
        for (int j = 0; j < length; j++)
            drift += convert<number>(x[j]) - before;
        const number earlier = seen.count;
        seen.count += length;
        const number shift = drift / seen.count;
        seen.mean += shift;
        seen.spread = fma(earlier * shift, shift, seen.spread);
#pragma unroll
        for (int j = 0; j < length; j++) {
            const number deviation = convert<number>(x[j]) - seen.mean;
            seen.spread = fma(deviation, deviation, seen.spread);
        }
    });
    const sum_pair totals = own.fold(sum_pair{seen.count, seen.count * seen.mean}, adding());
    const number count = totals.plain, estimate = totals.weighted / count;
    const sum_pair deviations = own.fold(seen.deviations_from(estimate), adding());
    if (own.leads_part)
        ((summary *)a.partials)[own.line] = {count, estimate + deviations.plain / count,
                                             moments::variance_of(deviations, 1 / count) * count};
}

INLINE number share_of_element(const batch_norm_args &a) {
    return 1 / (number)(a.cells.axes[0].size * a.plane);
}

KERNEL(normalize_parts, batch_norm_args) {
    const channel_part own(a);
    const summary *parts = (const summary *)a.partials + own.channel * a.parts;
    const number share = share_of_element(a);
    const auto total = [=](int64_t i) { return parts[i].count * parts[i].mean; };
    const number estimate = own.fold_range(0, own.parts, (number)0, total, adding()) * share;
    const auto deviate = [=](int64_t i) { return parts[i].deviations_from(estimate); };
    const sum_pair deviations = own.fold_range(0, own.parts, sum_pair{}, deviate, adding());
    const moments all = moments::from(estimate, deviations, share, a.eps);
    if (own.leads_channel) {
        ((number *)a.statistics)[own.channel] = all.mean + all.correction;
        ((number *)a.statistics)[a.channels + own.channel] = moments::variance_of(deviations, share);
    }
    const number weight = own.term(a.weight, 1), bias = own.term(a.bias, 0);
    own.write<false>(a, [&](number x, number) { return fma(all.normal(x), weight, bias); });
}

INLINE moments saved_moments(const batch_norm_args &a, int64_t channel) {
    const number *statistics = (const number *)a.statistics;
    return {statistics[channel], 0, moments::scale_for(statistics[a.channels + channel], a.eps)};
}

KERNEL(sum_gradient_parts, batch_norm_args) {
    const channel_part own(a);
    const moments all = saved_moments(a, own.channel);
    sum_pair sums = {};
    own.each_cell<true>(a, [&](int64_t, const auto &x, const auto &grads) {
        sum_pair cell = {};
#pragma unroll
        for (int j = 0; j < (int)(sizeof x / sizeof(element)); j++) {
            const number grad = convert<number>(grads[j]);
            cell = {cell.plain + grad, fma(grad, all.normal(convert<number>(x[j])), cell.weighted)};
        }
        sums = sums + cell;
    });
    sums = own.fold(sums, adding());
    if (own.leads_part)
        ((sum_pair *)a.partials)[own.line] = sums;
}

KERNEL(differentiate_parts, batch_norm_args) {
    const channel_part own(a);
    const moments all = saved_moments(a, own.channel);
    const sum_pair *parts = (const sum_pair *)a.partials + own.channel * a.parts;
    const sum_pair sums =
        own.fold_range(0, own.parts, sum_pair{}, [=](int64_t i) { return parts[i]; }, adding());
    if (own.leads_channel) {
        ((number *)a.bias_grad)[own.channel] = sums.plain;
        ((number *)a.weight_grad)[own.channel] = sums.weighted;
    }
    const number share = share_of_element(a), weight = own.term(a.weight, 1);
    const sum_pair means = {sums.plain * share, sums.weighted * share};
    own.write<true>(a, [&](number x, number grad) { return all.gradient(x, grad, means) * weight; });
}
