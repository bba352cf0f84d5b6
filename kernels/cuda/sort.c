/* Stable sorting, of keys and of tensors. */
#include "kernels/cuda/plan.h"

static sorted_keys room_for_keys(cuda_job *job, int64_t count) {
    sorted_keys room = {.keys = cuda_scratch(job, count, sizeof *room.keys)};
    room.order = cuda_scratch(job, count, sizeof *room.order);
    return room;
}

sorted_keys cuda_sort_keys(cuda_job *job, uint64_t *keys, int64_t segments, int64_t length, int bits) {
    const program code = {.file = "key_sort"};
    sorted_keys given = {keys, cuda_scratch(job, segments * length, sizeof(int64_t))};
    key_sort_args args = {.from.keys = keys,
                          .to = given,
                          .segments = segments,
                          .length = length,
                          .tiles = ceil_div(length, SORT_TILE)};
    if (args.tiles <= 1) {
        args.padded_length = 1 << bits_for(max_i64(length - 1, 0));
        cuda_launch_blocks(
            job, code, "sort_short",
            ceil_div(segments * args.padded_length, max_i64(args.padded_length, LEAST_SORT_TILE)), &args);
        return given;
    }
    const sorted_keys spare = room_for_keys(job, segments * length);
    const int64_t blocks = segments * args.tiles;
    args.counts = cuda_scratch(job, blocks, DIGITS * sizeof *args.counts);
    for (int pass = 0; pass == 0 || pass * DIGIT_BITS < bits; pass++) {
        args.shift = pass * DIGIT_BITS;
        args.to = pass % 2 ? given : spare;
        cuda_launch_blocks(job, code, "count_digits", blocks, &args);
        cuda_scan(job, args.counts, (device_array){args.counts, NEAP_INT64},
                  (dim_split){1, blocks * DIGITS, 1});
        cuda_launch_blocks(job, code, "place_digits", blocks, &args);
        args.from = args.to;
    }
    return args.from;
}

/* Gives the order of at least the first `count` keys of each segment. A block picks from a segment alone, so
 * a few long ones are better sorted. */
static sorted_keys sort_least(cuda_job *job, uint64_t *keys, int64_t segments, int64_t length, int64_t count,
                              int bits) {
    enum { FEW_PICKS = 32, SHORT_SEGMENT = 1 << 14, MANY_SEGMENTS = 64 };
    if (count > FEW_PICKS || count == length || (length > SHORT_SEGMENT && segments < MANY_SEGMENTS))
        return cuda_sort_keys(job, keys, segments, length, bits);
    const key_pick_args args = {{keys, cuda_scratch(job, segments * length, sizeof(int64_t))},
                                segments,
                                length,
                                (int)count,
                                team_for(1, length, false)};
    cuda_launch_blocks(job, (program){.file = "key_sort"}, "pick_least", team_blocks(args.team, segments),
                       &args);
    return args.sorted;
}

/* Over the cells of `like`, with the operands that sort.cu names. Each line's keys are contiguous. */
static device_grid sort_grid(const neap_layout *input, const neap_layout *like, int dim) {
    const int64_t length = layout_split(input, dim).size;
    grid g = {.operands = DEVICE_OPERANDS};
    for (int d = 0; d < input->rank; d++) {
        const int64_t inner = layout_span(input, d + 1, input->rank);
        const int64_t key_stride = d == dim ? 1 : d < dim ? inner : inner * length;
        grid_add(&g, &(grid_axis){like->shape[d],
                                  {input->strides[d], like->strides[d], d == dim ? 0 : input->strides[d],
                                   key_stride}});
    }
    return grid_for_device(&g);
}

void cuda_sort_kernel(cuda_job *job) {
    enum { FLOAT16_AS_FLOAT_BITS = 19 };
    const program code = {.file = "sort"};
    const kernel_call *call = job->call;
    const neap_layout *input = call->inputs[0];
    const int dim = call->attrs->along.dim, unit = (int)dtype_size(input->dtype);
    const int64_t length = layout_split(input, dim).size;
    sort_args args = {.grid = sort_grid(input, input, dim),
                      .input = array_of(input),
                      .sorted.keys = cuda_scratch(job, input->numel, sizeof(uint64_t)),
                      .values = call->outputs[0]->data,
                      .positions = call->outputs[1]->data,
                      .stride = input->rank > 0 ? input->strides[dim] : 0,
                      .bits = input->dtype == NEAP_FLOAT16 ? FLOAT16_AS_FLOAT_BITS : 8 * unit,
                      .unit = unit,
                      .descending = call->attrs->along.flag};
    cuda_launch(job, code, "make_keys", input->numel, &args);
    args.sorted = sort_least(job, args.sorted.keys, input->numel / length, length,
                             layout_split(call->outputs[0], dim).size, args.bits);
    args.grid = sort_grid(input, call->outputs[0], dim);
    cuda_launch(job, code, "write_sorted", args.grid.cells, &args);
}
