/*
 * Holds the threads of a process still with ptrace, but for those that are best left asleep. It
 * sends the process no signal.
 *
 * The tracing is done by a thread of its own. A tracee that never stops cannot be detached, but the
 * kernel lets go of it when that thread ends.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

#include "backtracer/base/deadline.h"
#include "backtracer/target/ptrace/tracee.h"
#include "backtracer/target/target.h"

struct tracer {
    pid_t pid;
    struct deadline deadline; /* at which it lets go, even if nobody asks */
    struct tracee_rules rules;
    pthread_t thread;
    sem_t has_stopped, may_resume;
    sigset_t callers_mask;
    struct tasks tasks;
    struct tracee *held;
    size_t held_count, held_capacity;

    /* These are settled once tracer_stop() has returned. */
    struct threads stopped;
    struct task representative; /* a thread that is stopped, or else one that is asleep */
    size_t asleep;
    size_t missed; /* threads that should have stopped */
    int error;
};

/* NULL, with `errno` set, if the process cannot be held. `libc` is as in struct tracee_rules. */
struct tracer *tracer_stop(pid_t pid, struct span libc, struct deadline deadline);

/* Lets the process run on, and frees the tracer, which may be NULL. */
void tracer_resume(struct tracer *tracer);
