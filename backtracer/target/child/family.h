/*
 * A child that we trace for all its life, with its threads and descendants.
 *
 * Every signal is passed on at once, so the kernel alone decides which is fatal. When one is, each
 * thread of the process stops on its way out with the memory still whole. A process that is held
 * there is past saving: whatever becomes of us, it dies as it would have.
 */
#pragma once

#include <signal.h>
#include <sys/queue.h>

#include "backtracer/base/deadline.h"
#include "backtracer/target/child/restart.h"

enum {
    FAMILY_BUCKETS = 1024
};

/* Opened while a process is young. Once it has dropped root or is not dumpable, they cannot be. */
struct process_files {
    int memory, map, auxiliary_vector;
};

/* A signal of those that get a report, as a thread took it. */
struct taken_signal {
    struct signal_info signal;
    struct registers registers;
    uint64_t thread_pointer;
    uint64_t turn; /* among all of them */
};

/* A thread. One that has only ever run has no record. */
struct member {
    LIST_ENTRY(member) link;
    pid_t tid;
    pid_t held_for; /* its process, while it is held at its exit */
    bool has_files; /* only the first thread of a process does */
    struct process_files files;
    struct taken_signal last, earlier;
    struct restart restart;
};

/* A process that is dying in a way that may deserve a report. */
struct death {
    LIST_ENTRY(death) link;
    pid_t pid;
    int status; /* as wait() will give it */
    int64_t monotonic_ns;
    bool is_complete; /* every thread that will stop has done so */
    bool has_missed_threads;
    bool is_out_of_memory; /* the listener says */
};

enum signal_fate {
    SIGNAL_PASSES,
    SIGNAL_IS_CHANGED,
    SIGNAL_IS_DROPPED
};

/* Each has `owner` as its first argument. */
struct family_listener {
    /* A thread has been killed. Memory may be so short that nothing can be done before this. */
    void (*sees_kill)(void *owner);
    bool (*wants_kill)(void *owner, struct death *death);
    /* The process is held until family_release(). */
    void (*takes_death)(void *owner, struct death *death);
    /* Before a thread takes a signal. It may change `info`. */
    enum signal_fate (*sees_signal)(void *owner, pid_t tid, siginfo_t *info);
    void *owner;
};

struct family {
    /* Set by the caller, who zeroes the rest. */
    uint64_t signals; /* that get a report */
    struct family_listener listener;
    size_t files_left; /* for how many more processes there are descriptors */

    LIST_HEAD(, member) members[FAMILY_BUCKETS];
    LIST_HEAD(, death) deaths;
    uint64_t turns;
};

/* Begins to trace a child of ours. False if we cannot, and then `why` says so. */
bool family_adopt(pid_t child, struct buffer *why);

/* Takes what waitpid() with __WALL has said of any thread, and lets it go on if it should. */
void family_handle(struct family *family, pid_t tid, int status);

/* The signal, if that status says that the thread has stopped as its job does. Or else 0. */
int family_stop_signal(pid_t tid, int status);

/* Hands over the deaths that are complete. True if others are not, and this must be called soon. */
bool family_gather(struct family *family);

/* Lets the process die, and frees `death`. */
void family_release(struct family *family, struct death *death);

/* NULL if the thread has no record. */
struct member *family_find(const struct family *family, pid_t tid);

/* The process that a thread belongs to, or 0. */
pid_t family_process_of(pid_t tid);

/* What cannot be opened is -1. */
struct process_files process_files_open(const struct task *task);

/* Of a dying process, the one thread that the fatal signal went to, if that is one with a core. */
bool task_dumps_core(const struct task *task);
