/* The threads of this process, and what the kernel says about one of them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/sleeping_call.h"

/* False if /proc could not list them, and only those that the hook saw created were visited. */
bool thread_list_visit(void (*visit)(int32_t tid, void *argument), void *argument);

enum thread_activity {
    THREAD_UNKNOWN,
    THREAD_EXITED,
    THREAD_ASLEEP,
    THREAD_RUNNING
};

enum thread_activity thread_list_inspect(int32_t tid, uint64_t *blocked_signals);

/* False unless it sleeps in a system call, and the process is dumpable and so may look. */
bool thread_list_read_call(int32_t tid, struct sleeping_call *call);
