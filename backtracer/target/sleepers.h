/*
 * The threads that were left asleep, or did not stop. /proc gives a sleeper's stack pointer, its pc
 * and the arguments of its call. What is read from its stack is right unless it wakes meanwhile.
 * One that was awake at the last look has no registers.
 */
#pragma once

#include "backtracer/base/deadline.h"
#include "backtracer/base/notes.h"
#include "backtracer/target/process.h"

/* Adds them to the stopped ones, which are sorted and stay so. */
void sleepers_add(struct process *process, struct threads *threads, struct deadline deadline,
                  struct notes *notes);

/* Since the last look. True also if it was awake then. */
bool sleeper_has_woken(struct target *target, const struct thread *thread);

/* Gives it a moment to fall asleep. If it does not, this returns false and changes nothing. */
bool sleeper_look_again(struct target *target, struct threads *threads, struct thread *thread,
                        struct deadline deadline);
