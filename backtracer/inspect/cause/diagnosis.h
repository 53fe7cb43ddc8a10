/*
 * The diagnosis stage: why the process died, from the siginfo, the memory map, the faulting
 * instruction and the stack. Where the evidence does not settle it, the cause is "unknown".
 */
#pragma once

#include "backtracer/snapshot/capture.h"

/* Sets the cause and the fingerprint. The crashed thread should have its names by now. */
void diagnosis_run(struct capture *capture);

/* Says which of the report's registers may be shown, and what those point to. */
void diagnosis_describe_registers(struct capture *capture);

/* Names the holders of the mutexes that threads sleep on. A circle of them is a deadlock. */
void diagnosis_find_waits(struct capture *capture);
