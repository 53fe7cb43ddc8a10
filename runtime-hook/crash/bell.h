/* Signals that ask for a dump: the bell of protocol/dump_request.h, and `dump-signal`. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <ucontext.h>

/* Answers it, and returns true, if the signal is a bell. A busy hook waits to be rung again. */
bool bell_answer(const siginfo_t *info, const ucontext_t *context);

/* Dumps every thread to `output-to`, unless a report is being made just now. */
void bell_dump_to_output(const ucontext_t *context);
