/* The threads of this process, and what the kernel says about one of them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/sleeping_call.h"

/* False if /proc did not list them, and only those that the hook saw created were visited. */
bool thread_list_visit(bool may_list, void (*visit)(int32_t tid, void *argument), void *argument);

enum thread_activity {
    THREAD_UNKNOWN,
    THREAD_EXITED,
    THREAD_ASLEEP,
    THREAD_RUNNING
};

struct thread_status {
    uint64_t blocked_signals;
    enum thread_activity activity;
    uint32_t thread_count; /* of the whole process; 0 if unknown */
};

struct thread_status thread_list_inspect(int32_t tid);

/*
 * False if /proc does not tell, as in a process that is not dumpable. The call's number is negative
 * then, and also for a thread that does not sleep in one.
 */
bool thread_list_read_call(int32_t tid, struct sleeping_call *call);
