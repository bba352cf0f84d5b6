/* The process's worker threads. */
#ifndef NEAP_CORE_POOL_H
#define NEAP_CORE_POOL_H

#include "kernels/kernel.h"

/* Runs items 0..count-1, each `item_work` long, on the caller and up to threads-1 workers. It cannot fail: if
 * the pool is busy or no thread can be started, the caller does it all. */
void pool_run(int threads, int64_t count, int64_t item_work, kernel_task task, void *job);

/* For the child of a fork, which has none of the workers. */
void pool_forget_workers(void);

#endif
