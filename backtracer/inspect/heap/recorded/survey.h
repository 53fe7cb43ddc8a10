/*
 * A survey of the allocator beneath the recorder: which memory is its own. What lies there outside
 * any object is freed or is bookkeeping, and holds nothing. Memory that is not known to be its own
 * may be the program's, and so stays a root.
 *
 * A C library's allocator also tells which blocks are in use. The library makes some for itself
 * with no call that the recorder could see, and they may hold the only pointer to an object.
 */
#pragma once

#include "backtracer/inspect/heap/graph/graph.h"
#include "backtracer/target/allocations/recording.h"

struct survey {
    struct heap_range *owned; /* in order, and apart */
    size_t owned_count, owned_capacity;

    bool lists_blocks;          /* all that are in use in that memory */
    struct heap_object *blocks; /* in order of address */
    size_t block_count, block_capacity;
};

/* Only the memory. */
void survey_init(struct survey *survey, struct inspection *inspection,
                 const struct recording *recording);

/* With the blocks. It also tells the heap what the allocator's name is, and what is free. */
void survey_init_for_heap(struct survey *survey, struct heap *heap,
                          const struct recording *recording);

void survey_deinit(struct survey *survey);

/* NULL if the address is not known to be the allocator's. */
const struct heap_range *survey_range_at(const struct survey *survey, uint64_t address);
