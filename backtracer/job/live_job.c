/* A dump or a stall that the process asked for itself. It resumes before symbols are looked up. */
#include "backtracer/job/hook_job.h"

#include <errno.h>

#include "backtracer/report/fingerprint.h"

enum {
    SINK_COUNT = WIRE_SINK_JSON_DIRECTORY + 1
};

static int take_sink(void *sinks, enum wire_sink sink)
{
    return take_fd((int *)sinks + sink);
}

static void compute_fingerprint(void *report)
{
    fingerprint_compute(report);
}

bool live_job_run(struct hook_job *work)
{
    struct job *job = &work->job;
    bool is_to_caller = job->target->context.flags & WIRE_TO_CALLER;
    /* A termination log is for the end of the process. */
    job->options.summary_to = "";
    if (is_to_caller) {
        job->options.json_to = "";
        job->options.keep = OPTION_UNLIMITED;
    }
    hook_job_prepare(work);
    work->delivery.has_no_stderr = is_to_caller;
    job_capture(job);
    job_describe_registers(job);

    /* The hook will not be there to ask. */
    int sinks[SINK_COUNT];
    for (int sink = 0; sink < SINK_COUNT; sink++) {
        bool is_wanted = !is_to_caller && sink != WIRE_SINK_SUMMARY;
        sinks[sink] = is_wanted ? hook_target_open_sink(work->hook, sink) : -ENOENT;
    }
    work->delivery.open_sink = take_sink;
    work->delivery.owner = sinks;
    hook_target_finish(work->hook);

    job_start_symbols(job);
    job_await_symbols(job);
    if (job->report.kind == REPORT_STALL)
        notes_attempt(&job->report.notes, "computing the fingerprint", compute_fingerprint,
                      &job->report);
    delivery_begin(&work->delivery);
    bool delivered = delivery_finish(&work->delivery) && !work->delivery.error;
    for (int sink = 0; sink < SINK_COUNT; sink++)
        close_fd_at(&sinks[sink]);
    return delivered;
}
