/* A job that a hook has asked for: its options are the hook's, and so are the places it writes to.
 */
#pragma once

#include "backtracer/job/job.h"
#include "backtracer/output/destinations/delivery.h"
#include "backtracer/target/hook/hook_target.h"

struct hook_job {
    struct job job;
    struct hook_target *hook;
    struct delivery delivery;
};

/*
 * Blocks most signals: one meant for the program's process group must not cut the report short.
 * SIGALRM is the deadline.
 */
void hook_job_reset_signals(void);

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

/* The middle of a crash's job, from the capture to the delivery. The daemon has its own ends. */
bool crash_job_report(struct hook_job *work);
