/*
 * Allocation that never returns NULL: failure abandons the innermost guarded step (see guard.h).
 * Everything from here is released with free().
 */
#pragma once

#include <stddef.h>

#include "backtracer/base/macros.h"

/* Passes on what a library allocated, treating NULL as the failure that it is. */
__attribute__((returns_nonnull)) void *alloc_check(void *allocated);

__attribute__((returns_nonnull)) void *alloc_zeroed(size_t count, size_t size);

/* Returns `items`, moved if need be, with room for `needed`. New room is not zeroed. */
__attribute__((returns_nonnull)) void *alloc_grow(void *items, size_t *capacity, size_t needed,
                                                  size_t size);

__attribute__((returns_nonnull)) char *alloc_string(const char *text);

__attribute__((returns_nonnull)) PRINTF_LIKE(1) char *alloc_format(const char *format, ...);
