#include "runtime-hook/signals/crash.h"

#include "runtime-hook/handoff/daemon.h"
#include "runtime-hook/handoff/spawn.h"
#include "runtime-hook/report/alarm.h"
#include "runtime-hook/report/death.h"
#include "runtime-hook/report/own_lines.h"
#include "runtime-hook/report/report.h"
#include "runtime-hook/report/report_lock.h"
#include "runtime-hook/signals/thread_stop.h"
#include "runtime-hook/sys/files.h"
#include "runtime-hook/sys/sandbox.h"
#include "runtime-hook/sys/sys.h"

/* A report that holds the report lock for longer is stuck, and we must still die on time. */
#define LOCK_TIMEOUT SECONDS(3)
#define DAEMON_TIMEOUT MILLISECONDS(500)

struct crash {
    siginfo_t *info;
    ucontext_t *context;
};

static void report_crash(void *argument)
{
    const struct crash *crash = argument;
    long clone_error = sandbox_try_calls();
    struct report report;
    report_init(&report, crash->context);
    wire_signal_init(&report.context.signal, crash->info, crash->context);
    alarm_interrupt_from(report.give_up_at, crash->info->si_signo);
    files_allow_eviction(true);
    report_measure_memory(&report);

    /* Early, because a thread that runs on may call exit() and hide the crash. */
    thread_stop_all(&report);
    report_read_names(&report);
    report_open_output(&report);
    own_lines_write_headline(&report);

    char reason[REASON_MAX];
    /* A daemon that is busy is still the best hope where no backtracer can be started. */
    int daemon = daemon_connect(&report);
    if (!daemon_serve(&report, &daemon, report_step_limit(DAEMON_TIMEOUT)) &&
        !spawn_backtracer(&report, clone_error, reason) &&
        !daemon_serve(&report, &daemon, report_after_deadline(&report, 0)))
        own_lines_write_fallback(&report, reason);
}

/* While another thread reports, we wait among the stopped: for ever if it has crashed too. */
static bool await_lock(const ucontext_t *context)
{
    int64_t until = report_step_limit(LOCK_TIMEOUT);
    while (!report_lock_try(LOCKED_FOR_CRASH)) {
        enum report_lock_use use = report_lock_use_here();
        if (use && use != LOCKED_BY_DYING &&
            stopped_threads_enter(context, WIRE_THREAD_ALSO_CRASHED))
            until = report_step_limit(LOCK_TIMEOUT);
        else if (sys_now() >= until)
            return false;
        else
            sys_sleep(MILLISECONDS(1) / 10);
    }
    return true;
}

void crash_on_fatal_signal(siginfo_t *info, ucontext_t *context)
{
    if (death_is_spared(info))
        return;

    /* We may have been called from a handler of the program's, under its mask. */
    sys_sigprocmask(SIG_SETMASK, ALL_SIGNALS, NULL);
    if (await_lock(context)) {
        report_lock_call_on_stack(report_crash, &(struct crash){info, context});
        stopped_threads_close(false);
        report_lock_release_dying();
    }
    death_arrange(info, context);
}
