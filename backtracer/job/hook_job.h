/* A job that a hook has asked for: its options are the hook's, and so are the places it writes to.
 */
#pragma once

#include "backtracer/deliver/delivery.h"
#include "backtracer/job/job.h"
#include "backtracer/target/hook_target.h"

struct hook_job {
    struct job job;
    struct hook_target *hook;
    struct delivery delivery;
};

/* False if no report could be made, in which case the hook says so itself. */
bool hook_job_run(struct hook_target *hook);

/* Sets the limits and readies the delivery. For each kind to call once the options are final. */
void hook_job_prepare(struct hook_job *work);

/* The kinds, each in a file of its name. */
bool crash_job_run(struct hook_job *work);
bool journal_job_run(struct hook_job *work);
bool live_job_run(struct hook_job *work);
bool requester_job_run(struct hook_job *work);
bool symbols_job_run(struct hook_job *work);

/* The end of a requester's job, once the process has resumed: symbols, and the report. */
bool requester_job_send_report(struct hook_job *work);
