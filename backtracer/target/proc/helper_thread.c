#include "backtracer/target/proc/helper_thread.h"

#include <signal.h>
#include <unistd.h>

#include "backtracer/base/guard.h"
#include "backtracer/target/proc/own_filter.h"

enum {
    STACK_SIZE = 256 << 10
};

static bool start(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    sigset_t blocked, before;
    sigfillset(&blocked);
    guard_remove_fault_signals(&blocked);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int error = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return !error;
}

static void *mark(void *has_run)
{
    *(bool *)has_run = true;
    return NULL;
}

/* A filter may kill the new thread alone. */
static void try_thread(void)
{
    bool has_run = false;
    pthread_t thread;
    if (!start(&thread, mark, &has_run) || pthread_join(thread, NULL) != 0 || !has_run)
        _exit(1);
}

bool helper_thread_is_safe(void)
{
    static bool was_tried, is_safe;
    if (!was_tried)
        is_safe = own_filter_spares((struct trial_call){"pthread_create", .make = try_thread});
    was_tried = true;
    return is_safe;
}

bool helper_thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
    return helper_thread_is_safe() && start(thread, run, argument);
}
