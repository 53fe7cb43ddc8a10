/* Signals that ask for a dump: the bell of protocol/dump_request.h, and `dump-signal`. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/*
 * A busy hook waits to be rung again. Returns whether the ring came from somebody whom we answer.
 * This and the next need every signal blocked.
 */
bool bell_answer(uint64_t nonce, const ucontext_t *context);

/* Dumps every thread to `output-to`, unless a report is being made just now. */
void bell_dump_to_output(const ucontext_t *context);
