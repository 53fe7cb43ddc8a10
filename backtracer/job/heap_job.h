/* The heap's part in a job: for `heap=yes` after a crash, and for `inquest heap`. */
#pragma once

#include "backtracer/job/hook_job.h"
#include "protocol/dump_request.h"

/* Adds the answers to a crash report, in the time that is left. */
void heap_job_add_to_crash(struct job *job);

/* The job has captured the threads, and the process is still stopped. */
bool heap_job_answer(struct hook_job *work, const struct wire_dump_request *request);
