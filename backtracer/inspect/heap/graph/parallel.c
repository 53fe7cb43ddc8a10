#include "backtracer/inspect/heap/graph/parallel.h"

#include <limits.h>
#include <sched.h>
#include <sys/syscall.h>

#include "backtracer/base/guard.h"
#include "backtracer/target/proc/helper_thread.h"
#include "backtracer/target/proc/own_filter.h"

enum {
    SIZE_WORTH_A_THREAD = 100000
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
    static int count;
    cpu_set_t cpus;
    if (!count) {
        bool is_known = own_filter_spares((struct trial_call)TRIAL_CALL(sched_getaffinity, -1)) &&
                        sched_getaffinity(0, sizeof cpus, &cpus) == 0;
        count = is_known ? CPU_COUNT(&cpus) : INT_MAX;
    }
    return count > 1;
}

void parallel_run(struct parallel_work own, struct parallel_work other, size_t size)
{
    struct guarded_work here = {own}, there = {other};
    pthread_t thread;
    guard_catch_faults();
    if (size < SIZE_WORTH_A_THREAD || !has_second_cpu() ||
        !helper_thread_start(&thread, run_guarded, &there)) {
        other.run(other.argument);
        own.run(own.argument);
        return;
    }
    run_guarded(&here);
    pthread_join(thread, NULL);
    if (here.outcome != GUARD_FINISHED || there.outcome != GUARD_FINISHED)
        guard_abandon(here.outcome != GUARD_FINISHED ? here.outcome : there.outcome);
}
