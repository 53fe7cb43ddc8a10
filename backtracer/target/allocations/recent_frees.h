/* The frees that a recording still remembers. A block may have been allocated again since. */
#pragma once

#include "backtracer/target/allocations/recording.h"

struct recent_free {
    struct span block;
    uint32_t allocated_at, freed_at; /* stack numbers */
    int32_t tid;
};

/* The last free of a block that held `address`. False too if it is unknown which was the last. */
bool recent_frees_find(const struct recording *recording, uint64_t address,
                       struct recent_free *found);

struct repeated_free {
    struct recent_free first;
    uint32_t freed_again_at;
    int32_t tid;
    bool has_returned; /* the allocator did not notice */
};

/* True if the last pointer that was freed without being live had been freed before. */
bool recent_frees_find_repeated(const struct recording *recording, struct repeated_free *found);
