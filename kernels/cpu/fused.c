/* Interprets a fused program over blocks that stay in the L1 cache, with the loops that each op has by
 * itself. */
#include "kernels/cpu/cpu.h"

enum { BLOCK_BYTES = 1024, FETCH_DISTANCE = 2 * BLOCK_BYTES, CACHED_ELEMENTS = 4096 };

static void round_block(const simd_loops *loops, neap_dtype half, void *values, int64_t count) {
    uint16_t halves[BLOCK_BYTES / sizeof(float)];
    const tile narrow = {(char *)halves, half, 1, count, count, 1};
    loops->convert->store(&narrow, values);
    loops->convert->load(&narrow, values, count);
}

/* A step, with its operands at the block that is under way. */
typedef struct bound_step {
    map_args args;
    int64_t advances[4]; /* in bytes, from one block to the next */
    int fetches;         /* lines of each operand */
} bound_step;

/* A step reads only its own operands, and a slow one none that it has to wait for. So each fetches a share of
 * a later block of all of them, in proportion to its work. */
static void bind_steps(const map_args *operands, char (*registers)[BLOCK_BYTES], int work,
                       bound_step *bound) {
    const fused_program *program = operands->constants;
    for (int i = 0, done = 0, fetched = 0; i < program->step_count; i++, bound++) {
        const fused_step *step = &program->steps[i];
        for (int k = 0; k < 4; k++) {
            const int place = k < step->arity ? step->from[k] : step->to;
            const bool is_register = place >= FUSED_MAX_OPERANDS;
            bound->args.masks[k] = is_register ? -1 : operands->masks[place];
            bound->args.data[k] = is_register ? registers[place - FUSED_MAX_OPERANDS] : operands->data[place];
            bound->advances[k] = is_register ? 0 : BLOCK_BYTES & operands->masks[place];
        }
        done += work > 0 ? (int)cpu_formula_work(step->formula) : 0;
        bound->fetches = work > 0 ? BLOCK_BYTES / CACHE_LINE * done / work - fetched : 0;
        fetched += bound->fetches;
    }
}

static void run_step(const simd_loops *loops, const fused_step *step, const map_args *args, neap_dtype dtype,
                     int64_t count) {
    if (step->formula != KERNEL_COPY)
        loops->map->formulas[step->formula](args, count);
    else if (args->masks[0])
        memmove(args->data[step->arity], args->data[0], count * dtype_size(dtype));
    else
        loops->convert->repeat(args->data[0], args->data[step->arity], count);
    if (step->rounds_to != dtype)
        round_block(loops, step->rounds_to, args->data[step->arity], count);
}

static int program_work(const fused_program *program) {
    int work = 0;
    for (int i = 0; i < program->step_count; i++)
        work += (int)cpu_formula_work(program->steps[i].formula);
    return work;
}

static void interpret(const map_args *operands, int64_t count) {
    const fused_program *program = operands->constants;
    const simd_loops *loops = cpu_loops(program->dtype);
    const int64_t block = dtype_size(program->dtype) == 4 ? BLOCK_BYTES / 4 : BLOCK_BYTES / 8;
    alignas(WIDEST_VECTOR) char registers[FUSED_MAX_REGISTERS][BLOCK_BYTES];
    bound_step bound[FUSED_MAX_STEPS];
    bind_steps(operands, registers, count > CACHED_ELEMENTS ? program_work(program) : 0, bound);
    int64_t ahead = FETCH_DISTANCE;
    for (int64_t first = 0; first < count; first += block)
        for (int i = 0; i < program->step_count; i++) {
            bound_step *own = &bound[i];
            for (int line = 0; line < own->fetches; line++, ahead += CACHE_LINE)
                for (int k = 0; k < program->inputs + program->outputs; k++)
                    __builtin_prefetch((char *)operands->data[k] + (ahead & operands->masks[k]));
            run_step(loops, &program->steps[i], &own->args, program->dtype, min_i64(block, count - first));
            for (int k = 0; k < 4; k++)
                own->args.data[k] = (char *)own->args.data[k] + own->advances[k];
        }
}

static map_pass pass_of(const kernel_call *fused) {
    const fused_program *program = fused->attrs->fused;
    map_pass pass;
    pass.loop = interpret;
    pass.constants = program;
    pass.dtype = program->dtype;
    pass.work = program_work(program);
    pass.inputs = program->inputs;
    pass.outputs = program->outputs;
    for (int k = 0; k < pass.inputs + pass.outputs; k++)
        pass.operands[k] = k < pass.inputs ? fused->inputs[k] : fused->outputs[k - pass.inputs];
    return pass;
}

void cpu_fused_all(const kernel_call *call, const kernel_call *fused) {
    const map_pass pass = pass_of(fused);
    cpu_map(call, &pass);
}

neap_status cpu_fused_kernel(kernel_call *call) {
    cpu_fused_all(call, call);
    return NEAP_OK;
}

int64_t cpu_fused_work(const kernel_call *fused) {
    return fused ? program_work(fused->attrs->fused) : 0;
}

void cpu_fused_box(const kernel_call *fused, matrix_box box, void *instead) {
    map_pass pass = pass_of(fused);
    neap_layout parts[FUSED_MAX_OPERANDS];
    for (int k = 0; k < pass.inputs + pass.outputs; k++) {
        const neap_layout *whole = pass.operands[k];
        if (whole->rank == 0)
            continue;
        neap_layout *part = &parts[k];
        *part = (neap_layout){.data = instead,
                              .dtype = whole->dtype,
                              .rank = 2,
                              .shape = {box.rows, box.cols},
                              .strides = {box.cols, 1}};
        if (!instead || k < pass.inputs) {
            part->data = layout_at(whole, box.row * whole->strides[0] + box.col * whole->strides[1]);
            memcpy(part->strides, whole->strides, 2 * sizeof *part->strides);
        }
        layout_refresh(part);
        pass.operands[k] = part;
    }
    cpu_map(&cpu_alone, &pass);
}
