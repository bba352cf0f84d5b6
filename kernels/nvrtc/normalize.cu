/* Softmax, cross entropy, and layer and RMS norm. */
#include "kernels/nvrtc/line.cuh"

KERNEL(softmax, normalize_args) {
    const shared_line own(a);
    const number peak = own.peak(), total = own.sum_exponentials(peak);
    const number adjustment = a.logarithm ? log(total) : 1 / total;
    own.write(a.output, nullptr, nullptr, [&](number x, number, number) {
        return a.logarithm ? x - peak - adjustment : exp(x - peak) * adjustment;
    });
}

KERNEL(cross_entropy, normalize_args) {
    const shared_line own(a);
    const number peak = own.peak(), total = own.sum_exponentials(peak);
    if (own.line >= a.lines || own.lane > 0)
        return;
    const int64_t label = checked(a.labels[own.line], a.size, a.faults, own.line);
    ((element *)a.output)[own.line] = convert<element>(label < 0 ? 0 : log(total) - (own[label] - peak));
}

KERNEL(cross_entropy_grad, normalize_args) {
    const shared_line own(a);
    const number peak = own.peak(), total = own.sum_exponentials(peak);
    if (own.line >= a.lines)
        return;
    const number grad = ((const number *)a.grad)[own.line], scale = grad / total;
    const int64_t label = a.labels[own.line] - 1;
    for (int64_t i = own.lane; i < a.size; i += own.lanes)
        ((element *)a.output)[own.start + i] =
            convert<element>(exp(own[i] - peak) * scale - (i == label ? grad : 0));
}

KERNEL(row_norm, normalize_args) {
    const shared_line own(a);
    const moments row = own.measure(a);
    own.write(a.output, a.weight, a.bias,
              [&](number x, number weight, number bias) { return fma(row.normal(x), weight, bias); });
}
