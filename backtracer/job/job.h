/* The steps that every kind of report goes through, inside its deadline and its memory budget. */
#pragma once

#include "backtracer/base/memory_budget.h"
#include "backtracer/snapshot/capture.h"

struct job {
    struct target *target;
    struct options options; /* as given; a view has them resolved */
    struct deadline deadline;
    struct memory_budget memory;
    struct report report;
    struct options needs; /* all that any output will show */
    struct capture capture;
    struct symbolizer *symbolizer;
};

/* With default options, and a report that has only the context's facts. False if even those fail.
 */
bool job_init(struct job *job, struct target *target);
void job_deinit(struct job *job);

/* Once the options are final. */
void job_set_limits(struct job *job);

/* Reads the stacks, and who waits for whom. `needs` must be set. */
void job_capture(struct job *job);

/* Says what the registers point to. It is the last step of a dump that needs the process. */
void job_describe_registers(struct job *job);

void job_start_symbols(struct job *job);
void job_await_first_thread(struct job *job);
void job_await_symbols(struct job *job);
