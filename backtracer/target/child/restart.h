/*
 * The kernel discards a signal that a thread ignores, unless the thread is traced. Then the signal
 * wakes it, and calls such as epoll_wait() fail with EINTR. This puts the thread back into its
 * call.
 *
 * Nothing tells how long it had slept, so a timeout starts afresh at the first such signal. From
 * then on the call is followed, so that a stream of them cannot put its end off for ever.
 */
#pragma once

#include "backtracer/target/ptrace/tracee.h"

/* Of one thread. Zeroed, it has no call. */
struct restart {
    enum restart_stage {
        RESTART_NONE,
        RESTART_ENTERING,
        RESTART_INSIDE,
        RESTART_INTERRUPTED, /* once more. Its signal comes next */
    } stage;
    struct sleeping_call call; /* as the program made it */
    int64_t began_ns;
    unsigned count;
};

/* Whether the thread must be resumed with PTRACE_SYSCALL. */
static inline bool restart_is_under_way(const struct restart *restart)
{
    return restart->stage == RESTART_ENTERING || restart->stage == RESTART_INSIDE;
}

/* The thread has stopped to take this signal, which is 0 if we drop it. */
void restart_see_signal(struct restart *restart, pid_t tid, int signal);

/* It has stopped at the entry or the exit of a call. */
void restart_see_call(struct restart *restart, pid_t tid);
