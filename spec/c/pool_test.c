/* The thread pool, and its default size. */
#include <dirent.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/core/cores.h"
#include "runtime/core/pool.h"
#include "spec/c/check.h"

enum { MOST_ITEMS = 200, MOST_THREADS = 6, PATIENCE = 10000 };

typedef struct tally {
    int threads, visits[MOST_ITEMS];
    atomic_bool busy[MOST_THREADS];
} tally;

static void visit(void *shared, int64_t first, int64_t end, int worker) {
    tally *t = shared;
    CHECK(worker < t->threads && !atomic_exchange(&t->busy[worker], true));
    while (first < end)
        t->visits[first++]++;
    t->busy[worker] = false;
}

static void *run_jobs(void *unused) {
    for (int job = 0; job < 3000; job++) {
        tally t = {.threads = 1 + job % MOST_THREADS};
        const int count = job * 7 % MOST_ITEMS;
        pool_run(t.threads, count, TASK_WORK >> job % 4, visit, &t);
        for (int i = 0; i < MOST_ITEMS; i++)
            CHECK(t.visits[i] == (i < count));
    }
    return unused;
}

TEST(each_item_runs_once_even_with_two_callers) {
    pthread_t other;
    CHECK(pthread_create(&other, nullptr, run_jobs, nullptr) == 0);
    run_jobs(nullptr);
    pthread_join(other, nullptr);
}

/* The caller's item waits for another thread to take the other one. */
static void meet(void *shared, [[maybe_unused]] int64_t first, [[maybe_unused]] int64_t end, int worker) {
    atomic_bool *joined = shared;
    if (worker != 0)
        *joined = true;
    for (int wait = 0; wait < PATIENCE && !*joined; wait++)
        usleep(1000);
}

static bool a_worker_joins(void) {
    atomic_bool joined = false;
    pool_run(2, 2, INT32_MAX, meet, &joined);
    return joined;
}

static int awake_workers(void) {
    int awake = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (const struct dirent *task; tasks && (task = readdir(tasks));) {
        char path[PATH_MAX], line[256];
        (void)snprintf(path, sizeof path, "/proc/self/task/%s/stat", task->d_name);
        FILE *file = fopen(path, "r");
        awake += file && fgets(line, sizeof line, file) && strstr(line, "(neap) R");
        if (file)
            (void)fclose(file);
    }
    return CHECK(tasks && closedir(tasks) == 0) ? awake : 0;
}

TEST(idle_workers_sleep_and_wake_again) {
    CHECK(a_worker_joins());
    for (int wait = 0; wait < PATIENCE && awake_workers() > 0; wait++)
        usleep(1000);
    CHECK(awake_workers() == 0);
    CHECK(a_worker_joins());
}

/* ThreadSanitizer cannot start threads in the child of a threaded process. */
#ifndef __SANITIZE_THREAD__
TEST(a_forked_child_gets_a_pool_of_its_own) {
    CHECK(a_worker_joins());
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        neap_tensor *ones = must_call(context, "ones", ARGS(SHAPE(1 << 20)));
        _exit(!a_worker_joins() || take_real(must_call(context, "sum", ARGS(neap_arg(ones)))) != 1 << 20);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(a_worker_joins());
}
#endif

/* NULL removes the file. */
static void put(const char *root, const char *name, const char *text) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", root, name);
    FILE *file = text ? fopen(path, "w") : nullptr;
    CHECK(text ? file && fputs(text, file) >= 0 && fclose(file) == 0 : remove(path) == 0);
}

TEST(the_tightest_cgroup_quota_counts) {
    char root[] = "/tmp/neap-cgroup-XXXXXX", group[PATH_MAX];
    CHECK(mkdtemp(root) != nullptr);
    (void)snprintf(group, sizeof group, "%s/game", root);
    CHECK(mkdir(group, 0700) == 0);
    put(group, "cpu.max", "max 100000\n");
    CHECK(cgroup_cores(root, "/game") == INT_MAX);
    put(root, "cpu.max", "250000 100000\n");
    CHECK(cgroup_cores(root, "/game") == 3);
    put(group, "cpu.cfs_quota_us", "50000\n");
    put(group, "cpu.cfs_period_us", "100000\n");
    CHECK(cgroup_cores(root, "/game") == 1);
    const char *const made[] = {
        "game/cpu.max", "game/cpu.cfs_quota_us", "game/cpu.cfs_period_us", "game", "cpu.max", ""};
    for (size_t i = 0; i < sizeof made / sizeof *made; i++)
        put(root, made[i], nullptr);
}
