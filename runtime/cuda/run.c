/* Runs an op's kernel on the GPU, and gives it its services. */
#include "runtime/cuda/run.h"

#include "runtime/core/context.h"
#include "runtime/core/fault.h"
#include "runtime/cuda/faults.h"
#include "runtime/cuda/programs.h"
#include "runtime/cuda/replay.h"
#include "runtime/cuda/transfer.h"

typedef struct running {
    cuda_job job; /* first, so that the services can find the rest */
    neap_context *context;
} running;

static neap_status launch(const program *code, const char *entry, int64_t blocks, const void *args) {
    driver_function function;
    TRY(program_function(code, entry, &function));
    if (blocks == 0)
        return NEAP_OK;
    if (blocks > INT32_MAX)
        return neap_fail(NEAP_DEVICE, "needs %" PRId64 " blocks of threads, but a launch has at most %d",
                         blocks, INT32_MAX);
    const gpu_command command = {COMMAND_LAUNCH, function, (unsigned)blocks, .data = (void *)args};
    return replay_submit(command, &(bool){});
}

static neap_status clear(void *data, int64_t bytes) {
    return replay_submit((gpu_command){COMMAND_CLEAR, .data = data, .bytes = bytes}, &(bool){});
}

static neap_status multiply(const blas_product *product, bool *done) {
    return replay_submit((gpu_command){COMMAND_MULTIPLY, .product = *product}, done);
}

static neap_status watch(cuda_job *job, fault_sink *sink) {
    const neap_context *context = ((running *)job)->context;
    return faults_watch(context->accounts[NEAP_CUDA], context->called, sink);
}

static const cuda_services services = {launch, clear, watch, multiply};

static neap_status transfer(const neap_layout *to, const neap_layout *from, neap_context *context) {
    return to->device == NEAP_CUDA
               ? cuda_upload(to, 0, to->numel, from->data)
               : cuda_download(context->accounts[NEAP_CUDA], from, 0, from->numel, to->data);
}

neap_status cuda_run(kernel_call *call, neap_context *context) {
    if (call->id == KERNEL_TRANSFER)
        return transfer(call->outputs[0], call->inputs[0], context);
    /* Callers have checked this. A mistake would give the GPU a host pointer, and end its context. */
    for (int i = 0; i < call->input_count; i++)
        if (call->inputs[i] && call->inputs[i]->device == NEAP_CPU && call->inputs[i]->rank > 0)
            return invalid("got tensors on cpu and on cuda");
    TRY(gpu_enter());
    running self = {{call, &services, NEAP_OK, false}, context};
    const bool is_replayed = replay_admit(call);
    cuda_kernels[call->id](&self.job);
    if (!is_replayed)
        faults_queued(context->accounts[NEAP_CUDA]);
    return gpu_leave(self.job.status == NEAP_INVALID ? fault_describe(&call->fault) : self.job.status);
}

void cuda_trim(void) {
    if (gpu_is_open() && gpu_enter() == NEAP_OK) {
        parcels_trim();
        gpu_leave(NEAP_OK);
    }
}

neap_status cuda_wait(void) {
    return cuda_download(nullptr, nullptr, 0, 0, nullptr);
}
