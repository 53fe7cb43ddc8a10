/*
 * The right to make a report. The crash path has one stack and one list of threads, so an address
 * space makes one report at a time: a vfork child shares the lock, and a forked child has its own.
 * The holder keeps every signal blocked.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum report_lock_use {
    LOCKED_FOR_LIVE = 1,
    LOCKED_FOR_CRASH,
    LOCKED_BY_DYING
};

bool report_lock_try(enum report_lock_use use);

/* What a thread of this very process holds it for, or 0. */
enum report_lock_use report_lock_use_here(void);

void report_lock_release(void);

/* After a crash: other processes may go on, and this one gets no second report. */
void report_lock_release_dying(void);

/* Runs `function` on a large stack that goes with the lock. A signal's own may be tiny. */
void report_lock_call_on_stack(void (*function)(void *), void *argument);
