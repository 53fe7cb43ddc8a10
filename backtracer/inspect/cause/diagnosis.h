/*
 * The diagnosis stage: why the process died, from the siginfo, the memory map, the faulting
 * instruction and the stack. Where the evidence does not settle it, the cause is "unknown".
 */
#pragma once

#include "backtracer/inspect/inspection.h"

/* Sets the cause. The crashed thread should have its names by now. */
void diagnosis_run(struct inspection *inspection);
