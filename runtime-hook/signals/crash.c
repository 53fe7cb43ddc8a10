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

/* A report that holds the turn for longer is stuck, and we must still die on time. */
#define TURN_PATIENCE SECONDS(3)
#define DAEMON_PATIENCE MILLISECONDS(500)

struct crash {
    siginfo_t *info;
    ucontext_t *context;
};

static void report_crash(void *argument)
{
    const struct crash *crash = argument;
    long clone_error = sandbox_try_calls();
    struct incident incident;
    incident_init(&incident, crash->context);
    wire_signal_init(&incident.context.signal, crash->info, crash->context);
    backstop_interrupt_from(incident.give_up_at, crash->info->si_signo);
    files_allow_eviction(true);
    incident_measure_memory(&incident);

    /* Early, because a thread that runs on may call exit() and hide the crash. */
    thread_stop_all(&incident);
    incident_read_names(&incident);
    incident_open_output(&incident);
    own_lines_write_headline(&incident);

    char reason[REASON_MAX];
    /* A daemon that is busy is still the best hope where no backtracer can be started. */
    int daemon = daemon_connect(&incident);
    if (!daemon_serve(&incident, &daemon, incident_step_limit(DAEMON_PATIENCE)) &&
        !spawn_backtracer(&incident, clone_error, reason) &&
        !daemon_serve(&incident, &daemon, incident_after_deadline(&incident, 0)))
        own_lines_write_fallback(&incident, reason);
}

/* While another thread reports, we wait among the stopped: for ever if it has crashed too. */
static bool await_turn(const ucontext_t *context)
{
    int64_t until = incident_step_limit(TURN_PATIENCE);
    while (!turn_try(TURN_CRASH)) {
        enum turn_use use = turn_use_here();
        if (use && use != TURN_DYING && parking_enter(context, WIRE_THREAD_ALSO_CRASHED))
            until = incident_step_limit(TURN_PATIENCE);
        else if (sys_now() >= until)
            return false;
        else
            sys_sleep(MILLISECONDS(1) / 10);
    }
    return true;
}

void handler_on_fatal_signal(siginfo_t *info, ucontext_t *context)
{
    if (death_is_spared(info))
        return;

    /* We may have been called from a handler of the program's, under its mask. */
    sys_sigprocmask(SIG_SETMASK, ALL_SIGNALS, NULL);
    if (await_turn(context)) {
        turn_call(report_crash, &(struct crash){info, context});
        parking_close(false);
        turn_end_dying();
    }
    death_arrange(info, context);
}
