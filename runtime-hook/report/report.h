/* A crash or live report while the hook works on it. A process has at most one at a time. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "protocol/crash_context.h"
#include "runtime-hook/threads/stopped_threads.h"

enum {
    /* With less, to start it could bring the OOM killer down on the program. */
    BACKTRACER_MEMORY_MIN = 1536 * 1024
};

struct report {
    int output; /* -1 if there is nowhere to write */
    bool owns_output;
    bool has_stderr;
    uint32_t sinks_handed_over; /* a bit per enum wire_sink: the backtracer had a report for it */
    int64_t give_up_at;         /* when to stop waiting for the backtracer */
    uint64_t spare_memory;      /* in the cgroup, less what stopping the threads has taken */
    struct crash_context context;
    struct stopped_thread self;
};

/* Fills in the context, less the signal and what comes later. Opens the stopped threads' list. */
void report_init(struct report *report, const ucontext_t *context);

/* In place of the option's. It may be OPTION_UNLIMITED. */
void report_set_deadline(struct report *report, int64_t deadline_ms);

void report_measure_memory(struct report *report);

/* These take descriptors, and so wait until the other threads have stopped. */
void report_read_names(struct report *report);
void report_open_output(struct report *report);

/* The moment `delay` after the deadline, or NEVER. */
int64_t report_after_deadline(const struct report *report, int64_t delay);

/* How long one preparatory step may wait from now: `longest`, or less under a short deadline. */
int64_t report_step_limit(int64_t longest);

void wire_signal_init(struct wire_signal *signal, const siginfo_t *info, const ucontext_t *context);
