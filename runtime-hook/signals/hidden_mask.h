/*
 * The `unblock` option. A fault in a thread that blocks its signal kills with no handler run, so
 * such signals stay deliverable, and the hook only remembers that the program blocked them: they
 * are "hidden". So is a dump's request signal, in a thread that blocks the spare one too.
 *
 * The kernel restores masks behind our back, on return from a handler and in siglongjmp. So with
 * the hidden signals we keep a sentinel: what was really blocked then. Once the real mask lacks any
 * of the sentinel, the record is stale.
 *
 * A stale record would make a fault fatal that the program's handler could have repaired. So a
 * signal that has a handler is hidden only along with a sentinel that was not blocked before.
 * Unless the program blocks it anyway we borrow SIGSTKFLT, which the kernel never raises: any other
 * may be blocked again for a handler that we do not see, and make a stale record look valid.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

extern _Atomic uint64_t hidden_mask_hideable;

/* Those of `mask` that are hideable, and that this libc lets us hide. */
uint64_t hidden_mask_hideable_in(uint64_t mask);

/* What the calling thread believes to be blocked, given its real mask. */
uint64_t hidden_mask_apparent(uint64_t real_mask);

/* Those of `wanted` that could be hidden. */
uint64_t hidden_mask_candidates(uint64_t wanted);

/* Records a change from `real_before` to the apparent mask `wanted`. Returns the real one. */
uint64_t hidden_mask_change(uint64_t wanted, uint64_t real_before);

/* Whether the program believes that this signal, which has just arrived, is blocked. */
bool hidden_mask_holds(int number, const ucontext_t *context);

/* Blocks such a signal for real and sends it again, so that it waits as the program expects. */
void hidden_mask_defer(const siginfo_t *info, ucontext_t *context);
