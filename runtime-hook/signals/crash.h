/*
 * What happens once a signal is known to be fatal.
 *
 * Everything in this folder runs inside a signal handler, in a process whose heap and locks may be
 * in any state: no malloc, no stdio, no locks, and no libc beyond what the compiler emits.
 */
#pragma once

#include <signal.h>
#include <ucontext.h>

/* Reports the crash. The process dies when the signal's handler returns to the kernel. */
void handler_on_fatal_signal(siginfo_t *info, ucontext_t *context);
