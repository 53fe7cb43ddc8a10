/* What only the prompt prints. Threads are numbered from 1, in the order of the report. */
#pragma once

#include "backtracer/report/view.h"
#include "backtracer/target/target.h"

void listing_of_threads(const struct view *view, size_t selected, struct buffer *into);

/* Stops at the first byte that cannot be read, and says so. */
void listing_of_memory(struct target *target, uint64_t address, size_t size, struct buffer *into);
