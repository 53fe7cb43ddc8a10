/*
 * A heap whose objects are listed from what `inquest run --track-allocations` recorded, whichever
 * allocator lies beneath. All of this is copied while the process is stopped, and outlives it.
 */
#pragma once

#include "backtracer/inspect/heap/graph/graph.h"
#include "backtracer/target/allocations/allocation_stack.h"

/* It lies in the heap's arena. `heap->recorded` is NULL unless the objects came from records. */
struct recorded_heap {
    /* By object. */
    uint32_t *stack_numbers;
    uint8_t *slack; /* by how much its words exceed the size that was asked for */

    /* By number. The first is empty, and stands for every stack that was not recorded. */
    struct allocation_stack *stacks;
    size_t stack_count;

    /* The allocator's library, if it keeps caches of blocks among its variables, as tcmalloc does.
     */
    struct heap_range allocator_image;
    const struct image *musl; /* if that is the allocator. It has blocks that have no record */
    /* All that is known to be the allocator's, in order: objects, free memory and bookkeeping. */
    const struct heap_range *allocator_memory;
    size_t allocator_memory_count;
    const struct heap_range *tables; /* the recorder's own */
    size_t table_count;
};

/* As a row of the table of allocators. `recorder` is its image. */
bool recorded_walk(struct heap *heap, const struct image *recorder);

/* Whether the allocator's library has allocated the object, for its own use. */
bool recorded_is_allocators_own(const struct heap *heap, uint32_t object);

static inline uint32_t recorded_stack_of(const struct heap *heap, uint32_t object)
{
    return heap->recorded->stack_numbers[object];
}

/* What the program asked for, which may be 0. */
static inline uint64_t recorded_size_of(const struct heap *heap, uint32_t object)
{
    return heap_size_of(heap, object) - heap->recorded->slack[object];
}
