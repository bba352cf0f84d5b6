/* Jobs: one run of a frozen plan, in steps of a given time.
 *
 * The run is on a fiber. A kernel hands each of its parallel loops to the pacer, which does it in slices and
 * pauses between them. No result depends on how a loop is cut, so the bits are those of a whole run. */
#include <math.h>
#include <stdio.h>

#include "runtime/core/heap.h"
#include "runtime/core/pool.h"
#include "runtime/graph/fiber.h"
#include "runtime/graph/frozen.h"

/* A slice aims at half of the time left, so that a wrong guess costs little, but not at less than this. */
constexpr double SHORTEST_SLICE = 40e-6;
/* For a loop's first slice, before its speed is known: several times what work is supposed to take. */
constexpr double FIRST_SECONDS_PER_WORK = 1e-9;

struct neap_job {
    kernel_pacer pacer; /* first, so that a loop can find the rest */
    neap_plan *frozen;
    session *session; /* NULL once it has ended */
    fiber *fiber;
    double deadline;
    bool has_begun, in_slice, is_cancelled, lacks_memory;
    neap_status status;
    char message[1024];
    neap_tensor *tensors[]; /* its inputs, then its results */
};

static void pause_if_due(neap_job *job) {
    if (neap_now() >= job->deadline)
        fiber_pause(job->fiber);
}

/* A loop within a slice may be on any thread, and cannot pause. */
static void run_in_slices(kernel_pacer *pacer, int threads, int64_t count, int64_t item_work,
                          kernel_task task, void *shared) {
    neap_job *job = (neap_job *)pacer;
    if (job->in_slice || count <= 1) {
        task(shared, 0, count, 0);
        return;
    }
    double seconds_per_item = FIRST_SECONDS_PER_WORK * (double)item_work / threads;
    for (int64_t first = 0, items; first < count; first += items) {
        pause_if_due(job);
        const double start = neap_now(), wanted = fmax((job->deadline - start) / 2, SHORTEST_SLICE);
        items = min_i64(round_up((int64_t)fmin(wanted / seconds_per_item + 1, (double)count), threads),
                        count - first);
        job->in_slice = true;
        pool_run_range(threads, first, first + items, item_work, task, shared);
        job->in_slice = false;
        seconds_per_item = fmax(neap_now() - start, 1e-9) / (double)items;
    }
}

static void work(void *own) {
    neap_job *job = own;
    executor *run = job->session->executor;
    neap_status status = NEAP_OK;
    while (!status && run->next < run->plan->node_count && !job->is_cancelled) {
        job->lacks_memory = false;
        status = executor_run_next(run);
        job->lacks_memory = status == NEAP_NO_MEMORY;
        if (job->lacks_memory) { /* the op has changed nothing, so the next step tries it again */
            status = NEAP_OK;
            fiber_pause(job->fiber);
        } else if (!status && run->next < run->plan->node_count) {
            pause_if_due(job);
        }
    }
    job->status = session_end(job->frozen, job->session, job->is_cancelled ? NEAP_INVALID : status);
    job->session = nullptr;
    if (job->status)
        (void)snprintf(job->message, sizeof job->message, "%s", neap_last_error_detail());
}

static neap_status start(neap_plan *frozen, neap_tensor *const *inputs, int count, neap_job *job) {
    neap_tensor **results = job->tensors + frozen->argument_count;
    if (!(job->fiber = fiber_new(work, job)))
        return NEAP_NO_MEMORY;
    TRY(frozen_make_results(frozen, results));
    const neap_status status =
        session_begin(frozen, inputs, count, results, frozen->result_count, true, &job->session);
    for (int i = 0; status && i < frozen->result_count; i++)
        neap_release(results[i]);
    TRY(status);
    for (int i = 0; i < count; i++)
        job->tensors[i] = neap_retain(inputs[i]);
    reference_take(&frozen->references);
    job->frozen = frozen;
    job->pacer.run = run_in_slices;
    job->session->executor->pacer = &job->pacer;
    return NEAP_OK;
}

neap_status neap_job_start(neap_plan *frozen, neap_tensor *const *inputs, int count, neap_job **out) {
    const size_t tensors = frozen->argument_count + frozen->result_count;
    neap_job *job =
        memory_new(frozen->recorder.context->accounts[NEAP_CPU], sizeof *job + tensors * sizeof(void *));
    const neap_status status = job ? start(frozen, inputs, count, job) : NEAP_NO_MEMORY;
    if (status)
        neap_job_release(job);
    else
        *out = job;
    return error_in("start", status);
}

static void resume(neap_job *job, double seconds) {
    const bool holds_pool = job->frozen->plan->is_long;
    session_mark_written(job->frozen, job->session);
    job->deadline = neap_now() + seconds;
    job->has_begun = true;
    if (holds_pool)
        pool_hold();
    fiber_resume(job->fiber);
    if (holds_pool)
        pool_let_go();
}

/* A failed job stays failed, so it is never reported as something to try again. */
static neap_status outcome(const neap_job *job) {
    return job->status
               ? neap_fail(job->status == NEAP_NO_MEMORY ? NEAP_INVALID : job->status, "%s", job->message)
               : NEAP_OK;
}

neap_status neap_job_step(neap_job *job, double seconds, bool *done) {
    if (!(seconds >= 0))
        return error_in("step", invalid("the seconds must be 0 or more, got %g", seconds));
    if (job->session) {
        TRY(error_in("step", settle_all(job->frozen->recorder.context)));
        resume(job, seconds);
    }
    *done = !job->session;
    return error_in("step", job->session && job->lacks_memory ? NEAP_NO_MEMORY : outcome(job));
}

neap_status neap_job_result(const neap_job *job, neap_tensor **out) {
    TRY(error_in("result", job->session ? invalid("the job is not done yet (step it until it returns true)")
                                        : outcome(job)));
    for (int i = 0; i < job->frozen->result_count; i++)
        out[i] = neap_retain(job->tensors[job->frozen->argument_count + i]);
    return NEAP_OK;
}

int neap_job_results(const neap_job *job) {
    return job->frozen->result_count;
}

/* The op that is under way is finished, so that no weight is left half updated. */
void neap_job_release(neap_job *job) {
    if (!job)
        return;
    job->is_cancelled = true;
    if (job->session && job->has_begun)
        resume(job, INFINITY);
    else if (job->session)
        session_end(job->frozen, job->session, NEAP_INVALID);
    for (int i = 0; job->frozen && i < job->frozen->argument_count + job->frozen->result_count; i++)
        neap_release(job->tensors[i]);
    neap_plan_release(job->frozen);
    fiber_free(job->fiber);
    memory_free(job);
}
