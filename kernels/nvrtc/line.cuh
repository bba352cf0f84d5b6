/* A line that a team normalizes. It is read several times, but from memory only the first. */
#pragma once

#include "kernels/nvrtc/moments.cuh"

/* A team beyond the last line has an empty one, so that it still meets the others at each barrier. */
struct shared_line : team {
    const element *__restrict__ input;
    int64_t start, size, stride;
    bool in_vectors;

    explicit shared_line(const normalize_args &a)
        : team(a.team, blockIdx.x), size(line < a.lines ? a.size : 0), stride(a.inner),
          in_vectors(a.team.in_vectors) {
        start = stride == 1 ? line * size : line / stride * size * stride + line % stride;
        input = (const element *)a.input + start;
    }

    __forceinline__ number operator[](int64_t i) const {
        return convert<number>(input[i * stride]);
    }

    template <class T, class Term, class Combine>
    __forceinline__ T fold_terms(T identity, Term term, Combine combine) const {
        const auto start = [&](element x, int64_t) { return term(convert<number>(x)); };
        const auto read = [&](int64_t i) { return term((*this)[i]); };
        return in_vectors ? fold_vectors(input, 0, size, identity, start, combine)
                          : fold_range(0, size, identity, read, combine);
    }

    template <class Term> __forceinline__ auto sum(Term term) const {
        return fold_terms(decltype(term(0)){}, term, adding());
    }

    __forceinline__ number peak() const {
        const auto itself = [](number x) { return x; };
        return fold_terms(lowest<number>(), itself, keeping_extreme<true>());
    }

    __forceinline__ number sum_exponentials(number peak) const {
        return sum([=](number x) { return exp(x - peak); });
    }

    __forceinline__ moments measure(const normalize_args &a) const {
        const number share = 1 / (number)a.size,
                     mean = a.centers ? sum([](number x) { return x; }) * share : 0;
        const sum_pair deviations =
            sum([&](number x) { return sum_pair{a.centers ? x - mean : 0, (x - mean) * (x - mean)}; });
        return moments::from(mean, deviations, share, a.eps);
    }

    template <int length, class Result>
    __forceinline__ void write_cells(element *__restrict__ output, const number *__restrict__ weight,
                                     const number *__restrict__ bias, Result result) const {
        typedef vector<number, length> terms;
#pragma unroll(length == 1 ? 4 : 2)
        for (int64_t i = lane * length; i < size; i += lanes * length) {
            const int64_t at = length == 1 ? i * stride : i;
            const auto held = *(const packed<element, length> *)(input + at);
            const terms weights = weight ? *(const terms *)(weight + i) : terms{};
            const terms biases = bias ? *(const terms *)(bias + i) : terms{};
            vector<element, length> results;
#pragma unroll
            for (int j = 0; j < length; j++)
                results.at[j] = convert<element>(
                    result(convert<number>(held[j]), weight ? weights.at[j] : 1, biases.at[j]));
            *(vector<element, length> *)(output + at) = results;
        }
    }

    /* Writes result(x, its weight, its bias). */
    template <class Result>
    __forceinline__ void write(void *output, const void *weight, const void *bias, Result result) const {
        typedef vector<element, LENGTH> cell;
        typedef vector<number, LENGTH> terms;
        element *own = (element *)output + start;
        if (in_vectors && is_aligned_for<cell>(input) && is_aligned_for<cell>(own) &&
            is_aligned_for<terms>(weight) && is_aligned_for<terms>(bias))
            write_cells<LENGTH>(own, (const number *)weight, (const number *)bias, result);
        else
            write_cells<1>(own, (const number *)weight, (const number *)bias, result);
    }
};
