/* Keeps each context's record of faults, and turns one into an error. */
#include "runtime/cuda/faults.h"

#include "runtime/core/fault.h"
#include "runtime/core/heap.h"

/* The record as one fetch found it. */
typedef struct report {
    struct report *next;
    uint64_t number;
    parcel *under_way; /* NULL once it is in `record` */
    fault_record record;
} report;

typedef struct report_queue {
    report *first, *last;
} report_queue;

typedef struct fault_watch {
    buffer *record;
    /* Any thread may fetch. The owner holds this from making a sink until its launch is queued, so that the
     * launch cannot fall between a fetch's copy and its clearing. */
    pthread_mutex_t lock;
    bool is_held; /* only the owner looks */
    uint64_t launches, fetched_launches, fetches;
    report_queue awaited, faulty;
} fault_watch;

static void push(report_queue *queue, report *added) {
    added->next = nullptr;
    *(queue->first ? &queue->last->next : &queue->first) = added;
    queue->last = added;
}

static report *pop(report_queue *queue) {
    report *first = queue->first;
    queue->first = first->next;
    return first;
}

static void drop_up_to(report_queue *queue, uint64_t number) {
    while (queue->first && queue->first->number <= number) {
        report *dropped = pop(queue);
        if (gpu_is_open())
            parcel_release(dropped->under_way);
        free(dropped);
    }
}

static neap_status clear_record(const fault_watch *watch) {
    return gpu_check(driver.set_bytes(address_of(watch->record->data), 0, sizeof(fault_record), gpu.stream),
                     "clearing memory");
}

static void destroy(fault_watch *watch) {
    if (!watch)
        return;
    drop_up_to(&watch->awaited, UINT64_MAX);
    drop_up_to(&watch->faulty, UINT64_MAX);
    if (watch->record)
        cache_give(&gpu_cache, watch->record);
    free(watch);
}

static neap_status start_watch(account *owner) {
    fault_watch *watch = heap_alloc(1, sizeof *watch);
    if (!watch)
        return NEAP_NO_MEMORY;
    *watch = (fault_watch){cache_take(&gpu_cache, sizeof(fault_record)), .lock = PTHREAD_MUTEX_INITIALIZER};
    const neap_status status = watch->record ? clear_record(watch) : gpu_out_of_memory("checking an index");
    if (status)
        destroy(watch);
    else
        owner->faults = watch;
    return status;
}

neap_status faults_watch(account *owner, const char *op, fault_sink *sink) {
    if (!owner->faults)
        TRY(start_watch(owner));
    fault_watch *watch = owner->faults;
    if (!watch->is_held)
        pthread_mutex_lock(&watch->lock);
    watch->is_held = true;
    sink->record = watch->record->data;
    sink->launch = ++watch->launches;
    sink->site.op = op;
    return NEAP_OK;
}

void faults_queued(account *owner) {
    fault_watch *watch = owner->faults;
    if (watch && watch->is_held) {
        watch->is_held = false;
        pthread_mutex_unlock(&watch->lock);
    }
}

/* Reads the reports up to `number`, waiting if it must, and any later ones that have come. */
static neap_status receive(fault_watch *watch, uint64_t number) {
    for (report *oldest; (oldest = watch->awaited.first);) {
        bool is_due = oldest->number <= number;
        if (!is_due)
            TRY(parcel_poll(oldest->under_way, &is_due));
        if (!is_due)
            break;
        TRY(parcel_read(oldest->under_way, &oldest->record, sizeof oldest->record));
        parcel_release(pop(&watch->awaited)->under_way);
        oldest->under_way = nullptr;
        if (oldest->record.launch)
            push(&watch->faulty, oldest);
        else
            free(oldest);
    }
    return NEAP_OK;
}

static neap_status fetch(fault_watch *watch) {
    TRY(receive(watch, 0));
    report *made = heap_alloc(1, sizeof *made);
    const neap_layout bytes = {.data = watch->record->data, .dtype = NEAP_UINT8, .contiguous = true};
    const neap_status status =
        made ? parcel_fetch(&bytes, 0, sizeof(fault_record), &made->under_way) : NEAP_NO_MEMORY;
    if (status) {
        free(made);
        return status;
    }
    made->number = ++watch->fetches;
    push(&watch->awaited, made);
    watch->fetched_launches = watch->launches;
    return clear_record(watch);
}

neap_status faults_fetch(account *owner, fault_snapshot *out) {
    fault_watch *watch = owner ? owner->faults : nullptr;
    *out = (fault_snapshot){watch, 0};
    if (!watch)
        return NEAP_OK;
    pthread_mutex_lock(&watch->lock);
    const neap_status status = watch->launches == watch->fetched_launches ? NEAP_OK : fetch(watch);
    out->fetches = watch->fetches;
    pthread_mutex_unlock(&watch->lock);
    return status;
}

static int64_t join_pieces(const unsigned long long *pieces) {
    uint64_t whole = 0;
    for (int i = 0; i < FAULT_PIECES; i++)
        whole |= (pieces[i] & ((1U << FAULT_PIECE_BITS) - 1)) << i * FAULT_PIECE_BITS;
    return (int64_t)whole;
}

static neap_status describe(const fault_record *record) {
    const int64_t position = (int64_t)(~record->value[0] >> FAULT_PIECE_BITS);
    kernel_fault fault = {.kind = record->site.kind,
                          .dim = (int)(position % record->site.rank),
                          .position = position / record->site.rank,
                          .value = join_pieces(record->value),
                          .limit = join_pieces(record->limit)};
    memcpy(&fault.weight, &fault.value, sizeof fault.weight);
    fault_describe(&fault);
    return invalid("the GPU found bad data in %s: %s", record->site.op, neap_last_error_detail());
}

neap_status faults_raise(const fault_snapshot *snapshot) {
    fault_watch *watch = snapshot->watch;
    if (!watch)
        return NEAP_OK;
    pthread_mutex_lock(&watch->lock);
    neap_status status = receive(watch, snapshot->fetches);
    if (!status && watch->faulty.first && watch->faulty.first->number <= snapshot->fetches) {
        status = describe(&watch->faulty.first->record);
        drop_up_to(&watch->faulty, snapshot->fetches);
    }
    pthread_mutex_unlock(&watch->lock);
    return status;
}

void faults_close(account *owner) {
    destroy(owner->faults);
}
