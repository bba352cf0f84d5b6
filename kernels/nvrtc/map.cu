/* An elementwise pass: one op, or a fused group. VARIANT is a `recipe`, which the host spells out.
 *
 * Places are numbered as in a fused_program. A cell of the grid is `length` elements along its last axis. */
#include "kernels/fused.h"
#include "kernels/nvrtc/value.cuh"

enum { PLACES = FUSED_MAX_OPERANDS + FUSED_MAX_REGISTERS };

/* Operands. `single` is the same one in cells of one element. */

template <int k> struct passed {
    enum { place = k };
    typedef passed single;

    __forceinline__ void read(const map_operand &, int64_t) {
    }

    __forceinline__ number get(const map_operand &own, int) const {
        number x;
        memcpy(&x, &own.number, sizeof x);
        return x;
    }
};

/* With a length of 1, the whole cell shares one element. Reading converts nothing, or else each load would
 * have to arrive before the next could start. */
template <int k, int dtype, int length> struct input {
    enum { place = k };
    typedef input<k, dtype, 1> single;
    packed<stored<dtype>, length> held;

    __forceinline__ void read(const map_operand &own, int64_t offset) {
        held = *(const decltype(held) *)((const stored<dtype> *)own.array.data + offset);
    }

    __forceinline__ number get(const map_operand &, int i) const {
        return convert<number>(held[i % length]);
    }
};

template <int k, int dtype, int length> struct output {
    enum { place = k };
    typedef output<k, dtype, 1> single;
    vector<stored<dtype>, length> held;

    __forceinline__ void set(int i, number x) {
        held.at[i] = convert<stored<dtype>>(x);
    }

    __forceinline__ void write(const map_operand &own, int64_t offset) const {
        /* As the type that reads it, or the compiler may reorder the two in a write in place. */
        *(packed<stored<dtype>, length> *)((stored<dtype> *)own.array.data + offset) =
            pack<stored<dtype>, length>([&](int i) { return held.at[i]; });
    }
};

/* These two learn their dtypes, and whether an input is a number, only when they run. */

template <int k> struct any_input {
    enum { place = k };
    typedef any_input single;
    number held;

    __forceinline__ void read(const map_operand &own, int64_t offset) {
        held = own.array.data ? rounded_to(own.through_dtype, load<number>(own.array, offset))
                              : passed<k>().get(own, 0);
    }

    __forceinline__ number get(const map_operand &, int) const {
        return held;
    }
};

template <int k> struct any_output {
    enum { place = k };
    typedef any_output single;
    number held;

    __forceinline__ void set(int, number x) {
        held = x;
    }

    __forceinline__ void write(const map_operand &own, int64_t offset) const {
        store(own.array, offset, held);
    }
};

template <class... Each> struct list : Each... {
    enum { count = sizeof...(Each) };
    typedef list<typename Each::single...> single;

    template <class Offset> __forceinline__ void read(const map_operand *operands, const Offset *at) {
        (Each::read(operands[Each::place], at[Each::place]), ...);
    }

    __forceinline__ void get(const map_operand *operands, int i, number *places) const {
        ((places[Each::place] = Each::get(operands[Each::place], i)), ...);
    }

    __forceinline__ void set(int i, const number *results) {
        (Each::set(i, results[Each::place]), ...);
    }

    template <class Offset> __forceinline__ void write(const map_operand *operands, const Offset *at) const {
        (Each::write(operands[Each::place], at[Each::place]), ...);
    }
};

INLINE value formula_copy(value x) {
    return x;
}

/* Later steps see the result as they would have read it from memory. Storing it rounds it anyway. */
template <auto formula, int rounds_to, int to, int... from> struct step {
    INLINE void run(number *places, number *results) {
        results[to] = (number)formula(value(places[from])...);
        places[to] = convert<number>(convert<stored<rounds_to>>(results[to]));
    }
};

template <int cell_length, int thread_cells, int in_tiles, int offset_bits, class Inputs, class Outputs,
          class... Steps>
struct recipe {
    enum {
        length = cell_length,
        cells = thread_cells,
        is_tiled = in_tiles,
        operand_count = Inputs::count + Outputs::count
    };
    typedef choose<offset_bits == 32, int32_t, int64_t> offset;
    typedef Inputs inputs;
    typedef recipe<1, 1, false, offset_bits, typename Inputs::single, typename Outputs::single, Steps...>
        single;

    INLINE void finish(const map_operand *operands, const offset *at, const Inputs &held) {
        Outputs outputs;
#pragma unroll
        for (int i = 0; i < length; i++) {
            number places[PLACES], results[PLACES];
            held.get(operands, i, places);
            (Steps::run(places, results), ...);
            outputs.set(i, results);
        }
        outputs.write(operands, at);
    }
};

typedef VARIANT pass;
typedef pass::offset offset;
enum { CELLS = pass::cells, OPERANDS = pass::operand_count };

/* A launch copies only the operands that there are. */
struct pass_args {
    map_extent extent;
    map_operand operands[OPERANDS];
};

INLINE void move_along(const pass_args &a, int d, offset position, offset *at) {
#pragma unroll
    for (int k = 0; k < OPERANDS; k++)
        at[k] += position * (offset)a.operands[k].strides[d];
}

/* The cells of a thread go through the axes together, so that no loop comes between their loads. A grid of
 * one axis skips it. Past the end a thread does its first cell again, since the compiler would put off the
 * loads of one behind a branch. */
INLINE bool locate_cells(const pass_args &a, offset (*at)[OPERANDS]) {
    const device_grid &grid = a.extent.grid;
    offset cells[CELLS];
    for (int c = 0; c < CELLS; c++) {
        const offset cell = (offset)item_number(blockIdx.x, c, CELLS);
        cells[c] = c == 0 || cell < (offset)grid.cells ? cell : cells[0];
    }
    if (cells[0] >= (offset)grid.cells)
        return false;
#pragma unroll 1
    for (int d = grid.rank - 1; d > 0; d--)
        for (int c = 0; c < CELLS; c++)
            move_along(a, d, take_position(grid, d, cells[c]), at[c]);
    for (int c = 0; c < CELLS; c++)
        move_along(a, 0, cells[c], at[c]);
    return true;
}

/* A block takes a square, so it uses the whole of each cache line of a transposed input too. */
INLINE bool locate_in_tile(const pass_args &a, offset (*at)[OPERANDS]) {
    constexpr int HALF = MAP_TILE / 2;
    const device_grid &grid = a.extent.grid;
    offset tile = blockIdx.x, corner[OPERANDS] = {};
    const offset x = take_position(grid, grid.rank - 1, tile) * MAP_TILE + threadIdx.x % HALF;
    const offset y = take_position(grid, grid.rank - 2, tile) * MAP_TILE + threadIdx.x / HALF;
    if (x >= a.extent.width || y >= a.extent.height)
        return false;
#pragma unroll 1
    for (int d = grid.rank - 3; d >= 0; d--)
        move_along(a, d, take_position(grid, d, tile), corner);
    for (int c = 0; c < CELLS; c++) {
        memcpy(at[c], corner, sizeof corner);
        move_along(a, grid.rank - 1, c % 2 && x + HALF < a.extent.width ? x + HALF : x, at[c]);
        move_along(a, grid.rank - 2, c / 2 && y + HALF < a.extent.height ? y + HALF : y, at[c]);
    }
    return true;
}

/* The elements after the last whole cell, one to a thread. */
INLINE void map_tail(const pass_args &a) {
    offset at[OPERANDS];
#pragma unroll
    for (int k = 0; k < OPERANDS; k++)
        at[k] = a.operands[k].strides[0] ? a.extent.grid.cells * pass::length + threadIdx.x : 0;
    pass::single::inputs held;
    held.read(a.operands, at);
    pass::single::finish(a.operands, at, held);
}

/* Every load comes before any store, since an output may be an input. */
KERNEL(map, pass_args) {
    offset at[CELLS][OPERANDS] = {};
    if (!(pass::is_tiled ? locate_in_tile(a, at) : locate_cells(a, at)))
        return;
    pass::inputs held[CELLS];
#pragma unroll
    for (int c = 0; c < CELLS; c++)
        held[c].read(a.operands, at[c]);
#pragma unroll
    for (int c = 0; c < CELLS; c++)
        pass::finish(a.operands, at[c], held[c]);
    if constexpr (pass::length > 1)
        if (thread_number() < a.extent.tail)
            map_tail(a);
}
