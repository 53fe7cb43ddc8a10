/*
 * The nodes that keep the most bytes alive, each with something of its own to say. The inside of a
 * list or a tree, and the many like items of a container, would otherwise fill the ranking.
 */
#pragma once

#include "backtracer/inspect/heap/ranking.h"
#include "backtracer/inspect/heap/reach.h"

struct ranking retainers_rank(const struct heap *heap, const struct reach *reach);

/* Objects of one type are alike, and so are those of one size that have none. */
static inline uint64_t heap_class_of(const struct heap *heap, uint32_t object)
{
    const struct heap_object *it = &heap->objects[object];
    return it->type ? (uint64_t)it->type << 32 : it->words;
}
