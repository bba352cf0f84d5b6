/* Every op's record, by name: `sum` is `sum_op`. The formulas list themselves. */
#ifndef NEAP_OPS_REGISTRY_H
#define NEAP_OPS_REGISTRY_H

#include "runtime/ops/op.h"

// clang-format off
#define OTHER_OPS(X) \
    X(zeros) X(ones) X(full) X(zeros_like) X(ones_like) X(eye) X(range) X(linspace) \
    X(rand) X(randn) X(randint) X(randperm) X(multinomial) \
    X(cast) X(to) X(clone) X(contiguous) X(detach) \
    X(select) X(slice) X(unslice) X(transpose) X(permute) X(squeeze) X(unsqueeze) X(expand) \
    X(view) X(reshape) X(flatten) \
    X(fill_) X(copy_) X(add_) X(sub_) X(mul_) X(div_) \
    X(gelu) X(clamp) \
    X(sum) X(mean) X(prod) X(min) X(max) X(var) X(std) X(logsumexp) \
    X(argmin) X(argmax) X(cumsum) X(softmax) X(log_softmax) \
    X(any) X(all) X(equal) X(allclose) \
    X(matmul) X(cat) X(stack) X(parallel_concat) X(flip) X(roll) X(tril) X(triu) \
    X(sparse_fill_empty_rows) X(sparse_fill_empty_rows_grad) X(sparse_to_dense) X(segment_sum) \
    X(index_select) X(gather) X(scatter_add) X(masked_select) X(nonzero) X(find_nonzero) X(one_hot) \
    X(sort) X(topk) \
    X(linear) X(conv2d) X(max_pool2d) X(avg_pool2d) X(layer_norm) X(rms_norm) X(batch_norm) \
    X(embedding) X(embedding_bag) X(dropout) X(attention) \
    X(cross_entropy) X(row_cross_entropy) X(mse_loss) X(huber_loss) X(binary_cross_entropy_with_logits) \
    X(sgd_step) X(adam_step) X(rmsprop_step)
// clang-format on

#define DECLARE_OP(name) extern const neap_op name##_op;
#define DECLARE_FORMULA_OP(ID, name, arity) DECLARE_OP(name)
OTHER_OPS(DECLARE_OP)
ALL_FORMULAS(DECLARE_FORMULA_OP)

#endif
