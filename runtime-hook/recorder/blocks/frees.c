#include "runtime-hook/recorder/blocks/frees.h"

#include <stdbool.h>

static atomic_bool is_writing_bad_free;

void frees_add(struct wire_free_ring *ring, uintptr_t address, uint64_t size, uint32_t allocated_at,
               uint32_t freed_at, int32_t tid)
{
    uint64_t count = PEEK(&ring->count);
    struct wire_free *record = &ring->frees[count % WIRE_RING_FREES];
    PUBLISH(&record->address, 0);
    PUBLISH(&ring->count, count + 1);
    atomic_thread_fence(memory_order_release);
    record->size = size;
    record->allocated_at = allocated_at;
    record->freed_at = freed_at;
    record->tid = tid;
    PUBLISH(&record->address, address);
    /* The next lock waits for these stores, and the rings together outgrow the cache. */
    __builtin_prefetch(&ring->frees[(count + 4) % WIRE_RING_FREES], 1);
}

static const struct wire_free *latest_free(const struct wire_free_ring *ring, uintptr_t address)
{
    static const struct wire_free none;
    for (uint64_t age = 1; age <= WIRE_RING_FREES; age++) {
        const struct wire_free *record = &ring->frees[(ring->count - age) % WIRE_RING_FREES];
        if (record->address == address)
            return record;
    }
    return &none;
}

OUT_OF_LINE void frees_add_bad(const struct wire_free_ring *ring, uintptr_t address,
                               uint32_t freed_at, int32_t tid)
{
    if (atomic_exchange(&is_writing_bad_free, true))
        return;
    struct wire_bad_free *bad = &published.bad_free;
    bad->address = 0;
    bad->has_returned = false;
    atomic_thread_fence(memory_order_release);
    bad->freed_at = freed_at;
    bad->tid = tid;
    bad->earlier = *latest_free(ring, address);
    bad->address = address;
    is_writing_bad_free = false;
}

void frees_note_return(uintptr_t address, int32_t tid)
{
    struct wire_bad_free *bad = &published.bad_free;
    if (bad->address == address && bad->tid == tid)
        bad->has_returned = true;
}

void frees_after_fork(void)
{
    is_writing_bad_free = false;
}
