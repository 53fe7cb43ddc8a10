/* Reduces the graph to what a person wants of it: totals, retainers, leaks and damage. */
#pragma once

#include "backtracer/inspect/heap/heap.h"

/* Gives the report its heap summary. `asked` is an object to explain, or NO_NODE. */
void heap_summarise(const struct heap *heap, uint32_t asked, struct report *report);
