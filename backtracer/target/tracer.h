/*
 * Holds the threads of a process still with ptrace, and sends it no signal.
 *
 * The tracing is done by a thread of its own. A tracee that never stops cannot be detached, but the
 * kernel lets go of it when that thread ends.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "backtracer/target/target.h"
#include "backtracer/target/tasks.h"
#include "backtracer/util/deadline.h"

struct tracer {
    pid_t pid;
    struct deadline deadline;
    pthread_t thread;
    sem_t has_stopped, may_resume;

    /* These are settled once tracer_stop() has returned. */
    struct thread_records records;
    struct task witness; /* a thread that is stopped */
    size_t missed;       /* threads that are not */
    int error;
};

/* NULL, with `errno` set, if no thread could be stopped. */
struct tracer *tracer_stop(pid_t pid, struct deadline deadline);

/* Lets the process run on, and frees the tracer, which may be NULL. */
void tracer_resume(struct tracer *tracer);

/* Of a thread that the caller has stopped. Each CPU has it in its own arch_*.c. */
bool tracer_read_registers(pid_t tid, struct wire_thread *record);
