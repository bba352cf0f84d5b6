/* Turns a caller's arguments into an op's inputs and attributes, as its record describes them. */
#include "runtime/core/device.h"
#include "runtime/ops/builder.h"

typedef struct binding {
    builder temporaries;
    const neap_value *args;
    int arg_count;
    neap_tensor **inputs;
    int input_count;
    op_attrs attrs;
    int singles_used;
    int64_t singles[NEAP_MAX_PARAMS]; /* numbers that stand for a list of one */
} binding;

static neap_status mismatch(const op_param *param, const char *wanted, neap_value got) {
    return invalid("'%s' must be %s, got %s", param->name, wanted, value_text(got).text);
}

static neap_status bind_input(binding *bound, neap_tensor *input) {
    bound->inputs[bound->input_count++] = input;
    return bound->temporaries.status;
}

/* A table of positions goes where the tensors among the arguments are. */
static neap_device device_of_tensors(const binding *bound) {
    for (int i = 0; i < bound->arg_count; i++)
        if (bound->args[i].kind == NEAP_TENSOR && bound->args[i].as.tensor)
            return bound->args[i].as.tensor->layout.device;
    return NEAP_CPU;
}

static neap_status bind_index(binding *bound, const op_param *param, neap_value arg) {
    builder *b = &bound->temporaries;
    neap_tensor *index = arg.as.tensor;
    if (arg.kind == NEAP_INTEGERS) {
        TRY(neap_from_data(b->context, NEAP_INT64, 1, &(int64_t){arg.count}, arg.as.integers, &index));
        return bind_input(bound, moved(b, builder_own(b, index), device_of_tensors(bound)));
    }
    if ((arg.kind != NEAP_TENSOR && arg.kind != NEAP_POSITIONS) || !index)
        return mismatch(param, "an integer tensor or a table of positions", arg);
    if (!dtype_is_integer(index->layout.dtype))
        return invalid("'%s' must have an integer dtype, got %s", param->name,
                       neap_dtype_name(index->layout.dtype));
    return bind_input(bound, arg.kind == NEAP_POSITIONS ? moved(b, index, device_of_tensors(bound)) : index);
}

static neap_status bind_tensors(binding *bound, const op_param *param, neap_value arg) {
    if (arg.kind != NEAP_TENSORS || arg.count < 0)
        return mismatch(param, "a table of tensors", arg);
    for (int i = 0; i < arg.count; i++) {
        if (!arg.as.tensors[i])
            return invalid("item %d of '%s' is a null pointer", i + 1, param->name);
        bind_input(bound, arg.as.tensors[i]);
    }
    return NEAP_OK;
}

/* Of a list, the tensor with the most dimensions counts. A scalar has one to name, as in PyTorch. */
static neap_status resolve_dim(const binding *bound, int64_t position, int extra, int *dim) {
    if (bound->input_count == 0)
        return invalid("needs at least one tensor");
    const neap_layout *layout = &bound->inputs[0]->layout;
    for (int i = 1; i < bound->input_count; i++)
        if (bound->inputs[i] && bound->inputs[i]->layout.rank > layout->rank)
            layout = &bound->inputs[i]->layout;
    int64_t offset;
    TRY(position_resolve(position, max_i64(layout->rank + extra, 1), "dimension", layout, &offset));
    *dim = (int)offset;
    return NEAP_OK;
}

static neap_value listed_if_single(binding *bound, neap_value arg) {
    if (!number_is_int64(arg))
        return arg;
    int64_t *single = &bound->singles[bound->singles_used++];
    *single = number_as_integer(arg);
    return neap_integers(single, 1);
}

static neap_status bind_integers(binding *bound, const op_param *param, neap_value arg, integer_list *list) {
    arg = listed_if_single(bound, arg);
    if (arg.kind == NEAP_INTEGERS && arg.count >= 0) {
        *list = (integer_list){true, arg.count, arg.as.integers};
        return NEAP_OK;
    }
    if (arg.kind != NEAP_TENSOR || !arg.as.tensor)
        return mismatch(param, "a whole number, a table of them or an integer vector", arg);
    const neap_layout *given = &arg.as.tensor->layout;
    if (!dtype_is_integer(given->dtype) || given->rank > 1)
        return invalid("'%s' must be an integer vector, got %s of shape %s", param->name,
                       neap_dtype_name(given->dtype), shape_text(given).text);
    builder *b = &bound->temporaries;
    const neap_tensor *readable = on_host(b, cast(b, arg.as.tensor, NEAP_INT64));
    if (readable)
        *list = (integer_list){true, given->numel, readable->layout.data};
    return b->status;
}

static neap_status bind_dims(binding *bound, const op_param *param, neap_value arg, unsigned *dims) {
    arg = listed_if_single(bound, arg);
    if (arg.kind != NEAP_INTEGERS)
        return mismatch(param, "a dimension or a table of them", arg);
    if (arg.count <= 0)
        return invalid("'%s' is an empty table", param->name);
    for (int i = 0, dim; i < arg.count; i++) {
        TRY(resolve_dim(bound, arg.as.integers[i], 0, &dim));
        if (*dims >> dim & 1)
            return invalid("dimension %d is named twice in %s", dim + 1,
                           sizes_text(arg.as.integers, arg.count).text);
        *dims |= 1U << dim;
    }
    return NEAP_OK;
}

static neap_status bind_sizes(const op_param *param, neap_value arg, size_list *sizes) {
    if (arg.kind != NEAP_INTEGERS || arg.count < 0)
        return mismatch(param, "a table of whole numbers", arg);
    if (arg.count > NEAP_MAX_RANK)
        return invalid("'%s' has %d dimensions, but a tensor has at most %d", param->name, arg.count,
                       NEAP_MAX_RANK);
    for (sizes->count = 0; sizes->count < arg.count; sizes->count++)
        sizes->values[sizes->count] = arg.as.integers[sizes->count];
    return NEAP_OK;
}

static neap_status bind_name(const op_param *param, neap_value arg, void *field) {
    if (arg.kind != NEAP_STRING || !arg.as.string)
        return mismatch(param, "a string", arg);
    if (param->kind == NEAP_PARAM_DTYPE)
        return neap_dtype_parse(arg.as.string, field);
    if (param->kind == NEAP_PARAM_DEVICE)
        return neap_device_parse(arg.as.string, field);
    for (int i = 0; param->choices[i]; i++)
        if (strcmp(arg.as.string, param->choices[i]) == 0) {
            *(int *)field = i;
            return NEAP_OK;
        }
    neap_fail(NEAP_INVALID, "'%s' is %s, but must be one of:", param->name, value_text(arg).text);
    for (int i = 0; param->choices[i]; i++)
        neap_fail(NEAP_INVALID, "%s '%s'", neap_last_error_detail(), param->choices[i]);
    return NEAP_INVALID;
}

static neap_status bind_absent(binding *bound, const op_param *param, void *field) {
    if (!param->optional)
        return invalid("'%s' is missing", param->name);
    switch (param->kind) {
    case NEAP_PARAM_TENSOR:
    case NEAP_PARAM_INDEX:
    case NEAP_PARAM_OPERAND: return bind_input(bound, nullptr);
    case NEAP_PARAM_DIM: *(int *)field = NO_DIM; break;
    case NEAP_PARAM_DIMS: *(unsigned *)field = ALL_DIMS; break;
    case NEAP_PARAM_DTYPE: *(neap_dtype *)field = NO_DTYPE; break;
    case NEAP_PARAM_DEVICE: *(neap_device *)field = NO_DEVICE; break;
    default: break;
    }
    return NEAP_OK;
}

static neap_status bind_plain(const op_param *param, neap_value arg, void *field) {
    if (param->kind == NEAP_PARAM_FLAG && arg.kind != NEAP_BOOLEAN)
        return mismatch(param, "true or false", arg);
    if (param->kind == NEAP_PARAM_INTEGER && !number_is_int64(arg))
        return mismatch(param, "a whole number", arg);
    if (!value_is_number(arg) || (param->kind == NEAP_PARAM_REAL && arg.kind == NEAP_BOOLEAN))
        return mismatch(param, "a number", arg);
    switch (param->kind) {
    case NEAP_PARAM_FLAG: *(bool *)field = arg.as.boolean; break;
    case NEAP_PARAM_INTEGER: *(int64_t *)field = number_as_integer(arg); break;
    case NEAP_PARAM_REAL: *(double *)field = number_as_real(arg); break;
    default: *(neap_value *)field = arg; break;
    }
    return NEAP_OK;
}

/* All but a tensor given for a tensor or an operand, which the caller binds itself to keep small ops quick.
 */
static __attribute__((noinline)) neap_status bind_other(binding *bound, const op_param *param,
                                                        neap_value arg) {
    void *field = (char *)&bound->attrs + param->offset;
    if (arg.kind == NEAP_NONE && (arg = param->fallback).kind == NEAP_NONE)
        return bind_absent(bound, param, field);
    switch (param->kind) {
    case NEAP_PARAM_TENSOR: return mismatch(param, "a tensor", arg);
    case NEAP_PARAM_OPERAND:
        if (!value_is_number(arg))
            return mismatch(param, "a tensor or a number", arg);
        return bind_input(bound, weak_value(&bound->temporaries, arg));
    case NEAP_PARAM_INDEX: return bind_index(bound, param, arg);
    case NEAP_PARAM_TENSORS: return bind_tensors(bound, param, arg);
    case NEAP_PARAM_DIM:
    case NEAP_PARAM_NEW_DIM:
        if (!number_is_int64(arg))
            return mismatch(param, "a whole number", arg);
        return resolve_dim(bound, number_as_integer(arg), param->kind == NEAP_PARAM_NEW_DIM, field);
    case NEAP_PARAM_DIMS: return bind_dims(bound, param, arg, field);
    case NEAP_PARAM_SIZES: return bind_sizes(param, arg, field);
    case NEAP_PARAM_INTEGERS: return bind_integers(bound, param, arg, field);
    case NEAP_PARAM_DTYPE:
    case NEAP_PARAM_DEVICE:
    case NEAP_PARAM_CHOICE: return bind_name(param, arg, field);
    default: return bind_plain(param, arg, field);
    }
}

/* Only a number may be on another device. */
static neap_status check_devices(const binding *bound) {
    const neap_tensor *first = nullptr;
    for (int i = 0; i < bound->input_count; i++) {
        const neap_tensor *input = bound->inputs[i];
        if (!input || input->weak)
            continue;
        first = first ? first : input;
        if (input->layout.device != first->layout.device)
            return devices_agree(first->layout.device, input->layout.device);
    }
    return NEAP_OK;
}

static neap_status bind_and_run(binding *bound, const neap_op *op, const neap_value *args, int count,
                                neap_tensor **out) {
    int64_t listed = 0;
    for (int i = 0; i < count; i++)
        listed += args[i].kind == NEAP_TENSORS ? max_i64(args[i].count, 0) : 0;
    if (listed > INT32_MAX - NEAP_MAX_PARAMS)
        return invalid("%" PRId64 " tensors are too many for one call", listed);
    if (listed > 0 &&
        !(bound->inputs = builder_list(&bound->temporaries, nullptr, (int)listed + NEAP_MAX_PARAMS)))
        return NEAP_NO_MEMORY;
    int i = 0;
    for (const op_param *param = op->params; param->name; param++, i++) {
        if (i < count && args[i].kind == NEAP_TENSOR && args[i].as.tensor &&
            param->kind <= NEAP_PARAM_OPERAND)
            bind_input(bound, args[i].as.tensor);
        else
            TRY(bind_other(bound, param, i < count ? args[i] : neap_none()));
    }
    if (count > i)
        return invalid("takes at most %d arguments, got %d", i, count);
    TRY(check_devices(bound));
    return op_run(
        &(op_call){bound->temporaries.context, op, bound->inputs, bound->input_count, &bound->attrs}, out);
}

neap_status neap_apply(neap_context *context, const neap_op *op, const neap_value *args, int count,
                       neap_tensor **out) {
    if (!op)
        return error_in("apply", invalid("the op is a null pointer"));
    neap_tensor *inputs[NEAP_MAX_PARAMS];
    binding bound;
    builder_start(&bound.temporaries, context);
    context->called = op->name;
    bound.args = args;
    bound.arg_count = count;
    bound.inputs = inputs;
    bound.input_count = bound.singles_used = 0;
    bound.attrs = no_attrs;
    neap_status status = bind_and_run(&bound, op, args, count, out);
    if (bound.temporaries.count > 0 || bound.temporaries.list)
        builder_finish(&bound.temporaries, nullptr, nullptr);
    return error_in(op->name, status);
}

neap_status neap_call(neap_context *context, const char *name, const neap_value *args, int count,
                      neap_tensor **out) {
    const neap_op *op = neap_op_find(name);
    return op ? neap_apply(context, op, args, count, out) : invalid("there is no op named '%.60s'", name);
}
