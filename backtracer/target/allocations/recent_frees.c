#include "backtracer/target/allocations/recent_frees.h"

#include "backtracer/base/alloc.h"
#include "protocol/allocations.h"

enum {
    RINGS_AT_ONCE = 16
};

_Static_assert(WIRE_FREE_RINGS % RINGS_AT_ONCE == 0, "they are read in equal parts");

static struct recent_free translate(const struct wire_free *stored)
{
    return (struct recent_free){
        {stored->address, stored->size}, stored->allocated_at, stored->freed_at, stored->tid};
}

static const struct wire_free *find_in_ring(const struct wire_free_ring *ring, uint64_t address)
{
    for (uint64_t age = 1; age <= WIRE_RING_FREES; age++) {
        const struct wire_free *stored = &ring->frees[(ring->count - age) % WIRE_RING_FREES];
        if (stored->address && stored->address <= address &&
            address - stored->address < MAX(stored->size, 1))
            return stored;
    }
    return NULL;
}

bool recent_frees_find(const struct recording *recording, uint64_t address,
                       struct recent_free *found)
{
    uint64_t first = recording->header->free_rings;
    AUTO_FREE struct wire_free_ring *rings = alloc_zeroed(RINGS_AT_ONCE, sizeof *rings);
    size_t count = 0;
    for (size_t i = 0; first && i < WIRE_FREE_RINGS; i++) {
        if (i % RINGS_AT_ONCE == 0 &&
            !target_read(recording->process->target, first + i * sizeof *rings, rings,
                         RINGS_AT_ONCE * sizeof *rings))
            return false;
        const struct wire_free *stored = find_in_ring(&rings[i % RINGS_AT_ONCE], address);
        if (stored) {
            *found = translate(stored);
            count++;
        }
    }
    return count == 1; /* nothing orders the frees of different rings */
}

bool recent_frees_find_repeated(const struct recording *recording, struct repeated_free *found)
{
    const struct wire_bad_free *bad = &recording->header->bad_free;
    *found = (struct repeated_free){translate(&bad->earlier), bad->freed_at, bad->tid,
                                    bad->has_returned != 0};
    return bad->address && bad->earlier.address == bad->address;
}
