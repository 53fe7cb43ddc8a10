/* Reads the graph: an allocator's walker lists the objects, and all else is the same for each. */
#pragma once

#include "backtracer/inspect/heap/graph/graph.h"

/* False, with a note in the report, if there is no heap that we understand. */
bool heap_read(struct heap *heap);
