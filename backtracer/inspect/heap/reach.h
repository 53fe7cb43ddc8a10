/* Which objects the roots reach, by which shortest path, and which other nodes they depend on. */
#pragma once

#include "backtracer/inspect/heap/graph/graph.h"

/* Each array is by node. */
struct reach {
    /* The node before it on a shortest path from a root. A root has itself; NO_NODE: unreachable.
     */
    uint32_t *via;
    /* The nearest node that every path to it goes through, or NO_NODE. */
    uint32_t *dominator;
    /* What would become unreachable without it, itself included. */
    uint64_t *retained_bytes;
    uint32_t *retained_objects;
    /* Time ran out, as a note says. Nothing has a dominator or retains anything, and a node without
     * a `via` may yet be reachable. */
    bool was_cut_short;
};

void reach_init(struct reach *reach, const struct heap *heap);
void reach_deinit(struct reach *reach);
