/*
 * A running process as /proc shows it from outside: its threads, their states and their signals.
 * Any user may read this much, and all of it may have changed by the time it is used.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "backtracer/util/buffer.h"

struct task {
    pid_t tid;
    pid_t pid;
    pid_t inner_tid, inner_pid; /* as its own PID namespace numbers them */
    pid_t tracer;
    char state;                                 /* the letter that ps shows */
    uint64_t pending, blocked, ignored, caught; /* SIGNAL_BITs */
};

/* The threads that have not exited, in the order of their creation. Zeroed, it is empty. */
struct tasks {
    struct task *all;
    size_t count;
    size_t capacity;
};

/* In place of what it held. */
void tasks_read(struct tasks *tasks, pid_t pid);
void tasks_deinit(struct tasks *tasks);

/* False if the process has no such thread. */
bool task_read(struct task *task, pid_t pid, pid_t tid);

/* Each takes the name of a file in the thread's directory. The first returns a descriptor or -1. */
int task_open(const struct task *task, const char *name, int flags);

/* Returns 0 or an errno, as buffer_read() does. */
int task_read_file(const struct task *task, const char *name, struct buffer *text);
