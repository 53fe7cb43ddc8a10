/*
 * What the hook has left in a process that it reported on. Each thread that it stopped still waits
 * in its signal handler, beside a record of where it was. Its context of the crash has what the
 * kernel leaves out of a core: the time, and the CPU's account of the fault.
 */
#pragma once

#include "backtracer/target/process.h"

/* Puts `threads` back as the hook found them, and completes the target's event. */
void hook_traces_apply(struct process *process, struct threads *threads);
