#include "backtracer/job/hook_job.h"

#include <signal.h>

#include "backtracer/target/hook/hook_options.h"

/* A finished report is worth waiting for a slow reader, as long as the hook will wait for us. */
enum {
    OUTPUT_GRACE_MS = 600
};

void hook_job_reset_signals(void)
{
    static const int wanted[] = {SIGALRM, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        sigdelset(&blocked, wanted[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    signal(SIGCHLD, SIG_DFL);
}

static void read_options(void *argument)
{
    struct job *job = argument;
    hook_options_read(&job->options, job->target, &job->report);
    hook_options_adopt_environment(job->target, &job->report.arena, NULL);
}

static int open_sink(void *hook, enum wire_sink sink)
{
    return hook_target_open_sink(hook, sink);
}

void hook_job_prepare(struct hook_job *work)
{
    struct job *job = &work->job;
    const struct crash_context *context = &job->target->context;
    job_set_limits(job);
    int64_t allowed_ms = job->options.deadline_ms;
    work->hook->deadline =
        allowed_ms < 0 ? DEADLINE_NEVER
                       : deadline_after(context->monotonic_ns, allowed_ms + OUTPUT_GRACE_MS);
    work->delivery = (struct delivery){
        .report = &job->report,
        .options = &job->options,
        .output = work->hook->output,
        .output_failed = context->output_error,
        .headline_is_out = context->flags & WIRE_HEADLINE_WRITTEN,
        .started_ns = context->monotonic_ns,
        .deadline = work->hook->deadline,
        .open_sink = open_sink,
        .owner = work->hook,
    };
    delivery_init(&work->delivery);
    job->needs = delivery_needs(&work->delivery);
}

static bool run_kind(struct hook_job *work)
{
    const struct crash_context *context = &work->hook->target.context;
    if (context->flags & WIRE_FOR_REQUESTER)
        return requester_job_run(work);
    switch (context->kind) {
    case WIRE_KIND_CRASH:
        return crash_job_run(work);
    case WIRE_KIND_DUMP:
    case WIRE_KIND_STALL:
        return live_job_run(work);
    case WIRE_KIND_SYMBOLS:
        return symbols_job_run(work);
    case WIRE_KIND_JOURNAL:
        return journal_job_run(work);
    default:
        return false;
    }
}

bool hook_job_run(struct hook_target *hook)
{
    struct hook_job work = {.hook = hook};
    bool reported =
        job_init(&work.job, &hook->target) &&
        notes_attempt(&work.job.report.notes, "reading the options", read_options, &work.job) &&
        run_kind(&work);
    delivery_deinit(&work.delivery);
    job_deinit(&work.job);
    return reported;
}
