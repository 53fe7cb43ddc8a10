/*
 * Roots: whatever outside the heap points into it. Each variable, stack, block of thread-local
 * storage and register is a node. So is other writable memory, where an interpreter or a garbage
 * collector may keep the only pointer to an object.
 */
#pragma once

#include "backtracer/inspect/heap/graph/graph.h"

void roots_find_ended_threads(struct heap *heap);

/* Adds them after the objects, and ends the last node's edges. */
void roots_scan(struct heap *heap);

/* Such as "orders" or "stack of thread 7". */
void roots_add_name(struct buffer *into, const struct heap_root *root);
