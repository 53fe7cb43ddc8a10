/*
 * The `unblock` option. A fault in a thread that blocks its signal kills with no handler run, so
 * such signals stay deliverable, and the hook only remembers that the program blocked them: they
 * are "hidden".
 *
 * The kernel restores masks behind our back, on return from a handler and in siglongjmp. So with
 * the hidden signals we keep a witness: what was really blocked then. Once the real mask lacks any
 * of the witness, the record is stale.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* What the calling thread has hidden, given its real mask. */
uint64_t hidden_mask_get(uint64_t real_mask);

void hidden_mask_set(uint64_t hidden, uint64_t real_mask);

/* Whether the program believes that this signal, which has just arrived, is blocked. */
bool hidden_mask_holds(int number, const ucontext_t *context);

/* Blocks such a signal for real and sends it again, so that it waits as the program expects. */
void hidden_mask_defer(const siginfo_t *info, ucontext_t *context);
