/* Ops that give the same values in another dtype, place or memory. */
#include "runtime/ops/rules.h"

const neap_op clone_op = {.name = "clone",
                          .params = tensor_params,
                          .infer = infer_like_input,
                          .kernel = KERNEL_COPY,
                          .backward = pass_gradient};
const neap_op detach_op = {
    .name = "detach", .params = tensor_params, .infer = infer_like_input, .effect = NEAP_VIEW};

static neap_status contiguous_infer(const op_call *call, op_plan *plan) {
    plan->does_nothing = input_layout(call, 0)->contiguous;
    return infer_like_input(call, plan);
}

const neap_op contiguous_op = {.name = "contiguous",
                               .params = tensor_params,
                               .infer = contiguous_infer,
                               .kernel = KERNEL_COPY,
                               .backward = pass_gradient};

static neap_status cast_infer(const op_call *call, op_plan *plan) {
    plan->outputs[0] = *input_layout(call, 0);
    plan->does_nothing = plan->outputs[0].dtype == call->attrs->dtype && !call->inputs[0]->weak;
    plan->outputs[0].dtype = call->attrs->dtype;
    return NEAP_OK;
}

const neap_op cast_op = {.name = "cast",
                         .params = PARAMS(TENSOR_PARAM("t"), PARAM("dtype", DTYPE, dtype, REQUIRED)),
                         .infer = cast_infer,
                         .kernel = KERNEL_COPY,
                         .backward = pass_gradient};

static neap_status to_infer(const op_call *call, op_plan *plan) {
    plan->does_nothing = plan->device == call->attrs->device;
    plan->device = call->attrs->device;
    return infer_like_input(call, plan);
}

const neap_op to_op = {.name = "to",
                       .params = PARAMS(TENSOR_PARAM("t"), PARAM("device", DEVICE, device, REQUIRED)),
                       .infer = to_infer,
                       .kernel = KERNEL_COPY,
                       .backward = pass_gradient};
