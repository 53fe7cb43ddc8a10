#include "runtime-hook/recorder/blocks/frees.h"

#include <stdbool.h>

enum {
    LARGE_FREES = 256
};

static atomic_bool is_writing_bad_free;

/* The latest frees of blocks that may have been mappings. The rings are too long to search. */
static _Atomic(struct wire_free *) large_frees[LARGE_FREES];
static _Atomic unsigned large_count;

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
    if (UNLIKELY(size >= WIRE_BLOCK_LARGE))
        large_frees[large_count++ % LARGE_FREES] = record;
    /* The next lock waits for these stores, and the rings together outgrow the cache. */
    __builtin_prefetch(&ring->frees[(count + 4) % WIRE_RING_FREES], 1);
}

void frees_forget_large(uintptr_t start, uintptr_t end)
{
    struct wire_free *record;
    for (unsigned i = 0; i < LARGE_FREES && (record = ACQUIRE(&large_frees[i])); i++) {
        uint64_t address = ACQUIRE(&record->address);
        if (address < end && start < address + record->size)
            atomic_compare_exchange_strong(&record->address, &address, 0);
    }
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
