/*
 * The right to make a report. The crash path has one stack and one list of threads, so an address
 * space makes one report at a time: a vfork child shares the turn, and a forked child has its own.
 * The holder keeps every signal blocked.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum turn_use {
    TURN_LIVE = 1,
    TURN_CRASH,
    TURN_DYING
};

bool turn_try(enum turn_use use);

/* What a thread of this very process holds it for, or 0. */
enum turn_use turn_use_here(void);

void turn_end(void);

/* After a crash: other processes may go on, and this one gets no second report. */
void turn_end_dying(void);

/* Runs `function` on a large stack that goes with the turn. A signal's own may be tiny. */
void turn_call(void (*function)(void *), void *argument);
