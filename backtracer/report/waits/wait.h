/* What a thread sleeps in, and on what. What is unknown is NULL or zero. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backtracer/base/arena.h"

enum wait_kind {
    WAIT_UNKNOWN,
    /* A descriptor, or a path that is being opened. */
    WAIT_FILE,
    WAIT_PIPE,
    WAIT_TERMINAL,
    WAIT_DEVICE,
    WAIT_SOCKET,
    WAIT_EVENT,       /* an eventfd or its like, which `type` names */
    WAIT_DESCRIPTORS, /* any of several */
    WAIT_FILE_LOCK,

    WAIT_SLEEP,
    WAIT_SIGNAL,
    WAIT_CHILD,

    /* A futex. */
    WAIT_JOIN,
    WAIT_MUTEX,
    WAIT_MONITOR,
    WAIT_RWLOCK,
    WAIT_CONDITION,
    WAIT_SEMAPHORE,
    WAIT_BARRIER,
};

struct report_wait {
    const char *call;
    enum wait_kind kind;
    const char *type; /* a socket's protocol, a file lock's family, or what an event is */
    bool has_descriptor;
    int32_t descriptor;
    const char *path;
    int32_t tid; /* the thread that holds the lock, or is being joined */
    int32_t pid; /* the process that holds the file lock, or the child */
    const char *process_name;
    bool is_held_by_readers;
    bool is_timed; /* known only of a futex */
    /* All of it but the descriptor's number, which would set a pool's threads apart. */
    const char *summary;
};

extern const char *const wait_kind_names[WAIT_BARRIER + 1];

/* Of a futex's kind, such as "a mutex". */
const char *wait_noun(enum wait_kind kind);

/* Words to follow "sleeping in". They end with `tid`, if there is one. */
const char *wait_summarize(const struct report_wait *wait, struct arena *arena);
