/* The blocks that a recording has as allocated. Nothing here says that they are sound. */
#pragma once

#include "backtracer/target/allocations/recording.h"

struct live_block {
    uint64_t address;
    uint64_t size; /* it may be 0 */
    uint32_t stack;
    bool is_resizing; /* a thread has passed it to realloc, which may have released it already */
};

/* False ends the listing. */
typedef bool live_block_taker(void *argument, const struct live_block *blocks, size_t count);

/* Some at a time, in order of address. False if some of the records cannot be read. */
bool live_blocks_list(const struct recording *recording, live_block_taker *take, void *argument);

/* False only if the records show that none holds the address. */
bool live_blocks_may_hold(const struct recording *recording, uint64_t address);
