/*
 * What an entry point does before and after it calls the allocator. `frame` is its frame address.
 *
 * No thread is ever marked as being inside the allocator: a signal, an exception or a longjmp would
 * make that mark wrong. Where one entry point leads to another, both record the same address, and
 * the outer one has the last word.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void record_init(void);
void record_after_fork(void);

/* These three take 0 for a call that failed. The first clears the allocator's links out of it. */
void record_allocation(void *frame, uintptr_t block, uint64_t size);
void record_filled_allocation(void *frame, uintptr_t block, uint64_t size);
void record_usable_size(uintptr_t block, uint64_t size);

/* Before the allocator has the block, since it may give it to another thread at once. */
void record_free(void *frame, uintptr_t block);
void record_free_returned(uintptr_t block);

/* Returns the caller's stack, for the second. `is_released` counts only if `resized` is 0. */
uint32_t record_resize_begun(void *frame, uintptr_t block);
void record_resize_ended(uint32_t stack, uintptr_t block, uintptr_t resized, uint64_t size,
                         bool is_released);

/* All blocks in this memory are gone at once. */
void record_discard(uintptr_t start, uint64_t size);
