/*
 * A running process as /proc shows it from outside: its threads, their states and their signals.
 * Any user may read this much, and all of it may have changed by the time it is used.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "backtracer/base/buffer.h"
#include "protocol/sleeping_call.h"

enum {
    THREADS_MAX = 50000
};

struct task {
    pid_t tid;
    pid_t pid;
    pid_t inner_tid, inner_pid; /* as its own PID namespace numbers them */
    pid_t parent, tracer;
    char state;                                                      /* the letter that ps shows */
    uint64_t pending, pending_for_process, blocked, ignored, caught; /* SIGNAL_BITs */
    bool shows_signals; /* if not, as under gVisor, those sets are unknown */
    uint64_t switches;  /* how often it has left a CPU. It stands still while the thread sleeps */
    uint64_t voluntary_switches;
    bool is_filtered;      /* by seccomp */
    uint32_t filter_count; /* 0 before Linux 5.9 */
    bool has_no_new_privileges;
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

/* Of the threads that have not exited, the oldest. */
bool task_read_first(struct task *task, pid_t pid);

/* From the text of a thread's `status`. */
bool task_parse(struct task *task, const char *status);

/* False if it is in no system call, is running, or we may not see. */
bool task_read_call(const struct task *task, struct sleeping_call *call);

enum descriptor_kind {
    DESCRIPTOR_FILE,  /* or a named pipe, which we cannot tell from one */
    DESCRIPTOR_PIPE,  /* or an eventfd and its like. None has a timeout */
    DESCRIPTOR_TIMED, /* a socket or a device may have one. So may what we cannot see */
};

/* Of the descriptor that is the call's first argument. */
enum descriptor_kind task_descriptor_kind(const struct task *task,
                                          const struct sleeping_call *call);

/* Each takes the name of a file in the thread's directory. The first returns a descriptor or -1. */
int task_open(const struct task *task, const char *name, int flags);

/* Returns 0 or an errno, as buffer_read() does. */
int task_read_file(const struct task *task, const char *name, struct buffer *text);

/* How far Yama restricts ptrace, from 0 for not at all to 3. */
int yama_scope(void);
