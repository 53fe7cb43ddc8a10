/*
 * From Linux 6.13, MADV_GUARD_INSTALL makes pages fault inside a mapping that /proc lists as
 * writable. glibc guards its threads' stacks so from 2.42, and neighbouring stacks then merge.
 *
 * This puts such guards into the memory map, so that no later stage need tell the two kinds apart.
 * /proc/PID/pagemap would show them all, but only from 6.15 and not to a process that dropped root.
 */
#pragma once

#include "backtracer/target/process.h"

/* Adds the guards of libc's stacks, and the one that the process has just faulted on. */
void hidden_guards_reveal(struct process *process);
