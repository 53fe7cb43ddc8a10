/*
 * The C++ exception that a thread is handling, read from the runtime's own records: libstdc++'s or
 * libc++abi's. No code runs in the target.
 */
#pragma once

#include "backtracer/report/report.h"
#include "backtracer/target/process.h"

/* Fills in report->exception, if there is one. */
void exception_read(struct process *process, uint64_t thread_pointer, struct report *report);
