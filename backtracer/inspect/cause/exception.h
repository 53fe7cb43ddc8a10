/*
 * The C++ exception that a thread is handling, read from the runtime's own records: libstdc++'s or
 * libc++abi's. No code runs in the target.
 */
#pragma once

#include "backtracer/report/report.h"
#include "backtracer/target/process.h"

struct exception {
    uint64_t object;
    uint64_t terminate_handler; /* the one that was set when it was thrown */
    uint64_t landing_pad;       /* where it was last caught; 0 if no catch clause has had it */
    bool was_rethrown;
};

/* False if the thread is handling none. */
bool exception_find(struct process *process, uint64_t thread_pointer, struct exception *found);

/* Fills in report->exception. */
void exception_describe(struct process *process, const struct exception *thrown,
                        struct report *report);

bool exception_is_out_of_memory(struct process *process, const struct exception *exception);
