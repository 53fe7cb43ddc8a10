/* A report that the command makes itself, of a process that it holds with ptrace. */
#pragma once

#include "backtracer/job/job.h"
#include "backtracer/target/ptrace/ptrace_target.h"

struct ptrace_job {
    struct job job;
    struct ptrace_target traced;
    bool wants_sanitizing; /* the process does */
};

/*
 * Stops the process and reads its stacks. Whatever the outcome, the deinit must follow. `needs` are
 * resolved options, and `selector` is as in struct capture.
 */
enum trace_outcome ptrace_job_begin(struct ptrace_job *work, pid_t pid, const char *selector,
                                    const struct options *needs, struct deadline deadline,
                                    struct buffer *problem);
/* Also for one that was only zeroed. */
void ptrace_job_deinit(struct ptrace_job *work);

/* Lets the process run on, and completes `job.report`. `job.options.sanitize` may now be set. */
void ptrace_job_finish(struct ptrace_job *work);
