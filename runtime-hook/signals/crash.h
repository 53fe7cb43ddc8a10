/*
 * What happens once a signal is known to be fatal.
 *
 * It runs inside a signal handler, in a process whose heap and locks may be in any state. So this
 * folder, and all that it calls, has no malloc, no stdio, no locks, and next to no libc.
 */
#pragma once

#include <signal.h>
#include <ucontext.h>

/* Reports the crash. The process dies when the signal's handler returns to the kernel. */
void crash_on_fatal_signal(siginfo_t *info, ucontext_t *context);
