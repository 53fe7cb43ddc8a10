/* Signals that ask for a dump: the request signal of protocol/dump_request.h, and `dump-signal`. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/*
 * A busy hook waits to be signalled again. Returns whether the sender is somebody whom we answer.
 * This and the next need every signal blocked.
 */
bool dump_answer_request(uint64_t nonce, const ucontext_t *context);

/* Dumps every thread to `output-to`, unless a report is being made just now. */
void dump_to_output(const ucontext_t *context);
