/* A forest's predictions. The inputs are x and the packed table. */
#include "kernels/cuda/plan.h"

void cuda_forest_kernel(cuda_job *job) {
    const kernel_call *call = job->call;
    const neap_layout *x = call->inputs[0];
    const forest_args args = {.attrs = call->attrs->forest,
                              .table = call->inputs[1]->data,
                              .x = array_of(x),
                              .rows = x->rank == 2 ? x->shape[0] : 1,
                              .row_stride = x->strides[0],
                              .column_stride = x->strides[x->rank - 1],
                              .output = call->outputs[0]->data};
    cuda_launch(job, (program){.file = "forest"}, "predict", args.rows, &args);
}
