/*
 * Two pieces of work on two CPUs. The thread is gone on return, so a later fork is safe.
 *
 * A failure of either abandons the caller's step (see guard.h), once both have ended.
 */
#pragma once

#include <stddef.h>

struct parallel_work {
    void (*run)(void *argument);
    void *argument;
};

/*
 * `other` must not allocate, since malloc would reserve an arena for its thread, nor wait for
 * `own`: they run in turn if `size`, in nodes and edges, is small or there can be no thread.
 */
void parallel_run(struct parallel_work own, struct parallel_work other, size_t size);
