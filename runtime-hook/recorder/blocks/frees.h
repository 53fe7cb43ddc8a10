/* The rings of recent frees, and the last free of what was not live. */
#pragma once

#include "runtime-hook/recorder/base/published.h"

/* These two need the lock of the ring's shard. */
void frees_add(struct wire_free_ring *ring, uintptr_t address, uint64_t size, uint32_t allocated_at,
               uint32_t freed_at, int32_t tid);
void frees_add_bad(const struct wire_free_ring *ring, uintptr_t address, uint32_t freed_at,
                   int32_t tid);

/* The allocator has put up with this thread's bad free. */
void frees_note_return(uintptr_t address, int32_t tid);

/* The program has mapped this memory for itself, so a fault there is no use of an old block. */
void frees_forget_large(uintptr_t start, uintptr_t end);

void frees_after_fork(void);
