/* Moves elements across the bus, and waits for the GPU. A long copy goes in parts, so that the host's share
 * of one overlaps the next. */
#include "runtime/cuda/transfer.h"
#include "runtime/graph/recorder.h"

#include "kernels/layout.h"
#include "runtime/core/context.h"
#include "runtime/cuda/faults.h"

enum { PART_BYTES = 4 << 20 };

neap_status cuda_upload(const neap_layout *to, int64_t skip, int64_t count, const void *from) {
    const int64_t size = dtype_size(to->dtype), part = PART_BYTES / size;
    neap_status status = gpu_enter();
    TRY(status);
    for (int64_t done = 0; done < count && !status; done += part)
        status = parcel_send(to, skip + done, min_i64(part, count - done), (const char *)from + done * size);
    return gpu_leave(status);
}

static neap_status download_parts(const neap_layout *from, int64_t skip, int64_t count, char *to) {
    const int64_t size = dtype_size(from->dtype), part = PART_BYTES / size;
    neap_status status = NEAP_OK;
    parcel *previous = nullptr;
    for (int64_t next = 0; previous || (next < count && !status); next += part) {
        parcel *following = nullptr;
        if (next < count && !status)
            status = parcel_fetch(from, skip + next, min_i64(part, count - next), &following);
        if (previous && !status)
            status = parcel_read(previous, to + (next - part) * size,
                                 (min_i64(next, count) - (next - part)) * size);
        parcel_release(previous);
        previous = following;
    }
    return status;
}

neap_status cuda_download(account *owner, const neap_layout *from, int64_t skip, int64_t count, void *to) {
    fault_snapshot faults;
    TRY(gpu_enter());
    neap_status status = faults_fetch(owner, &faults);
    if (!status)
        status = from ? download_parts(from, skip, count, to)
                      : gpu_check(driver.wait_for_stream(gpu.stream), "waiting for the GPU");
    if (!status)
        status = faults_raise(&faults);
    return gpu_leave(status);
}

neap_status neap_synchronize(neap_context *context) {
    TRY(error_in("synchronize", settle_all(context)));
    return gpu_is_open()
               ? error_in("synchronize", cuda_download(context->accounts[NEAP_CUDA], nullptr, 0, 0, nullptr))
               : NEAP_OK;
}
