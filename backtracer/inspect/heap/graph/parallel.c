#include "backtracer/inspect/heap/graph/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

#include "backtracer/base/guard.h"
#include "backtracer/target/proc/own_filter.h"

enum {
    SIZE_WORTH_A_THREAD = 100000,
    STACK_SIZE = 256 << 10
};

struct guarded_work {
    struct parallel_work work;
    enum guard_outcome outcome;
};

static void *run_guarded(void *argument)
{
    struct guarded_work *guarded = argument;
    guarded->outcome = guard_run(guarded->work.run, guarded->work.argument);
    return NULL;
}

static bool has_second_cpu(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) != 0 || CPU_COUNT(&cpus) > 1;
}

static bool start_thread(pthread_t *thread, struct guarded_work *work)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    /* Signals that are sent to the process stay with the thread that expects them. */
    sigset_t blocked, before;
    sigfillset(&blocked);
    guard_remove_fault_signals(&blocked);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int error = pthread_create(thread, &attributes, run_guarded, work);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return !error;
}

static void mark(void *has_run)
{
    *(bool *)has_run = true;
}

/* A filter may kill the new thread alone. */
static void try_thread(void)
{
    bool has_run = false;
    struct guarded_work trial = {{mark, &has_run}};
    pthread_t thread;
    if (!has_second_cpu() || !start_thread(&thread, &trial) || pthread_join(thread, NULL) != 0 ||
        !has_run)
        _exit(1);
}

/* A filter that we inherited may kill for a new thread, and the whole report would be lost. */
static bool is_thread_safe_to_start(void)
{
    static bool was_tried, is_safe;
    if (!was_tried)
        is_safe = own_filter_spares((struct trial_call){"pthread_create", .make = try_thread});
    was_tried = true;
    return is_safe;
}

void parallel_run(struct parallel_work own, struct parallel_work other, size_t size)
{
    struct guarded_work here = {own}, there = {other};
    pthread_t thread;
    guard_catch_faults();
    if (size < SIZE_WORTH_A_THREAD || !is_thread_safe_to_start() || !has_second_cpu() ||
        !start_thread(&thread, &there)) {
        other.run(other.argument);
        own.run(own.argument);
        return;
    }
    run_guarded(&here);
    pthread_join(thread, NULL);
    if (here.outcome != GUARD_FINISHED || there.outcome != GUARD_FINISHED)
        guard_abandon(here.outcome != GUARD_FINISHED ? here.outcome : there.outcome);
}
