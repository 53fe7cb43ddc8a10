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
    struct intermediate *intermediate; /* once it has started */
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
    intermediate_end_all();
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
    for (const struct stopped_thread *at = stopped_threads_latest(); at; at = at->earlier) {
        if (at->record.flags & WIRE_THREAD_ALSO_CRASHED)
            return true;
    }
    return false;
}

/* Returns 0, or an errno for why there is to be no report. */
static int stop_threads(const struct live_request *request, struct report *report)
{
    if (atomic_load(&execing_pid) == report->context.pid)
        return EBUSY;
    if (request->kind == WIRE_KIND_SYMBOLS || request->kind == WIRE_KIND_JOURNAL)
        return 0;
    thread_stop_all(report);
    if (report->context.flags & WIRE_THREADS_MISSED)
        may_have_stray_signal = true;
    if (has_crashed_meanwhile())
        return EBUSY;
    return request->condition && atomic_load(request->condition) != request->expected ? ECANCELED
                                                                                      : 0;
}

static int serve(struct session *session, struct intermediate *intermediate, struct report *report)
{
    struct launch *launch = &intermediate->launch;
    if (launch_init(launch, report, session->clone_error)) {
        int exit_signal = session->request->exit_signal;
        if (exit_signal)
            may_have_stray_signal = true;
        bool has_started =
            intermediate_start(intermediate, report->context.flags & WIRE_BY_CALL, exit_signal);
        session->intermediate = has_started ? intermediate : NULL;
        if (launch_serve(launch, report, has_started))
            return 0;
    }

    char reason[REASON_MAX];
    launch_explain(launch, STATUS_UNKNOWN, reason);
    if (session->request->output == LIVE_TO_OUTPUT || (report->context.flags & WIRE_FOR_REQUESTER))
        own_lines_write_refusal(report, reason);
    return launch->failure ? (int)-launch->error : EIO;
}

static void describe(struct report *report, const struct live_request *request)
{
    struct crash_context *context = &report->context;
    context->kind = request->kind;
    context->flags |= request->flags;
    context->selected_tid = request->selected_tid;
    context->subject = request->subject;
    if (request->deadline_ms)
        report_set_deadline(report, request->deadline_ms);
}

static void run_session(void *argument)
{
    struct session *session = argument;
    const struct live_request *request = session->request;
    session->clone_error = live_try_calls();
    struct intermediate *intermediate = intermediate_claim();
    if (!intermediate)
        return;
    struct report report;
    report_init(&report, session->context);
    stopped_threads_leave_ignored_signals_alone(session->context);
    describe(&report, request);
    files_allow_eviction(false);
    report_measure_memory(&report);
    atomic_store(&stopping_pid, report.context.pid);

    int error = stop_threads(request, &report);
    if (!error) {
        report_read_names(&report);
        report.output = request->output;
        if (request->output == LIVE_TO_OUTPUT)
            report_open_output(&report);
        error = serve(session, intermediate, &report);
        if (report.owns_output)
            files_close(report.output);
    }
    session->error = error;
    if (!session->intermediate)
        intermediate_release(intermediate);
    stopped_threads_close(true);
    atomic_store(&stopping_pid, 0);
}

int live_report_from_handler(const struct live_request *request, const ucontext_t *context)
{
    struct session session = {request, context, .error = EBUSY};
    report_lock_call_on_stack(run_session, &session);
    return -session.error;
}

static void try_session(struct session *session, ucontext_t *context)
{
    uint64_t mask = 0;
    sys_sigprocmask(SIG_SETMASK, ALL_SIGNALS, &mask);
    sigset_set_bits(&context->uc_sigmask, mask);
    if (report_lock_try(LOCKED_FOR_LIVE)) {
        report_lock_call_on_stack(run_session, session);
        report_lock_release();
    }
    sys_sigprocmask(SIG_SETMASK, mask, NULL);
}

int live_report_and_wait(struct live_request *request)
{
    request->flags |= WIRE_BY_CALL;
    ucontext_t context = {0};
    arch_capture_context(&context);
    struct session session = {request, &context, .error = EBUSY};
    /* Between tries our signals are unblocked, so whoever has the report lock can stop us. */
    for (int64_t until = sys_now() + SECONDS(60);; sys_sleep(RETRY_INTERVAL)) {
        try_session(&session, &context);
        if (session.error != EBUSY || sys_now() >= until)
            break;
    }
    if (session.intermediate && !intermediate_await(session.intermediate) && !session.error)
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
