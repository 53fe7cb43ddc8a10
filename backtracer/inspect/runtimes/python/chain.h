/*
 * The chain of frames of one thread state. One call of the evaluator runs a group of them, and from
 * 3.11 leaves a record on the machine stack, whose address is the anchor of that group.
 */
#pragma once

#include "backtracer/inspect/runtimes/python/objects.h"

struct python_frame {
    struct script_frame script;
    uint64_t address;
    uint64_t anchor; /* 0 before 3.11 */
    bool is_coroutine;
};

/* Innermost first. Zeroed, it is empty. */
struct python_chain {
    struct python_frame *frames;
    size_t count, capacity;
    bool is_partial;
};

void python_chain_deinit(struct python_chain *chain);

/* The frames are not yet paired. */
void python_chain_read(struct python *python, uint64_t state, struct python_chain *chain);
