/* The process's worker threads. */
#ifndef NEAP_CORE_POOL_H
#define NEAP_CORE_POOL_H

#include "kernels/kernel.h"

/* About 100 microseconds. Less is done before a sleeping worker could help. */
constexpr double WAKING_WORK = 0x1p20;

/* Runs items 0..count-1, each `item_work` long, on the caller and up to threads-1 workers. It cannot fail: if
 * the pool is busy or no thread can be started, the caller does it all. */
void pool_run(int threads, int64_t count, int64_t item_work, kernel_task task, void *job);

void pool_run_range(int threads, int64_t first, int64_t end, int64_t item_work, kernel_task task, void *job);

/* Between these, any job is worth waking the workers for, and they do not go back to sleep. */
void pool_hold(void);
void pool_let_go(void);

/* For the child of a fork, which has none of the workers. */
void pool_forget_workers(void);

#endif
