/* One crash or live report while the hook is dealing with it. A process has at most one at a time.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "protocol/crash_context.h"
#include "runtime-hook/threads/stopped_threads.h"

enum {
    /* With less, to start it could bring the OOM killer down on the program. */
    BACKTRACER_MEMORY_MIN = 1536 * 1024
};

struct incident {
    int output; /* -1 if there is nowhere to write */
    bool owns_output;
    bool has_stderr;
    uint32_t sinks_handed_over; /* a bit per enum wire_sink: the backtracer had a report for it */
    int64_t give_up_at;         /* when to stop waiting for the backtracer */
    uint64_t spare_memory;      /* in the cgroup, less what stopping the threads has taken */
    struct crash_context context;
    struct parked_thread self;
};

/* Fills in the context, less the signal and what later steps add, and opens the parking list. */
void incident_init(struct incident *incident, const ucontext_t *context);

/* In place of the option's. It may be OPTION_UNLIMITED. */
void incident_set_deadline(struct incident *incident, int64_t deadline_ms);

void incident_measure_memory(struct incident *incident);

/* These take descriptors, and so wait until the other threads have stopped. */
void incident_read_names(struct incident *incident);
void incident_open_output(struct incident *incident);

/* The moment `delay` after the deadline, or NEVER. */
int64_t incident_after_deadline(const struct incident *incident, int64_t delay);

/* How long one preparatory step may wait from now: `longest`, or less under a short deadline. */
int64_t incident_step_limit(int64_t longest);

void wire_signal_init(struct wire_signal *signal, const siginfo_t *info, const ucontext_t *context);
