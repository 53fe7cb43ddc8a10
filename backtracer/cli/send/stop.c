#include "backtracer/cli/send/stop.h"

#include <signal.h>
#include <time.h>

#include "backtracer/base/macros.h"

enum {
    LAST_WORK_MS = 3000
};

static sigset_t stopping_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    /* A shell has a background job ignore it, and blocking would undo that. */
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGINT);
    return signals;
}

void stop_init(struct stop *stop)
{
    *stop = (struct stop){.deadline = DEADLINE_NEVER};
    sigset_t signals = stopping_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL); /* see unwind/libunwind_calls.c */
    signal(SIGPIPE, SIG_IGN);
}

void stop_sleep(struct stop *stop, struct deadline until)
{
    sigset_t signals = stopping_signals();
    int64_t left = MAX(until.at_ns - monotonic_ns(), 0);
    struct timespec timeout = {left / NS_PER_SECOND, left % NS_PER_SECOND};
    if (sigtimedwait(&signals, NULL, &timeout) < 0)
        return;
    stop->deadline = deadline_after(monotonic_ns(), stop->is_requested ? 0 : LAST_WORK_MS);
    stop->is_requested = true;
}

bool stop_is_due(struct stop *stop)
{
    stop_sleep(stop, (struct deadline){0});
    return deadline_passed(stop->deadline);
}
