/* Turns code addresses into the report's sites, and the images that they are in into its images. */
#pragma once

#include "backtracer/inspect/inspection.h"

/* Adds the next frame of a stack that the process captured itself. */
void sites_push_captured(struct inspection *inspection, struct stack *stack, uint64_t address);
