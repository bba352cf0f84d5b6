/* A transport over MPI, and the start and end of MPI in a process that has not seen to those itself. */
#include "runtime/dist/mpi/module.h"

#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

constexpr double SPIN_SECONDS = 50e-6;
constexpr double YIELD_SECONDS = 10e-3;
constexpr double LONGEST_NAP_SECONDS = 1e-3;
constexpr unsigned GRACE_SECONDS = 1;

static struct {
    MPI_Comm ranks; /* a duplicate, so that no message meets one of the host's */
    bool is_crowded, needs_main_thread;
    pid_t process;
    bool (*leave)(void);
    char failure[MPI_MAX_ERROR_STRING];
} mpi;

static const char *failure_of(int code) {
    int length;
    if (code == MPI_SUCCESS)
        return nullptr;
    if (MPI_Error_string(code, mpi.failure, &length) != MPI_SUCCESS)
        (void)snprintf(mpi.failure, sizeof mpi.failure, "MPI error %d", code);
    return mpi.failure;
}

#define TRY_MPI(call) \
    do { \
        const char *failure = failure_of(call); \
        if (failure) \
            return failure; \
    } while (0)

/* MPI's own wait spins for ever, on a core that a slower rank may need. A nap is a small part of the wait. */
static void pause_after(double waited) {
    const double nap = waited / 64 < LONGEST_NAP_SECONDS ? waited / 64 : LONGEST_NAP_SECONDS;
    if (waited > YIELD_SECONDS)
        nanosleep(&(struct timespec){.tv_nsec = (long)(nap * 1e9)}, nullptr);
    else if (mpi.is_crowded || waited > SPIN_SECONDS)
        sched_yield();
}

static const char *await(MPI_Request *requests, int count) {
    const double start = MPI_Wtime();
    for (int done = false;; pause_after(MPI_Wtime() - start)) {
        TRY_MPI(MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE));
        if (done)
            return nullptr;
    }
}

static const char *check_thread(void) {
    int is_main = true;
    if (mpi.needs_main_thread)
        TRY_MPI(MPI_Is_thread_main(&is_main));
    return is_main ? nullptr : "MPI was started for one thread, and this is another";
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows of waiting for a request, but not of testing
// one
static const char *exchange(void *user, int to, const void *sent, size_t sent_bytes, int from, void *received,
                            size_t received_bytes) {
    (void)user;
    MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    const char *refusal = check_thread();
    if (refusal)
        return refusal;
    if (received_bytes > 0)
        TRY_MPI(MPI_Irecv(received, (int)received_bytes, MPI_BYTE, from - 1, 0, mpi.ranks, &requests[0]));
    refusal = sent_bytes > 0
                  ? failure_of(MPI_Isend(sent, (int)sent_bytes, MPI_BYTE, to - 1, 0, mpi.ranks, &requests[1]))
                  : nullptr;
    if (!refusal)
        refusal = await(requests, 2);
    /* The caller's buffer is about to go. */
    if (refusal && requests[0] != MPI_REQUEST_NULL && MPI_Cancel(&requests[0]) == MPI_SUCCESS)
        MPI_Request_free(&requests[0]);
    return refusal;
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

/* MPI is ended only if every rank has come to a good end: Open MPI 4.1's mpirun can hang if it kills a rank
 * that is in MPI_Finalize. Any other exit ends the job, so the rest first get a moment to say what went
 * wrong. A forked child is no rank. */
static void end_at_exit(int status, void *user) {
    (void)user;
    int has_ended;
    if (status != 0 || getpid() != mpi.process || MPI_Finalized(&has_ended) != MPI_SUCCESS || has_ended)
        return;
    if (mpi.leave())
        MPI_Finalize();
    else
        sleep(GRACE_SECONDS);
}

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF first, while messages still pass. */
static int leave_at_finalize(MPI_Comm self, int key, void *value, void *user) {
    (void)self, (void)key, (void)value, (void)user;
    mpi.leave();
    return MPI_SUCCESS;
}

static const char *start(void) {
    int has_started, has_ended, level;
    TRY_MPI(MPI_Initialized(&has_started));
    TRY_MPI(MPI_Finalized(&has_ended));
    if (has_ended)
        return "the host has ended MPI, which cannot start again";
    if (!has_started) {
        TRY_MPI(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level));
        TRY_MPI(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
        mpi.process = getpid();
        if (on_exit(end_at_exit, nullptr) != 0)
            return "out of memory";
    }
    TRY_MPI(MPI_Query_thread(&level));
    mpi.needs_main_thread = level < MPI_THREAD_SERIALIZED;
    return check_thread();
}

/* For each core, how many ranks of this machine may run on it. The most on one of this rank's counts. */
static const char *count_sharers(int *sharers) {
    cpu_set_t allowed;
    int users[CPU_SETSIZE];
    const bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    for (int core = 0; core < CPU_SETSIZE; core++)
        users[core] = !is_known || CPU_ISSET(core, &allowed);
    MPI_Comm machine;
    TRY_MPI(MPI_Comm_split_type(mpi.ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
    const int summed = MPI_Allreduce(MPI_IN_PLACE, users, CPU_SETSIZE, MPI_INT, MPI_SUM, machine);
    MPI_Comm_free(&machine);
    TRY_MPI(summed);
    *sharers = 1;
    for (int core = 0; core < CPU_SETSIZE; core++)
        if ((!is_known || CPU_ISSET(core, &allowed)) && users[core] > *sharers)
            *sharers = users[core];
    mpi.is_crowded = is_known && *sharers > CPU_COUNT(&allowed);
    return nullptr;
}

const char *neap_mpi_open(bool (*leave)(void), neap_transport *out) {
    mpi.leave = leave;
    const char *refusal = start();
    if (refusal)
        return refusal;
    int key;
    *out = (neap_transport){.exchange = exchange};
    TRY_MPI(MPI_Comm_dup(MPI_COMM_WORLD, &mpi.ranks));
    TRY_MPI(MPI_Comm_set_errhandler(mpi.ranks, MPI_ERRORS_RETURN));
    TRY_MPI(MPI_Comm_rank(mpi.ranks, &out->rank));
    TRY_MPI(MPI_Comm_size(mpi.ranks, &out->size));
    TRY_MPI(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave_at_finalize, &key, nullptr));
    TRY_MPI(MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr));
    out->rank++;
    return count_sharers(&out->sharers);
}
