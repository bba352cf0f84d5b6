/* The path of every op: check and infer, run or record in a graph, and record on the tapes that are watching
 * an input. */
#include "runtime/autograd/tape.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/builder.h"

const op_attrs no_attrs;

neap_status op_infer(const op_call *call, op_plan *plan) {
    plan->device = NEAP_CPU;
    for (int i = 0; i < call->input_count && plan->device == NEAP_CPU; i++)
        plan->device = call->inputs[i] ? input_layout(call, i)->device : NEAP_CPU;
    plan->operand_dtype = NO_DTYPE;
    plan->does_nothing = false;
    return call->op->infer(call, plan);
}

static neap_status run_composite(const op_call *call, neap_tensor **out) {
    builder b;
    builder_start(&b, call->context);
    if (call->op->compose)
        return builder_finish(&b, call->op->compose(&b, call), out);
    neap_tensor *results[NEAP_MAX_RESULTS] = {nullptr};
    call->op->compose_several(&b, call, results);
    for (int i = 0; i <= call->op->extra_results && !b.status; i++)
        out[i] = neap_retain(results[i]);
    return builder_finish(&b, nullptr, nullptr);
}

/* Below this, making a plan takes longer than the passes that it saves. A GPU would have to compile it. */
enum { FUSED_ELEMENTS = 1 << 16 };

static bool is_worth_fusing(const op_call *call) {
    return call->op->fuses && !call->context->recorder && input_layout(call, 0)->numel >= FUSED_ELEMENTS &&
           input_layout(call, 0)->device == NEAP_CPU;
}

/* The graph lasts for this call alone, so that it keeps no memory. */
static neap_status run_fused(const op_call *call, neap_tensor **out) {
    neap_graph *graph;
    neap_tensor *result = nullptr;
    TRY(neap_graph_new(call->context, &graph));
    neap_status status = neap_graph_begin(graph);
    if (!status)
        status = run_composite(call, &result);
    if (!status)
        status = neap_graph_end(graph);
    neap_graph_release(graph);
    if (status)
        neap_release(result);
    else
        *out = result;
    return status;
}

static neap_status compute(const op_call *call, op_plan *plan, neap_tensor **outputs) {
    if (call->op->effect == NEAP_VIEW)
        return tensor_view(call->context, call->inputs[0], &plan->outputs[0], outputs);
    for (int i = 0; i <= call->op->extra_results; i++) {
        plan->outputs[i].device = plan->device;
        TRY(call->context->recorder ? record_result(call->context->recorder, &plan->outputs[i], &outputs[i])
                                    : tensor_new(call->context, &plan->outputs[i], &outputs[i]));
    }
    return outputs[0]->layout.numel > 0 || call->op->checks_data ? op_launch(call, plan, outputs) : NEAP_OK;
}

static neap_status run_primitive(const op_call *call, neap_tensor **out) {
    op_plan plan;
    TRY(op_infer(call, &plan));
    if (plan.does_nothing) {
        *out = neap_retain(call->inputs[0]);
        return NEAP_OK;
    }
    neap_tensor *outputs[NEAP_MAX_RESULTS] = {nullptr};
    neap_status status = compute(call, &plan, outputs);
    if (!status && call->context->tape && call->op->backward)
        status = tape_record(call, outputs, nullptr);
    for (int i = 0; i <= call->op->extra_results; i++) {
        if (status)
            neap_release(outputs[i]);
        else
            out[i] = outputs[i];
    }
    return status;
}

neap_status op_run(const op_call *call, neap_tensor **out) {
    if (call->op->effect == NEAP_WRITES)
        return op_write(call);
    /* Each draw has a stream of its own, and one that fails gives its stream back. */
    const uint64_t stream = call->context->random.counter;
    neap_status status = call->op->infer         ? run_primitive(call, out)
                         : is_worth_fusing(call) ? run_fused(call, out)
                                                 : run_composite(call, out);
    if (call->op->effect == NEAP_RANDOM)
        call->context->random.counter = stream + !status;
    return status;
}
