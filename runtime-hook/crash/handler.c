#include "runtime-hook/crash/handler.h"

#include <stdalign.h>

#include "runtime-hook/crash/backstop.h"
#include "runtime-hook/crash/death.h"
#include "runtime-hook/crash/files.h"
#include "runtime-hook/crash/incident.h"
#include "runtime-hook/crash/own_lines.h"
#include "runtime-hook/crash/spawn.h"
#include "runtime-hook/crash/sys.h"
#include "runtime-hook/crash/thread_stop.h"

enum {
    REASON_MAX = 512
};

struct arrival {
    siginfo_t *info;
    ucontext_t *context;
};

/*
 * The process that is reporting, and the one whose parking list is open. They are pids, not flags,
 * because a forked child inherits them and a vfork child shares them.
 */
static _Atomic int32_t reporting_pid;
static _Atomic int32_t parking_pid;

/* The stack that the signal came in on may be tiny: Rust gives its threads 8 KiB. */
RARELY_TOUCHED alignas(16) char crash_stack[96 * 1024];

static void report_crash(void *argument)
{
    const struct arrival *arrival = argument;
    struct incident incident;
    incident_init(&incident, arrival->info, arrival->context);
    atomic_store(&parking_pid, incident.context.pid);
    backstop_interrupt_from(incident.give_up_at, arrival->info->si_signo);
    files_allow_eviction();

    /* First of all, because a thread that runs on may call exit() and hide the crash. */
    incident.context.flags |= thread_stop_all(incident_step_limit(SECONDS(2)));
    incident_open_files(&incident);
    own_lines_write_headline(&incident);

    char storage[REASON_MAX];
    struct line reason = LINE_IN(storage);
    if (!spawn_backtracer(&incident, &reason))
        own_lines_write_fallback(&incident, reason.bytes);
    death_arrange(arrival->info, arrival->context);
}

void handler_on_fatal_signal(siginfo_t *info, ucontext_t *context)
{
    if (death_is_spared(info))
        return;

    /* We may have been called from a handler of the program's, under its mask. */
    sys_sigprocmask(SIG_SETMASK, ALL_SIGNALS, NULL);
    int32_t pid = sys_getpid();
    if (atomic_exchange(&reporting_pid, pid) == pid) {
        while (atomic_load(&parking_pid) != pid)
            sys_sleep(sys_now() + MILLISECONDS(1));
        parking_enter(context, WIRE_THREAD_ALSO_CRASHED);
    }
    struct arrival arrival = {info, context};
    arch_call_on_stack(crash_stack + sizeof crash_stack, report_crash, &arrival);
}
