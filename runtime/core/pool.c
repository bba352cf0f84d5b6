/* The thread pool.
 *
 * Workers start at the first large op. After a job they spin briefly, since the next op usually follows
 * within microseconds, and then sleep. Each thread has a share of the items, the same one in every job, so
 * that its data is still in its own cache; when that is done it helps with the others. The caller waits only
 * for workers that joined in, never for one to wake. */
#include "runtime/core/pool.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

constexpr double SPIN_SECONDS = 250e-6;

enum { SPINS_PER_CHECK = 64 };

/* The gate packs a job's number, its thread count, whether it may be joined, and how many workers are in. */
constexpr uint64_t GATE_JOINED = 0xfff;
constexpr uint64_t GATE_OPEN = 1 << 12;
enum { GATE_THREADS_SHIFT = 16, GATE_JOB_SHIFT = 32 };

typedef struct share {
    alignas(CACHE_LINE) atomic_int_fast64_t next;
    int64_t end;
    alignas(CACHE_LINE) atomic_bool asleep;
    sem_t wake;
} share;

typedef struct pool_state {
    alignas(CACHE_LINE) atomic_uint_fast64_t gate;
    kernel_task task;
    void *job;
    int64_t grain;

    alignas(CACHE_LINE) atomic_int holds;
    alignas(CACHE_LINE) atomic_bool in_use;
    int workers;
    double burst_work, burst_time; /* of the jobs that ran alone, one right after another */
} pool_state;

static pool_state pool;
static share shares[NEAP_MAX_THREADS];

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static int gate_threads(uint64_t gate) {
    return (uint16_t)(gate >> GATE_THREADS_SHIFT);
}

static void work(int self, int threads) {
    for (int turn = 0; turn < threads; turn++) {
        share *own = &shares[(self + turn) % threads];
        while (atomic_load_explicit(&own->next, memory_order_relaxed) < own->end) {
            int64_t first = atomic_fetch_add_explicit(&own->next, pool.grain, memory_order_relaxed);
            if (first < own->end)
                pool.task(pool.job, first, min_i64(first + pool.grain, own->end), self);
        }
    }
}

static bool invites(uint64_t gate, uint64_t last_job, int self) {
    return gate >> GATE_JOB_SHIFT != last_job && self < gate_threads(gate);
}

static uint64_t await_job(uint64_t last_job, int self) {
    uint64_t gate;
    for (double deadline = neap_now() + SPIN_SECONDS;
         neap_now() < deadline || (pool.holds > 0 && self < gate_threads(pool.gate)); sched_yield())
        for (int spin = 0; spin < SPINS_PER_CHECK; spin++, relax())
            if (invites(gate = atomic_load(&pool.gate), last_job, self))
                return gate;
    /* Flagged before the gate is read, so that a caller either sees the flag or is seen. */
    share *own = &shares[self];
    while (atomic_store(&own->asleep, true), !invites(gate = atomic_load(&pool.gate), last_job, self))
        sem_wait(&own->wake);
    atomic_store(&own->asleep, false);
    return gate;
}

static void *worker_main(void *own_share) {
    const int self = (int)((share *)own_share - shares);
    for (uint64_t last_job = UINT64_MAX;;) {
        uint64_t gate = await_job(last_job, self);
        last_job = gate >> GATE_JOB_SHIFT;
        while ((gate & GATE_OPEN) && gate >> GATE_JOB_SHIFT == last_job)
            if (atomic_compare_exchange_weak(&pool.gate, &gate, gate + 1)) {
                work(self, gate_threads(gate));
                atomic_fetch_sub(&pool.gate, 1);
                break;
            }
    }
    return nullptr;
}

/* Workers block every signal, so that the host's handlers run only on the host's threads. */
static void start_workers(int wanted) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    for (pthread_t thread; pool.workers < wanted; pool.workers++) {
        share *own = &shares[pool.workers + 1];
        atomic_store(&own->asleep, false);
        if (sem_init(&own->wake, 0, 0) != 0 || pthread_create(&thread, nullptr, worker_main, own) != 0)
            break;
        pthread_setname_np(thread, "neap");
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

/* A game's few small ops each frame leave the workers asleep; a training loop's many wake them. */
static bool is_worth_sharing(double work) {
    if (pool.holds > 0 ||
        (pool.workers > 0 && !atomic_load_explicit(&shares[1].asleep, memory_order_relaxed)))
        return true;
    const double now = neap_now();
    pool.burst_work = work + (now - pool.burst_time < SPIN_SECONDS ? pool.burst_work : 0);
    pool.burst_time = now;
    return pool.burst_work >= WAKING_WORK;
}

static void share_job(int threads, int64_t first, int64_t count, int64_t grain, kernel_task task, void *job) {
    if (pool.workers < threads - 1)
        start_workers(threads - 1);
    pool.task = task;
    pool.job = job;
    pool.grain = grain;
    for (int i = 0; i < threads; i++) {
        atomic_store_explicit(&shares[i].next, first + count * i / threads, memory_order_relaxed);
        shares[i].end = first + count * (i + 1) / threads;
    }
    const uint64_t number = (atomic_load(&pool.gate) >> GATE_JOB_SHIFT) + 1;
    atomic_store(&pool.gate, number << GATE_JOB_SHIFT | (uint64_t)threads << GATE_THREADS_SHIFT | GATE_OPEN);
    for (int i = 1; i < threads && i <= pool.workers; i++)
        if (atomic_load(&shares[i].asleep) && atomic_exchange(&shares[i].asleep, false))
            sem_post(&shares[i].wake);
    work(0, threads);
    atomic_fetch_and(&pool.gate, ~GATE_OPEN);
    /* Yielding lets a worker finish that shares this core. */
    for (unsigned spin = 1; atomic_load(&pool.gate) & GATE_JOINED; spin++, relax())
        if (spin % (4 * SPINS_PER_CHECK) == 0)
            sched_yield();
}

static neap_job_system hosts_own;

void neap_set_job_system(const neap_job_system *jobs) {
    hosts_own = jobs ? *jobs : (neap_job_system){};
}

typedef struct hosted_job {
    atomic_int_fast64_t next;
    int64_t end, grain;
    kernel_task task;
    void *job;
} hosted_job;

/* Whichever of the host's threads come first do the work, so one that is late delays nothing. */
static void work_for_host(void *shared, int index) {
    hosted_job *own = shared;
    for (int64_t first;
         (first = atomic_fetch_add_explicit(&own->next, own->grain, memory_order_relaxed)) < own->end;)
        own->task(own->job, first, min_i64(first + own->grain, own->end), index);
}

void pool_run_range(int threads, int64_t first, int64_t end, int64_t item_work, kernel_task task, void *job) {
    const int64_t count = end - first, grain = ceil_div(TASK_WORK, item_work);
    threads = (int)min_i64(threads, ceil_div(count, grain));
    bool shared = false;
    if (hosts_own.run) {
        if ((shared = threads > 1 && (double)count * (double)item_work >= WAKING_WORK / 4))
            hosts_own.run(hosts_own.user, threads, work_for_host,
                          &(hosted_job){first, end, grain, task, job});
    } else if (threads > 1 && !atomic_exchange_explicit(&pool.in_use, true, memory_order_acquire)) {
        if ((shared = is_worth_sharing((double)count * (double)item_work)))
            share_job(threads, first, count, grain, task, job);
        atomic_store_explicit(&pool.in_use, false, memory_order_release);
    }
    if (!shared)
        task(job, first, end, 0);
}

void pool_run(int threads, int64_t count, int64_t item_work, kernel_task task, void *job) {
    pool_run_range(threads, 0, count, item_work, task, job);
}

void pool_hold(void) {
    pool.holds++;
}

void pool_let_go(void) {
    pool.holds--;
}

void pool_forget_workers(void) {
    pool = (pool_state){};
}
