/*
 * The objects of a tracked heap, grouped by where they were allocated. Stacks that have the same
 * site (see report/heap/allocation_site.h) make one group, however their other frames differ.
 */
#pragma once

#include "backtracer/inspect/heap/recorded/recorded.h"

/* It lies in the heap's arena. `heap->sites` is NULL unless allocations were tracked. */
struct heap_sites {
    /* Each has objects. Their keys and stacks are the report's. NULL until they are grouped. */
    struct heap_site *all;
    size_t count;

    /* By stack number. */
    uint32_t *site_numbers;
    struct stack_total {
        uint64_t bytes;
        uint32_t objects;
        uint32_t type; /* of all its objects, or else 0 */
    } * stack_totals;
};

/* Makes the addresses of the stacks in use sites of the report. This needs the process. */
void heap_sites_list(struct heap *heap);

/* For when those have their names, and the objects their types. */
void heap_sites_group(struct heap *heap);

static inline bool heap_has_sites(const struct heap *heap)
{
    return heap->sites && heap->sites->all;
}

/* A place in `heap->sites->all`. */
static inline uint32_t heap_site_of(const struct heap *heap, uint32_t object)
{
    return heap->sites->site_numbers[recorded_stack_of(heap, object)];
}

/*
 * Divides the objects of a site by their nearest caller in another function, unless they all have
 * the same. `totals` is by stack number, and says which objects count. The list is the report's.
 */
struct heap_site_list heap_sites_callers(const struct heap *heap, uint32_t site,
                                         const struct stack_total *totals, size_t most);

/*
 * Replaces the frames of `stack` with those of a recorded stack, from its site outwards. Those
 * past `limit` are left out, unless they tell its site from another.
 */
void heap_sites_fill_stack(const struct heap *heap, uint32_t number, size_t limit,
                           struct stack *stack);

/* The same for an object, as a stack of the report's. NULL if none was recorded. */
struct stack *heap_sites_stack_of(const struct heap *heap, uint32_t object, size_t limit);
