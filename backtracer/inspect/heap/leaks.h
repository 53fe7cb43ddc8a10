/*
 * The unreachable objects that no other unreachable object explains: single ones that nothing
 * points to, and cycles that only point to themselves. Each stands for all that was lost with it.
 */
#pragma once

#include "backtracer/inspect/heap/reach.h"

struct leak {
    uint32_t first;   /* one of its own objects */
    uint32_t members; /* how many are in the cycle */
    bool is_cycle;
    uint64_t bytes; /* with all that it holds, less what an earlier leak holds too */
    uint32_t objects;
};

/* `components` gets, by node, a number that the members of one cycle share. The caller frees it.
 * False, with a note, if time ran out. */
bool leaks_visit(const struct heap *heap, const struct reach *reach, uint32_t **components,
                 void (*visit)(void *argument, const struct leak *leak), void *argument);
