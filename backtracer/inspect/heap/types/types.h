/*
 * Types for the heap's objects and names for its edges, from DWARF.
 *
 * Types flow from globals and vtables along typed pointers. Where the evidence conflicts, an object
 * has none. It takes the graph and the images' files, and never the process.
 */
#pragma once

#include "backtracer/inspect/heap/graph/graph.h"

struct heap_typing;

/* Adds to `heap->types` and the objects' `type`. It may split a root, so it precedes analysis. */
void heap_types_infer(struct heap *heap, struct deadline deadline, uint64_t memory);

void heap_typing_destroy(struct heap_typing *typing);

struct heap_field {
    /* "Server.stats.last", "Cache.entries[...]", or in a global "server.cache". NULL if it is not
     * known, or would only repeat the root's name. It lasts as long as the heap. */
    const char *name;
    /* The edge leaves a container's node or array, and has no name: it goes on with the step that
     * led there, so a path shows the two as one. */
    bool is_inner;
};

/* Of `heap->edges[edge]`, which is one of the node `from`. */
struct heap_field heap_types_field(const struct heap *heap, uint32_t from, uint32_t edge);
