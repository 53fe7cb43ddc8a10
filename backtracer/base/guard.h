/*
 * Runs one step of the work so that its failure costs only that step.
 *
 * A step that faults, aborts or runs out of memory is abandoned where it stands: what it had
 * allocated leaks, and cleanup attributes do not run. So anything that outlives a step must be
 * consistent at every allocation. Guards nest. Each thread has its own.
 */
#pragma once

#include <signal.h>

enum guard_outcome {
    GUARD_FINISHED,
    GUARD_OUT_OF_MEMORY,
    GUARD_CRASHED
};

enum guard_outcome guard_run(void (*step)(void *argument), void *argument);

/* The first guard does this by itself. It must happen on the main thread, before another's guard.
 */
void guard_catch_faults(void);

/* A thread with guards must not block these. */
void guard_remove_fault_signals(sigset_t *signals);

/* Leaves the innermost guard. Outside any, it prints the reason and exits with status 1. */
_Noreturn void guard_abandon(enum guard_outcome outcome);

/* How the latest step that failed did so. */
enum guard_outcome guard_last_failure(void);

/* For a forked child, which must not jump back into its parent's work. */
void guard_forget_all(void);

/* "ran out of memory" or "crashed", to follow the name of the step in a note. */
const char *guard_outcome_text(enum guard_outcome outcome);
