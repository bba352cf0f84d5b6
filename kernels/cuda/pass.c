/* Lays out an elementwise pass, and spells out the recipe that map.cu is compiled for. */
#include "kernels/cuda/pass.h"

#include <stdlib.h>

/* A smaller pass is bound by its launch. Past FEW_INPUTS, one cell keeps enough loads in flight. */
enum { VECTORS_FROM = 8192, STRIDED_CELLS_FROM = 1 << 17, FEW_INPUTS = 3 };

typedef struct pass_plan {
    const cuda_pass *pass;
    int inputs, count;
    grid grid;
    int length, thread_cells;
    bool knows_dtypes, is_tiled;
} pass_plan;

static bool is_number(const pass_plan *plan, int k) {
    return k < plan->inputs && plan->pass->operands[k]->device == NEAP_CPU;
}

static bool repeats(const pass_plan *plan, int k) {
    return k < plan->inputs && plan->grid.axes[plan->grid.rank - 1].strides[k] == 0;
}

static void plan_grid(pass_plan *plan) {
    const neap_layout *const *operands = plan->pass->operands, *output = operands[plan->count - 1];
    int order[NEAP_MAX_RANK];
    order_by_stride(output, order);
    grid_start(&plan->grid, plan->count);
    for (int d = 0; d < output->rank; d++) {
        grid_axis axis = {.size = output->shape[order[d]]};
        for (int k = 0; k < plan->count; k++)
            axis.strides[k] = layout_broadcast_stride(operands[k], output->rank, order[d]);
        grid_add(&plan->grid, &axis);
    }
    if (plan->grid.rank == 0)
        plan->grid.axes[plan->grid.rank++] = (grid_axis){.size = 1};
}

static bool suits_vectors(const pass_plan *plan, int k, int64_t length) {
    const neap_layout *operand = plan->pass->operands[k];
    const grid *g = &plan->grid;
    if (plan->pass->narrowed >> k & 1 && !is_number(plan, k))
        return false;
    bool aligned = g->axes[g->rank - 1].strides[k] == 1 &&
                   (uintptr_t)operand->data % (length * dtype_size(operand->dtype)) == 0;
    for (int d = 0; d < g->rank - 1; d++)
        aligned &= g->axes[d].strides[k] % length == 0;
    return aligned || repeats(plan, k);
}

/* The elements in a cell. Only a grid of one axis may end in part of one. */
static int cell_length(const pass_plan *plan) {
    const grid *g = &plan->grid;
    if (grid_cells(g) < VECTORS_FROM)
        return 1;
    int64_t length = VECTOR_SIZE;
    for (int k = 0; k < plan->count; k++)
        if (!repeats(plan, k))
            length = min_i64(length, vector_length(plan->pass->operands[k]->dtype));
    bool suits = g->rank == 1 || g->axes[g->rank - 1].size % length == 0;
    for (int k = 0; suits && k < plan->count; k++)
        suits = suits_vectors(plan, k, length);
    return suits ? (int)length : 1;
}

/* Where an input runs along another axis than the output does, that axis comes next to last. */
static bool arrange_for_tiles(pass_plan *plan) {
    grid_axis *axes = plan->grid.axes, *last = &axes[plan->grid.rank - 1];
    for (int k = 0; k < plan->inputs && last->size >= MAP_TILE / 2; k++)
        for (grid_axis *own = axes; own < last && llabs(last->strides[k]) > 2; own++)
            if (llabs(own->strides[k]) == 1 && own->size >= MAP_TILE / 2) {
                const grid_axis displaced = last[-1];
                last[-1] = *own;
                *own = displaced;
                return true;
            }
    return false;
}

/* One op that is small, or rounds an input first, shares a program with every dtype of its arithmetic type.
 */
static void plan_cells(pass_plan *plan) {
    plan->length = cell_length(plan);
    bool is_large = plan->length == 1 && grid_cells(&plan->grid) >= STRIDED_CELLS_FROM;
    int64_t widest = 1;
    for (int k = 0; k < plan->count; k++) {
        is_large &= is_number(plan, k) || !(plan->pass->narrowed >> k & 1);
        widest = max_i64(widest, repeats(plan, k) ? 1 : dtype_size(plan->pass->operands[k]->dtype));
    }
    plan->knows_dtypes = plan->pass->program->step_count > 1 || plan->length > 1 || is_large;
    plan->is_tiled = is_large && plan->inputs <= FEW_INPUTS && arrange_for_tiles(plan);
    const int per_cell = plan->inputs <= FEW_INPUTS ? 2 : 1;
    plan->thread_cells = plan->is_tiled       ? TILE_CELLS
                         : is_large           ? per_cell * (widest < 4 ? 4 : 2)
                         : plan->knows_dtypes ? per_cell
                                              : 1;
}

/* 32 bits take half the registers. They leave room for the threads past the end. */
static int offset_bits(const pass_plan *plan) {
    int64_t furthest = grid_cells(&plan->grid);
    for (int k = 0; k < plan->count; k++) {
        int64_t reach = 0;
        for (int d = 0; d < plan->grid.rank; d++)
            reach += (plan->grid.axes[d].size - 1) * llabs(plan->grid.axes[d].strides[k]);
        furthest = max_i64(furthest, reach);
    }
    return furthest < INT32_MAX / 2 ? 32 : 64;
}

/* Each of these appends at `end`, and returns the new end. Every launch runs them, and printf is slow. */

/* Numbers below 100, each with a comma after it. */
static char *spell_numbers(char *end, const int *numbers, int count) {
    for (int i = 0; i < count; i++) {
        if (numbers[i] >= 10)
            *end++ = (char)('0' + numbers[i] / 10);
        *end++ = (char)('0' + numbers[i] % 10);
        *end++ = ',';
    }
    return end;
}

/* In place of the last comma. */
static char *close_bracket(char *end) {
    return stpcpy(end - 1, ">,");
}

static char *spell_operands(char *end, const pass_plan *plan, int first, int count) {
    end = stpcpy(end, "list<");
    for (int k = first; k < first + count; k++) {
        const bool is_passed = plan->knows_dtypes && is_number(plan, k);
        const int numbers[] = {k, plan->pass->operands[k]->dtype, repeats(plan, k) ? 1 : plan->length};
        end = stpcpy(end, plan->knows_dtypes ? "" : "any_");
        end = stpcpy(end, is_passed ? "passed<" : k < plan->inputs ? "input<" : "output<");
        end = close_bracket(spell_numbers(end, numbers, plan->knows_dtypes && !is_passed ? 3 : 1));
    }
    return close_bracket(end);
}

#define FORMULA_NAME(ID, name, arity) [KERNEL_##ID] = #name ",",

static char *spell_step(char *end, const fused_step *step) {
    static const char *const names[] = {[KERNEL_COPY] = "copy,", ALL_FORMULAS(FORMULA_NAME)};
    end = stpcpy(stpcpy(end, "step<formula_"), names[step->formula]);
    end = spell_numbers(end, (int[]){step->rounds_to, step->to}, 2);
    return close_bracket(spell_numbers(end, step->from, step->arity));
}

/* An operand takes under 24 characters, and a step under 56. */
static_assert(64 + 24 * FUSED_MAX_OPERANDS + 56 * FUSED_MAX_STEPS <= LONGEST_VARIANT, "a recipe must fit");

static void spell_recipe(char *end, const pass_plan *plan) {
    const fused_program *steps = plan->pass->program;
    end = spell_numbers(stpcpy(end, "recipe<"),
                        (int[]){plan->length, plan->thread_cells, plan->is_tiled, offset_bits(plan)}, 4);
    end = spell_operands(end, plan, 0, steps->inputs);
    end = spell_operands(end, plan, steps->inputs, steps->outputs);
    for (int i = 0; i < steps->step_count; i++)
        end = spell_step(end, &steps->steps[i]);
    end[-1] = '>';
}

static map_operand operand_for_device(const pass_plan *plan, int k) {
    const cuda_pass *pass = plan->pass;
    const neap_dtype dtype = pass->program->dtype;
    map_operand own = {.through_dtype = pass->narrowed >> k & 1 ? pass->narrow_dtype : dtype};
    if (is_number(plan, k))
        element_write(&own.number, dtype, number_through(pass->operands[k], own.through_dtype));
    else
        own.array = array_of(pass->operands[k]);
    for (int d = 0; d < plan->grid.rank; d++)
        own.strides[d] = plan->grid.axes[d].strides[k] * (d == plan->grid.rank - 1 ? plan->length : 1);
    return own;
}

/* Returns the blocks. */
static int64_t measure_extent(pass_plan *plan, map_extent *out) {
    grid_axis *last = &plan->grid.axes[plan->grid.rank - 1];
    *out = (map_extent){.tail = last->size % plan->length};
    last->size /= plan->length;
    if (plan->is_tiled) {
        out->height = last[-1].size;
        out->width = last->size;
        last[-1].size = ceil_div(out->height, MAP_TILE);
        last->size = ceil_div(out->width, MAP_TILE);
    }
    plan->grid.operands = 0;
    out->grid = grid_for_device(&plan->grid);
    return plan->is_tiled ? out->grid.cells
                          : ceil_div(out->grid.cells, (int64_t)plan->thread_cells * BLOCK_THREADS);
}

void cuda_launch_pass(cuda_job *job, const cuda_pass *pass) {
    const fused_program *steps = pass->program;
    const bool is_group = steps->step_count > 1;
    pass_plan plan = {pass, steps->inputs, .count = steps->inputs + steps->outputs};
    plan_grid(&plan);
    plan_cells(&plan);
    char recipe[LONGEST_VARIANT];
    spell_recipe(recipe, &plan);

    struct {
        map_extent extent;
        map_operand operands[FUSED_MAX_OPERANDS];
    } args;
    for (int k = 0; k < plan.count; k++)
        args.operands[k] = operand_for_device(&plan, k);
    const int64_t blocks = measure_extent(&plan, &args.extent);
    cuda_launch_blocks(job, (program){"map", recipe, {steps->dtype}, is_group}, "map", blocks, &args);
}
