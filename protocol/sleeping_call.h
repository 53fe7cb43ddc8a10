/*
 * The system call that a thread sleeps in, and what stopping the thread would do to it. A dump must
 * leave no trace, so whoever stops a thread either puts it back into its call or leaves it asleep.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    NUMBER_IO_URING_ENTER = 426 /* on every CPU; older headers lack it */
};

/* The fields are those of /proc's text, in its order. */
struct sleeping_call {
    int64_t number;
    uint64_t arguments[6];
    uint64_t sp;
    uint64_t pc; /* after the instruction that made the call */
};

enum sleep_kind {
    /* The kernel resumes it, or we know nothing of it. */
    SLEEP_OTHER,
    /* It fails with EINTR, and the same call again is as good as no interruption. */
    SLEEP_REPEATABLE,
    /* The kernel keeps its deadline for restart_syscall(2), until a handler returns. */
    SLEEP_RESTARTABLE,
    /* It fails with EINTR, and what was left of its timeout is lost. */
    SLEEP_TIMED_IN_MS,       /* the fourth argument is the timeout */
    SLEEP_TIMED_BY_TIMESPEC, /* an argument points to it */
    /* On a socket with a timeout it fails with EINTR, and a repeat starts that timeout afresh. */
    SLEEP_RECEIVING,
    /* Likewise; and once it has moved some bytes, it returns their count and not the rest. */
    SLEEP_TRANSFERRING,
};

/* From the text of /proc/PID/task/TID/syscall. False for a thread that is not in a call. */
bool sleeping_call_parse(struct sleeping_call *call, const char *text);

enum sleep_kind sleeping_call_kind(const struct sleeping_call *call);

/* Of the parts that a signal handler can see, to tell that it interrupted this call. Never 0. */
uint32_t sleeping_call_digest(const struct sleeping_call *call);
