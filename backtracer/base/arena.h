/* Many small allocations that are freed together. A zeroed arena is empty and ready. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#include "backtracer/base/macros.h"

struct arena {
    struct arena_block *newest;
    size_t used; /* of the newest block */
};

void arena_deinit(struct arena *arena);

/* Zeroed and aligned for any of our structures. Fails as alloc.h describes. */
__attribute__((returns_nonnull)) void *arena_alloc(struct arena *arena, size_t size);

/* A copy of at most `limit` bytes of `text`, with a NUL. */
char *arena_substring(struct arena *arena, const char *text, size_t limit);

/* NULL gives NULL. */
char *arena_string(struct arena *arena, const char *text);

PRINTF_LIKE(2) char *arena_format(struct arena *arena, const char *format, ...);

__attribute__((format(printf, 2, 0))) char *arena_vformat(struct arena *arena, const char *format,
                                                          va_list arguments);
