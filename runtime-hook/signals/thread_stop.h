/*
 * Stops the other threads without ptrace, by a signal whose handler sleeps (see stopped_threads.h).
 *
 * The signal is 33. libc keeps it for itself and lets no program block it, so it reaches the
 * threads that block "everything". In a process that lives on, a thread that could not be put back
 * into its system call is left asleep.
 */
#pragma once

#include "protocol/dump_request.h"
#include "runtime-hook/report/report.h"

/*
 * Puts our handler in front of whatever libc has for the signal: glibc changes ids with it, from
 * its first pthread_create on, and musl cancels threads. False if a filter forbids it.
 */
bool thread_stop_install(void);

bool thread_stop_is_ours(const siginfo_t *info);

/* For a signal 33 that is not. */
void thread_stop_pass_on(siginfo_t *info, ucontext_t *context);

/*
 * Returns when all have stopped, when the rest seem unlikely to, or when the time for it is up. The
 * context's flags say what became of the rest.
 */
void thread_stop_all(struct report *report);
