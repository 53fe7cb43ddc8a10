/*
 * The dominator tree, by the Semi-NCA algorithm and without recursion, since a list can be millions
 * deep. Nodes have depth-first numbers here. Number 0 is a node above all the roots.
 */
#pragma once

#include "backtracer/inspect/heap/graph/graph.h"

struct dominators {
    uint32_t count;  /* of the numbers. 0 if time ran out */
    uint32_t *node;  /* by number */
    uint32_t *above; /* by number: the immediate dominator's, which is lower */
    uint32_t *slots; /* the search's copy of the graph, between the two stages */
    size_t slot_count;
};

/* In two stages. The first is the slower, and leaves more memory for other work beside it. */
void dominators_init(struct dominators *tree, const struct heap *heap);
void dominators_finish(struct dominators *tree, const struct heap *heap);
void dominators_deinit(struct dominators *tree);
