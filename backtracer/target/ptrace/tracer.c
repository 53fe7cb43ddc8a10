#include "backtracer/target/ptrace/tracer.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "backtracer/base/address_table.h"
#include "backtracer/base/alloc.h"
#include "backtracer/target/proc/own_filter.h"

enum {
    PATIENCE_MS = 500, /* for a thread that is deep in the kernel */
    POLL_INTERVAL_US = 100,
    WATCH_MS = 20,
    REAP_INTERVAL_MS = 5,
    STACK_SIZE = 256 * 1024,
};

/* gVisor gives a ptrace stop as a death by the low byte of its wait status. */
static bool is_stop(const siginfo_t *event)
{
    return event->si_code == CLD_TRAPPED || event->si_code == CLD_STOPPED ||
           (event->si_code == CLD_KILLED && WIFSTOPPED(event->si_status));
}

/* A thread that ends stays a zombie until its tracer waits for it, and an exec waits for that. */
static void reap_dead(void)
{
    for (;;) {
        siginfo_t info = {0};
        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0 || !info.si_pid ||
            is_stop(&info))
            return;
        waitpid(info.si_pid, NULL, WNOHANG | __WALL);
    }
}

static bool await_post(sem_t *semaphore, struct deadline deadline)
{
    do {
        int64_t ns = deadline_after(monotonic_ns(), REAP_INTERVAL_MS).at_ns;
        struct timespec until = {ns / NS_PER_SECOND, ns % NS_PER_SECOND};
        if (sem_clockwait(semaphore, CLOCK_MONOTONIC, &until) == 0)
            return true;
        reap_dead();
    } while (!deadline_passed(deadline));
    return false;
}

enum habit {
    HABIT_UNKNOWN,
    HABIT_PLAIN,
    HABIT_FRAGILE, /* see tracee_is_fragile() */
    /* It is often found running, yet inside its call, which a stop would cut short. */
    HABIT_STREAMING,
};

static enum habit habit_of(const struct task *task)
{
    struct sleeping_call call;
    if (!task_read_call(task, &call))
        return HABIT_UNKNOWN;
    if (sleeping_call_kind(&call) == SLEEP_TRANSFERRING && task->state != 'T' &&
        task_descriptor_kind(task, &call) != DESCRIPTOR_FILE)
        return HABIT_STREAMING;
    return tracee_is_fragile(&call) ? HABIT_FRAGILE : HABIT_PLAIN;
}

/* Before any thread stops, this gives each a moment to show what call it sleeps in. */
static void watch(const struct tracer *tracer, enum habit *habits)
{
    struct deadline limit = deadline_after(monotonic_ns(), WATCH_MS);
    limit.at_ns = MIN(limit.at_ns, deadline_share(tracer->deadline, 10).at_ns);
    for (;; usleep(POLL_INTERVAL_US)) {
        bool has_unknown = false;
        for (size_t i = 0; i < tracer->tasks.count; i++) {
            if (habits[i] == HABIT_UNKNOWN)
                habits[i] = habit_of(&tracer->tasks.all[i]);
            has_unknown |= habits[i] == HABIT_UNKNOWN;
        }
        if (!has_unknown || deadline_passed(limit))
            return;
    }
}

static void interrupt(struct tracer *tracer, const struct task *task, enum habit habit)
{
    struct tracee tracee = {*task, habit == HABIT_FRAGILE};
    if (habit == HABIT_STREAMING || !tracee_may_be_stopped(&tracee, &tracer->rules)) {
        tracer->asleep++;
        return;
    }
    tracer->held =
        alloc_grow(tracer->held, &tracer->held_capacity, tracer->held_count + 1, sizeof tracee);
    if (ptrace(PTRACE_SEIZE, task->tid, 0, 0) == 0) {
        ptrace(PTRACE_INTERRUPT, task->tid, 0, 0);
        tracer->held[tracer->held_count++] = tracee;
        return;
    }
    /* A thread that is ending gives EPERM too. */
    int error = errno;
    struct task now;
    if (error != ESRCH && task_read(&now, task->pid, task->tid) && !strchr("ZX", now.state))
        tracer->error = error;
}

/*
 * Deals with a thread that was interrupted, and returns false if it has yet to stop. It may stop on
 * its way to a signal. WNOWAIT leaves that with it, so it is delivered even if we are killed.
 */
static bool collect(struct tracer *tracer, struct tracee *tracee, bool *is_held)
{
    siginfo_t info = {0};
    int events = WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL;
    if (waitid(P_PID, (id_t)tracee->task.tid, &info, events) == 0 && !info.si_pid)
        return false;
    if (!is_stop(&info) || ptrace(PTRACE_GETSIGINFO, tracee->task.tid, 0, &info) != 0)
        return true;
    tracee->signal = info.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_signo;
    *is_held = tracee_put_back(tracee, &tracer->rules);
    tracee->is_fragile |= tracee->fate == CALL_FAILED;
    if (!*is_held) {
        tracee_release(tracee);
        tracer->asleep++;
    }
    return true;
}

/* Those in `held` before `*stopped` have stopped. This adds to them, without waiting. */
static void collect_all(struct tracer *tracer, size_t *stopped)
{
    for (size_t i = *stopped; i < tracer->held_count;) {
        struct tracee tracee = tracer->held[i];
        bool is_held = false;
        if (!collect(tracer, &tracee, &is_held)) {
            i++;
        } else if (is_held) {
            tracer->held[i++] = tracer->held[*stopped];
            tracer->held[(*stopped)++] = tracee;
        } else {
            tracer->held[i] = tracer->held[--tracer->held_count];
        }
    }
}

/* `habits` go with the tasks, or are NULL. */
static void stop_new(struct tracer *tracer, const enum habit *habits, struct address_table *seen,
                     struct deadline limit)
{
    size_t stopped = tracer->held_count;
    size_t count = tracer->tasks.count;
    for (size_t turn = 0; turn < 2 * count && !tracer->error; turn++) {
        const struct task *task = &tracer->tasks.all[turn % count];
        enum habit habit = habits ? habits[turn % count] : HABIT_UNKNOWN;
        if ((turn < count && habit != HABIT_FRAGILE) ||
            address_table_get(seen, (uint64_t)task->tid))
            continue;
        address_table_put(seen, (uint64_t)task->tid, tracer);
        interrupt(tracer, task, habit);
        if (seen->count % MEMORY_BATCH_MAX == 0)
            collect_all(tracer, &stopped);
    }
    limit.at_ns = MIN(limit.at_ns, deadline_after(monotonic_ns(), PATIENCE_MS).at_ns);
    for (collect_all(tracer, &stopped); stopped < tracer->held_count && !deadline_passed(limit);
         collect_all(tracer, &stopped))
        usleep(POLL_INTERVAL_US);
    tracer->missed += tracer->held_count - stopped;
    tracer->held_count = stopped;
}

/* A running thread may create another, so only a pass that finds no new one is final. */
static void stop_all(struct tracer *tracer)
{
    CLEANUP(address_table_deinit) struct address_table seen = {0};
    struct deadline limit = deadline_share(tracer->deadline, 50);
    AUTO_FREE enum habit *habits = alloc_zeroed(tracer->tasks.count, sizeof *habits);
    watch(tracer, habits);
    stop_new(tracer, habits, &seen, limit);
    for (size_t known = 0; seen.count != known && !tracer->error && !deadline_passed(limit);) {
        known = seen.count;
        tasks_read(&tracer->tasks, tracer->pid);
        stop_new(tracer, NULL, &seen, limit);
    }
    if (tracer->tasks.count)
        tracer->representative = tracer->tasks.all[0];
}

static void add_stopped(struct tracer *tracer, const struct tracee *tracee)
{
    const struct task *task = &tracee->task;
    struct thread thread = {.tid = task->inner_tid,
                            .letter = task->state,
                            .has_call_number = tracee->call.pc,
                            .call_number = (int32_t)tracee->call.number};
    if (!tracee_read_registers(task->tid, &thread))
        return;
    thread.vectors = tracee_read_vectors(task->tid, &tracer->stopped.arena);
    AUTO_BUFFER struct buffer name = {0};
    if (task_read_file(task, "comm", &name) == 0 && name.length)
        memcpy(thread.name, name.bytes, MIN(name.length - 1, sizeof thread.name - 1));
    *threads_add(&tracer->stopped) = thread;
    tracer->representative = *task;
}

/*
 * A signal for the process goes to the main thread if it can. One that came during the stop goes
 * to whichever runs first, and would then not interrupt the main thread's sleep.
 */
static bool is_due_a_signal(const struct tracee *tracee, char state)
{
    struct task now;
    return tracee->task.tid == tracee->task.pid &&
           task_read(&now, tracee->task.pid, tracee->task.tid) && now.state == state &&
           (now.pending_for_process & now.caught & ~now.blocked);
}

static void release_all(struct tracer *tracer)
{
    struct deadline limit = deadline_after(monotonic_ns(), PATIENCE_MS);
    for (size_t i = 0; i < tracer->held_count; i++) {
        struct tracee *tracee = &tracer->held[i];
        if (!is_due_a_signal(tracee, 't'))
            continue;
        tracee_release(tracee);
        while (is_due_a_signal(tracee, 'R') && !deadline_passed(limit))
            usleep(POLL_INTERVAL_US);
        *tracee = tracer->held[--tracer->held_count];
    }
    for (int fragile = false; fragile <= true; fragile++) {
        for (size_t i = 0; i < tracer->held_count; i++) {
            if (tracer->held[i].is_fragile == fragile)
                tracee_release(&tracer->held[i]);
        }
    }
}

static void *trace(void *argument)
{
    struct tracer *tracer = argument;
    stop_all(tracer);
    for (size_t i = 0; i < tracer->held_count; i++)
        add_stopped(tracer, &tracer->held[i]);
    sem_post(&tracer->has_stopped);
    await_post(&tracer->may_resume, tracer->deadline);
    release_all(tracer);
    return NULL;
}

static void destroy(struct tracer *tracer)
{
    pthread_sigmask(SIG_SETMASK, &tracer->callers_mask, NULL);
    tasks_deinit(&tracer->tasks);
    free(tracer->held);
    threads_deinit(&tracer->stopped);
    free(tracer);
}

static int start_thread(struct tracer *tracer)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int error = pthread_create(&tracer->thread, &attributes, trace, tracer);
    pthread_attr_destroy(&attributes);
    return error;
}

struct tracer *tracer_stop(pid_t pid, struct span libc, struct deadline deadline)
{
    struct tracer *tracer = alloc_zeroed(1, sizeof *tracer);
    *tracer = (struct tracer){pid, deadline, {libc}};
    sem_init(&tracer->has_stopped, 0, 0);
    sem_init(&tracer->may_resume, 0, 0);
    sleep_clock_init(&tracer->rules.clock);
    bool is_spared = own_filter_spares((struct trial_call)TRIAL_CALL(restart_syscall, 0));
    tasks_read(&tracer->tasks, pid);
    tracer->rules.may_restart = is_spared && own_filter_covers(&tracer->tasks, false);

    /* We must not end between a stop and its mending, nor be suspended while the process is. */
    sigset_t blocked;
    sigfillset(&blocked);
    pthread_sigmask(SIG_BLOCK, &blocked, &tracer->callers_mask);
    int error = start_thread(tracer);
    if (error) {
        destroy(tracer);
        errno = error;
        return NULL;
    }
    /* The tracer may be stuck in the kernel. It is then left behind, until we exit. */
    bool has_stopped = await_post(&tracer->has_stopped, deadline);
    blocked = tracer->callers_mask;
    sigaddset(&blocked, SIGTSTP);
    sigaddset(&blocked, SIGTTOU);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    error = has_stopped ? tracer->error : ETIMEDOUT;
    if (!error && (tracer->stopped.count || tracer->asleep || tracer->missed))
        return tracer;
    if (has_stopped)
        tracer_resume(tracer);
    errno = error ? error : ESRCH;
    return NULL;
}

void tracer_resume(struct tracer *tracer)
{
    if (!tracer)
        return;
    sem_post(&tracer->may_resume);
    pthread_join(tracer->thread, NULL);
    destroy(tracer);
}
