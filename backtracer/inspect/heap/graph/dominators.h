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
};

void dominators_init(struct dominators *tree, const struct heap *heap);
void dominators_deinit(struct dominators *tree);
