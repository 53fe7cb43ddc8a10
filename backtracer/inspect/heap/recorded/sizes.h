/* The size that is shown for an object, and that every total adds up. */
#pragma once

#include "backtracer/inspect/heap/recorded/recorded.h"

/* What the program asked for if that was recorded, and else what it may use. 0 for a root. */
static inline uint64_t heap_bytes_of(const struct heap *heap, uint32_t node)
{
    return heap->recorded && node < heap->object_count ? recorded_size_of(heap, node)
                                                       : heap_size_of(heap, node);
}
