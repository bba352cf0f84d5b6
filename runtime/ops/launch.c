/* The last step of an op: its kernel runs, or is recorded. */
#include "runtime/core/launch.h"
#include "runtime/graph/recorder.h"

neap_status op_launch(const op_call *call, const op_plan *plan, neap_tensor *const *outputs) {
    neap_context *context = call->context;
    const bool leaves_gpu = call->op->kernel == KERNEL_TRANSFER && plan->device == NEAP_CPU;
    const neap_device device = leaves_gpu ? input_layout(call, 0)->device : plan->device;
    if (context->recorder)
        return record_call(context->recorder, call, device, plan->operand_dtype, outputs);
    for (int i = 0; i < call->input_count; i++)
        if (call->inputs[i] && call->inputs[i]->storage->state != STORAGE_READY)
            TRY(settle_for_reading(call->inputs[i]));
    /* Field by field: an initializer becomes `rep stos`, whose start shows in the time of a small op. */
    kernel_call kernel;
    kernel.id = call->op->kernel;
    kernel.inputs = (const neap_layout *const *)call->inputs;
    kernel.input_count = call->input_count;
    kernel.outputs = (const neap_layout *const *)outputs;
    kernel.output_count = call->op->effect == NEAP_WRITES ? op_writes_one(call->op) : op_results(call->op);
    kernel.attrs = call->attrs;
    kernel.operand_dtype = plan->operand_dtype;
    kernel.random = context->random;
    kernel.pacer = nullptr;
    kernel.attached = nullptr;
    kernel.fault = (kernel_fault){};
    return launch_kernel(context, device, call->op->name, &kernel, nullptr);
}
