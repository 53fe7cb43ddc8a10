/* Words for where an address is: whose stack, which image, which mapping. Never what it holds. */
#pragma once

#include "backtracer/inspect/inspection.h"

/* The thread whose stack `mapping` is, or 0. */
int32_t place_stack_owner(const struct inspection *inspection, const struct mapping *mapping);

/* Such as "the stack of thread 7", "the heap", a path or "an anonymous mapping of 8 KiB". */
const char *place_of_mapping(struct inspection *inspection, const struct mapping *mapping);
