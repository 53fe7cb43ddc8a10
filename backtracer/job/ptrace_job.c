#include "backtracer/job/ptrace_job.h"

static void note_missed_threads(struct ptrace_job *work)
{
    size_t missed = work->traced.tracer->missed;
    if (!missed || (work->traced.target.context.flags & WIRE_THREADS_MISSED))
        return;
    work->job.report.incomplete = true;
    report_note(&work->job.report, "thread-not-stopped", "%zu of the threads did not stop", missed);
}

bool ptrace_job_run(struct ptrace_job *work, pid_t pid, const char *selector,
                    const struct options *needs, struct buffer *problem)
{
    struct job *job = &work->job;
    *job = (struct job){0};
    int64_t started_ns = monotonic_ns();
    if (!ptrace_target_init(&work->traced, pid, deadline_after(started_ns, needs->deadline_ms),
                            problem))
        return false;
    if (!job_init(job, &work->traced.target)) {
        buffer_add(problem, "we ran out of memory");
        return false;
    }
    job->options = job->needs = *needs;
    job->capture.selector = selector;
    job_set_limits(job);
    job_capture(job);
    job_describe_registers(job);
    note_missed_threads(work);
    ptrace_target_resume(&work->traced);
    if (!job->report.thread_count) {
        buffer_add(problem, "it has no such thread");
        return false;
    }

    job_start_symbols(job);
    job_await_symbols(job);
    job->report.elapsed_ms = (monotonic_ns() - started_ns) / NS_PER_MS;
    return true;
}

void ptrace_job_deinit(struct ptrace_job *work)
{
    job_deinit(&work->job);
    ptrace_target_deinit(&work->traced);
}
