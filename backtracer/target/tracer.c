#include "backtracer/target/tracer.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>

#include "backtracer/util/address_table.h"
#include "backtracer/util/alloc.h"

enum {
    PATIENCE_MS = 500, /* for a thread that is deep in the kernel */
    POLL_INTERVAL_US = 100
};

static void add_record(struct tracer *tracer, const struct task *task)
{
    struct wire_thread record = {.tid = task->inner_tid};
    if (!tracer_read_registers(task->tid, &record))
        return;
    AUTO_BUFFER struct buffer name = {0};
    if (task_read_file(task, "comm", &name) == 0 && name.length)
        memcpy(record.name, name.bytes, MIN(name.length - 1, sizeof record.name - 1));
    struct thread_records *records = &tracer->records;
    records->records =
        alloc_grow(records->records, &records->capacity, records->count + 1, sizeof record);
    records->records[records->count++] = record;
    tracer->witness = *task;
}

/*
 * A thread may stop on its way to handle a signal. WNOWAIT leaves that signal with it, so it is
 * delivered however we end, even by SIGKILL.
 */
static void await_stop(struct tracer *tracer, const struct task *task, struct deadline deadline)
{
    siginfo_t info = {0};
    int events = WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL;
    while (waitid(P_PID, (id_t)task->tid, &info, events) == 0 && !info.si_pid) {
        if (deadline_passed(deadline)) {
            tracer->missed++;
            return;
        }
        usleep(POLL_INTERVAL_US);
    }
    if (info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED)
        add_record(tracer, task);
}

/* Leaves in `tasks` those that it has seized just now. */
static void seize_new(struct tracer *tracer, struct tasks *tasks, struct address_table *seen)
{
    size_t kept = 0;
    for (size_t i = 0; i < tasks->count; i++) {
        struct task task = tasks->all[i];
        if (address_table_get(seen, (uint64_t)task.tid))
            continue;
        address_table_put(seen, (uint64_t)task.tid, tracer);
        if (ptrace(PTRACE_SEIZE, task.tid, 0, 0) == 0) {
            ptrace(PTRACE_INTERRUPT, task.tid, 0, 0);
            tasks->all[kept++] = task;
        } else if (errno != ESRCH) {
            tracer->error = errno;
            tracer->missed++;
        }
    }
    tasks->count = kept;
}

/* A running thread may create another, so only a pass that finds no new one is final. */
static void stop_all(struct tracer *tracer)
{
    CLEANUP(tasks_deinit) struct tasks tasks = {0};
    CLEANUP(address_table_deinit) struct address_table seen = {0};
    struct deadline limit = deadline_share(tracer->deadline, 50);
    size_t known;
    do {
        known = seen.count;
        tasks_read(&tasks, tracer->pid);
        seize_new(tracer, &tasks, &seen);
        struct deadline patience = deadline_after(monotonic_ns(), PATIENCE_MS);
        patience.at_ns = MIN(patience.at_ns, limit.at_ns);
        for (size_t i = 0; i < tasks.count; i++)
            await_stop(tracer, &tasks.all[i], patience);
    } while (seen.count > known && (tracer->records.count || !tracer->error) &&
             !deadline_passed(limit));
}

/* Our end detaches every thread, each with the signal that it was about to handle. */
static void *trace(void *argument)
{
    struct tracer *tracer = argument;
    stop_all(tracer);
    sem_post(&tracer->has_stopped);
    TEMP_FAILURE_RETRY(sem_wait(&tracer->may_resume));
    return NULL;
}

struct tracer *tracer_stop(pid_t pid, struct deadline deadline)
{
    struct tracer *tracer = alloc_zeroed(1, sizeof *tracer);
    *tracer = (struct tracer){pid, deadline};
    sem_init(&tracer->has_stopped, 0, 0);
    sem_init(&tracer->may_resume, 0, 0);
    int error = pthread_create(&tracer->thread, NULL, trace, tracer);
    if (error) {
        free(tracer);
        errno = error;
        return NULL;
    }
    /* An exec can block the tracer for good. It is then left behind, until we exit. */
    struct timespec until = {deadline.at_ns / NS_PER_SECOND, deadline.at_ns % NS_PER_SECOND};
    if (TEMP_FAILURE_RETRY(sem_clockwait(&tracer->has_stopped, CLOCK_MONOTONIC, &until)) != 0)
        return NULL;
    if (tracer->records.count)
        return tracer;
    error = tracer->error ? tracer->error : tracer->missed ? ETIMEDOUT : ESRCH;
    tracer_resume(tracer);
    errno = error;
    return NULL;
}

void tracer_resume(struct tracer *tracer)
{
    if (!tracer)
        return;
    sem_post(&tracer->may_resume);
    pthread_join(tracer->thread, NULL);
    free(tracer->records.records);
    free(tracer);
}
