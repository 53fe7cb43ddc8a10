#include "runtime-hook/signals/live.h"

#include "protocol/signal_names.h"
#include "runtime-hook/handoff/intermediate.h"
#include "runtime-hook/report/own_lines.h"
#include "runtime-hook/report/report_lock.h"
#include "runtime-hook/signals/thread_stop.h"
#include "runtime-hook/sys/files.h"
#include "runtime-hook/sys/sandbox.h"
#include "runtime-hook/sys/sys.h"

#define RETRY_INTERVAL (MILLISECONDS(1) / 2)

struct session {
    const struct live_request *request;
    const ucontext_t *context;
    struct keeper *keeper; /* once it has started */
    long clone_error;
    int error; /* EBUSY until it gets under way */
};

/* Each side sets its own and then reads the other's. Pids, since a forked child inherits them. */
static _Atomic int32_t stopping_pid;
static _Atomic int32_t execing_pid;

static atomic_bool may_have_stray_signal;

long live_try_calls(void)
{
    static long error = -EAGAIN;
    return error ? error = sandbox_try_calls() : 0;
}

void live_before_exec(void)
{
    int32_t pid = sys_getpid();
    atomic_store(&execing_pid, pid);
    while (atomic_load(&stopping_pid) == pid)
        sys_sleep(RETRY_INTERVAL);
    keeper_end_all();
    const uint64_t stray = SIGNAL_BIT(STOP_SIGNAL);
    while (may_have_stray_signal &&
           SYS(rt_sigtimedwait, &stray, NULL, &(struct timespec){0}, sizeof stray) > 0)
        continue;
}

void live_after_exec(void)
{
    atomic_store(&execing_pid, 0);
}

static bool has_crashed_meanwhile(void)
{
    for (const struct parked_thread *at = parking_latest(); at; at = at->earlier) {
        if (at->record.flags & WIRE_THREAD_ALSO_CRASHED)
            return true;
    }
    return false;
}

/* Returns 0, or an errno for why there is to be no report. */
static int stop_threads(const struct live_request *request, struct incident *incident)
{
    if (atomic_load(&execing_pid) == incident->context.pid)
        return EBUSY;
    if (request->kind == WIRE_KIND_SYMBOLS || request->kind == WIRE_KIND_JOURNAL)
        return 0;
    thread_stop_all(incident);
    if (incident->context.flags & WIRE_THREADS_MISSED)
        may_have_stray_signal = true;
    if (has_crashed_meanwhile())
        return EBUSY;
    return request->condition && atomic_load(request->condition) != request->expected ? ECANCELED
                                                                                      : 0;
}

static int serve(struct session *session, struct keeper *keeper, struct incident *incident)
{
    struct launch *launch = &keeper->launch;
    if (launch_init(launch, incident, session->clone_error)) {
        int exit_signal = session->request->exit_signal;
        if (exit_signal)
            may_have_stray_signal = true;
        bool has_started =
            keeper_start(keeper, incident->context.flags & WIRE_BY_CALL, exit_signal);
        session->keeper = has_started ? keeper : NULL;
        if (launch_serve(launch, incident, has_started))
            return 0;
    }

    char reason[REASON_MAX];
    launch_explain(launch, STATUS_UNKNOWN, reason);
    if (session->request->output == LIVE_TO_OUTPUT ||
        (incident->context.flags & WIRE_FOR_REQUESTER))
        own_lines_write_refusal(incident, reason);
    return launch->failure ? (int)-launch->error : EIO;
}

static void describe(struct incident *incident, const struct live_request *request)
{
    struct crash_context *context = &incident->context;
    context->kind = request->kind;
    context->flags |= request->flags;
    context->selected_tid = request->selected_tid;
    context->subject = request->subject;
    if (request->deadline_ms)
        incident_set_deadline(incident, request->deadline_ms);
}

static void run_session(void *argument)
{
    struct session *session = argument;
    const struct live_request *request = session->request;
    session->clone_error = live_try_calls();
    struct keeper *keeper = keeper_claim();
    if (!keeper)
        return;
    struct incident incident;
    incident_init(&incident, session->context);
    parking_leave_ignored_signals_alone(session->context);
    describe(&incident, request);
    files_allow_eviction(false);
    incident_measure_memory(&incident);
    atomic_store(&stopping_pid, incident.context.pid);

    int error = stop_threads(request, &incident);
    if (!error) {
        incident_read_names(&incident);
        incident.output = request->output;
        if (request->output == LIVE_TO_OUTPUT)
            incident_open_output(&incident);
        error = serve(session, keeper, &incident);
        if (incident.owns_output)
            files_close(incident.output);
    }
    session->error = error;
    if (!session->keeper)
        keeper_release(keeper);
    parking_close(true);
    atomic_store(&stopping_pid, 0);
}

int live_report_from_handler(const struct live_request *request, const ucontext_t *context)
{
    struct session session = {request, context, .error = EBUSY};
    turn_call(run_session, &session);
    return -session.error;
}

static void try_session(struct session *session, ucontext_t *context)
{
    uint64_t mask = 0;
    sys_sigprocmask(SIG_SETMASK, ALL_SIGNALS, &mask);
    sigset_set_bits(&context->uc_sigmask, mask);
    if (turn_try(TURN_LIVE)) {
        turn_call(run_session, session);
        turn_end();
    }
    sys_sigprocmask(SIG_SETMASK, mask, NULL);
}

int live_report_and_wait(struct live_request *request)
{
    request->flags |= WIRE_BY_CALL;
    ucontext_t context = {0};
    arch_capture_context(&context);
    struct session session = {request, &context, .error = EBUSY};
    /* Between tries our signals are unblocked, so whoever has the turn can stop us. */
    for (int64_t until = sys_now() + SECONDS(60);; sys_sleep(RETRY_INTERVAL)) {
        try_session(&session, &context);
        if (session.error != EBUSY || sys_now() >= until)
            break;
    }
    if (session.keeper && !keeper_await(session.keeper) && !session.error)
        return -EIO;
    return -session.error;
}

int live_report_to(int fd, enum wire_kind kind, int32_t selected_tid, const void *subject,
                   size_t size)
{
    int result = live_report_and_wait(&(struct live_request){
        .kind = kind,
        .flags = WIRE_TO_CALLER,
        .output = fd,
        .selected_tid = selected_tid,
        .subject = {(uintptr_t)subject, size},
    });
    return result ? sys_fail(-result) : 0;
}
