/* Kernels that draw random numbers. */
#include "kernels/cpu/cpu.h"
#include "kernels/weight_tree.h"

static void draw_integers(const kernel_call *call, int64_t batch, uint64_t *to) {
    const uint64_t low = number_as_integer(call->attrs->make.first);
    const uint64_t largest = number_as_integer(call->attrs->make.last) - low;
    const int64_t pieces = integer_words(largest);
    uint32_t words[3 * RANDOM_BATCH];
    for (int64_t piece = 0; piece < pieces; piece++)
        cpu_loops(NEAP_FLOAT32)
            ->random->words(call->random, batch * pieces + piece, words + piece * RANDOM_BATCH);
    for (int i = 0; i < RANDOM_BATCH; i++)
        to[i] = low + integer_up_to(largest, words + i, RANDOM_BATCH);
}

static void draw_batches(void *shared, int64_t first, int64_t end, [[maybe_unused]] int worker) {
    const kernel_call *call = shared;
    const neap_layout *output = call->outputs[0];
    const simd_loops *loops = cpu_loops(call->id == KERNEL_RANDINT ? NEAP_INT64 : output->dtype);
    for (int64_t batch = first; batch < end; batch++) {
        alignas(WIDEST_VECTOR) uint64_t drawn[RANDOM_BATCH];
        if (call->id == KERNEL_RANDINT)
            draw_integers(call, batch, drawn);
        else if (call->id == KERNEL_RANDN)
            loops->random->normal(call->random, batch, drawn);
        else /* no more bits than the dtype holds, so that rounding never gives 1 */
            loops->random->uniform(call->random, batch, dtype_precision(output->dtype), drawn);
        int64_t count = min_i64(RANDOM_BATCH, output->numel - batch * RANDOM_BATCH);
        loops->convert->store(
            &(tile){layout_at(output, batch * RANDOM_BATCH), output->dtype, 1, count, count, 1}, drawn);
    }
}

neap_status cpu_random_kernel(kernel_call *call) {
    cpu_parallel(call, ceil_div(call->outputs[0]->numel, RANDOM_BATCH), (int64_t)16 * RANDOM_BATCH,
                 draw_batches, call);
    return NEAP_OK;
}

static neap_status plant_weights(kernel_call *call, const double *weights, int64_t start, int64_t count,
                                 int64_t needed, double *tree) {
    int64_t positive = 0;
    double largest = 0;
    for (int64_t i = start; i < start + count; i++) {
        if (!is_weight(weights[i])) {
            call->fault = (kernel_fault){.kind = FAULT_WEIGHT, .position = i, .weight = weights[i]};
            return NEAP_INVALID;
        }
        positive += weights[i] > 0;
        largest = weights[i] > largest ? weights[i] : largest;
    }
    if (positive < needed) {
        call->fault = (kernel_fault){
            .kind = FAULT_FEW_WEIGHTS, .position = start / count, .value = positive, .limit = needed};
        return NEAP_INVALID;
    }
    const double scale = leaf_scale(largest);
    for (int64_t i = 0; i < count; i++)
        tree[count + i] = weights[start + i] * scale;
    for (int64_t node = count - 1; node > 0; node--)
        sum_children(tree, node);
    return NEAP_OK;
}

neap_status cpu_multinomial_kernel(kernel_call *call) {
    const neap_layout *input = call->inputs[0], *output = call->outputs[0];
    const int64_t count = input->shape[input->rank - 1], draws = call->attrs->along.count;
    const bool replace = call->attrs->along.flag;
    const double *weights = cpu_dense(call, input, NEAP_FLOAT64);
    double *tree = cpu_scratch(call, 2 * count, sizeof *tree), fractions[RANDOM_BATCH];
    if (!weights || !tree)
        return NEAP_NO_MEMORY;
    for (int64_t i = 0; i < output->numel; i++) {
        if (i % draws == 0 &&
            plant_weights(call, weights, i / draws * count, count, replace ? 1 : draws, tree))
            return NEAP_INVALID;
        if (i % RANDOM_BATCH == 0)
            cpu_loops(NEAP_FLOAT64)->random->uniform(call->random, i / RANDOM_BATCH, 53, fractions);
        ((int64_t *)output->data)[i] = draw_leaf(tree, count, fractions[i % RANDOM_BATCH], replace) + 1;
    }
    return NEAP_OK;
}
