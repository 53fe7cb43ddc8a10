/*
 * The C++ exception that a thread is handling, read from the runtime's own records: libstdc++'s or
 * libc++abi's. No code runs in the target.
 */
#pragma once

#include "backtracer/report/report.h"
#include "backtracer/target/process.h"

/* Leaves `exception` alone if there is none. */
void exception_read(struct process *process, uint64_t thread_pointer, struct arena *arena,
                    struct report_exception *exception);
