/* A crash: the process stays stopped, and at our service, until the report is out. */
#include "backtracer/job/hook_job.h"

#include "backtracer/inspect/cause/diagnosis.h"
#include "backtracer/job/heap_job.h"
#include "backtracer/prompt/prompt.h"

static void diagnose(void *capture)
{
    diagnosis_run(capture);
}

static void offer_prompt(struct hook_job *work)
{
    AUTO_CLOSE int terminal = hook_target_pause(work->hook);
    if (terminal >= 0)
        prompt_offer(terminal, work->job.target, &work->job.report, &work->job.options);
}

bool crash_job_report(struct hook_job *work)
{
    struct job *job = &work->job;
    job_capture(job);
    work->delivery.view.has_unlisted_threads =
        job->capture.records.count > job->report.thread_count;
    job_start_symbols(job);
    job_describe_registers(job);
    job_await_first_thread(job);
    capture_attempt(&job->capture, "finding the cause", diagnose, &job->capture);
    delivery_begin(&work->delivery);
    job_await_symbols(job);
    if (job->options.heap)
        heap_job_add_to_crash(job);
    return delivery_finish(&work->delivery);
}

bool crash_job_run(struct hook_job *work)
{
    hook_job_prepare(work);
    bool has_prompt = prompt_is_wanted(&work->job.options, work->hook->output);
    if (has_prompt)
        prompt_add_needs(&work->job.needs);
    if (!crash_job_report(work))
        return false;
    if (has_prompt)
        offer_prompt(work);
    hook_target_finish(work->hook);
    return true;
}
