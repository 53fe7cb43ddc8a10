/* A dump of a process that has no hook. It resumes before symbols are looked up. */
#pragma once

#include "backtracer/job/job.h"
#include "backtracer/target/ptrace_target.h"

struct ptrace_job {
    struct job job;
    struct ptrace_target traced;
};

/*
 * Fills in `job.report`, or appends to `problem` why not. Either way, the deinit must follow.
 * `needs` are resolved options, and `selector` is as in struct capture.
 */
bool ptrace_job_run(struct ptrace_job *work, pid_t pid, const char *selector,
                    const struct options *needs, struct buffer *problem);
void ptrace_job_deinit(struct ptrace_job *work);
