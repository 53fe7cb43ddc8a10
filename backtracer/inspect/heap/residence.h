/* The account of a process's memory, of which its heap may be a small part. */
#pragma once

#include "backtracer/inspect/heap/graph/graph.h"
#include "backtracer/report/accounts/residence.h"

/* Needs the process, and its heap read. It is in the report's arena, or NULL if /proc is silent. */
struct heap_residence *residence_find(const struct heap *heap);
