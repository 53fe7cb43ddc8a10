/* inquest_journal_print(): a dump that has one journal and no threads. */
#include "backtracer/job/hook_job.h"

static void read_journal(void *argument)
{
    struct capture *capture = argument;
    capture_journal_at(capture, capture->process.target->context.subject.address);
    capture_annotations(capture);
}

bool journal_job_run(struct hook_job *work)
{
    struct job *job = &work->job;
    job->options.output_to = "stderr"; /* for which nothing stands in, and nothing is pruned */
    job->options.json_to = "";
    job->options.summary_to = "";
    hook_job_prepare(work);
    job->capture.memory_left = memory_budget_left(job->memory, 0) / 2;
    if (!capture_open(&job->capture, job->target) ||
        !notes_attempt(&job->report.notes, "reading the journal", read_journal, &job->capture))
        return false;
    hook_target_finish(work->hook);

    job_start_symbols(job);
    job_await_symbols(job);
    delivery_begin(&work->delivery);
    return delivery_finish(&work->delivery) && !work->delivery.error;
}
