#include "runtime-hook/recorder/base/arena.h"

#include <sys/param.h>

#include "runtime-hook/recorder/base/published.h"
#include "runtime-hook/sys/sys.h"

enum {
    ALIGNMENT = 64,
    CHUNK_UNIT = 1 << 20,
    GROWTH_DIVISOR = 4,
    REFUSALS_BEFORE_RETRY = 4096
};

struct chunk {
    size_t size;
    _Atomic size_t used;
};

static _Atomic(struct chunk *) current;
static _Atomic size_t total_size;
static _Atomic unsigned mapping_count;
static _Atomic int refusals_left;

static void *take_from(struct chunk *chunk, size_t size)
{
    size_t used = chunk->used;
    while (size <= chunk->size - used) {
        if (atomic_compare_exchange_weak(&chunk->used, &used, used + size))
            return (char *)chunk + used;
    }
    return NULL;
}

static bool list_mapping(const struct chunk *chunk)
{
    unsigned index = mapping_count++;
    if (index >= WIRE_RECORDER_MAPPINGS)
        return false;
    published.mappings[index].address = (uintptr_t)chunk;
    PUBLISH(&published.mappings[index].size, chunk->size);
    return true;
}

/* Whether there is a newer chunk than `full`, which may be another thread's. */
static bool grow(struct chunk *full, size_t needed)
{
    /* A program at its limit must not pay for a failed mmap with each malloc. */
    if (refusals_left > 0) {
        refusals_left--;
        return false;
    }
    size_t size = roundup(MAX(needed + ALIGNMENT, total_size / GROWTH_DIVISOR), CHUNK_UNIT);
    struct chunk *chunk = mapping_count < WIRE_RECORDER_MAPPINGS ? sys_map_zeros(size) : NULL;
    if (!chunk) {
        refusals_left = REFUSALS_BEFORE_RETRY;
        return false;
    }
    *chunk = (struct chunk){size, ALIGNMENT};
    if (current != full || !list_mapping(chunk)) {
        SYS(munmap, chunk, size);
        return current != full;
    }
    total_size += size;
    current = chunk;
    return true;
}

OUT_OF_LINE void *arena_take(size_t size)
{
    size = roundup(size, ALIGNMENT);
    for (;;) {
        struct chunk *chunk = current;
        void *memory = chunk ? take_from(chunk, size) : NULL;
        if (memory || !grow(chunk, size))
            return memory;
    }
}
