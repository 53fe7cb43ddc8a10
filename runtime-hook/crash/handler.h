/*
 * The handler for fatal signals.
 *
 * Everything in this folder runs inside it, in a process whose heap and locks may be in any
 * state: no malloc, no stdio, no locks, and no libc beyond what the compiler emits.
 */
#pragma once

#include <signal.h>
#include <stdint.h>

/* Takes those of `signals` whose disposition is the default. */
void handler_install(uint64_t signals);

/* Reports the crash. The process dies when this returns to the kernel. */
void handler_on_fatal_signal(int number, siginfo_t *info, void *context);
