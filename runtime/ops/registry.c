/* Finds and describes ops, for hosts and for the Lua binding. */
#include "runtime/ops/registry.h"

#define LIST_OP(name) &name##_op,
#define LIST_FORMULA_OP(ID, name, arity) LIST_OP(name)

static const neap_op *const ops[] = {ALL_FORMULAS(LIST_FORMULA_OP) OTHER_OPS(LIST_OP) nullptr};

const neap_op *neap_op_at(int index) {
    return index >= 0 && (size_t)index < sizeof ops / sizeof(void *) ? ops[index] : nullptr;
}

const neap_op *neap_op_find(const char *name) {
    const neap_op *const *op = ops;
    while (*op && ((*op)->name[0] != name[0] || strcmp((*op)->name, name) != 0))
        op++;
    return *op;
}

void neap_op_describe(const neap_op *op, neap_op_info *out) {
    static const char *const groups[] = {
        [GROUP_TENSOR] = "tensor", [GROUP_NN] = "nn", [GROUP_OPTIM] = "optim", [GROUP_INTERNAL] = "internal"};
    *out = (neap_op_info){.name = op->name,
                          .group = groups[op->group],
                          .effect = op->effect,
                          .results = op_results(op),
                          .question = op->question};
    for (const op_param *param = op->params; param->name; param++)
        out->params[out->param_count++] =
            (neap_param){param->name, param->kind, param->optional, param->named};
}
