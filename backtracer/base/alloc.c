#include "backtracer/base/alloc.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "backtracer/base/guard.h"

enum {
    LARGE_ARRAY_SIZE = 256 << 10,
    HUGE_ARRAY_SIZE = 3 << 20,
    HUGE_PAGE_SIZE = 2 << 20,
    MALLOC_OVERHEAD = 32,
    PADDING_DIVISOR = 8
};

void *alloc_check(void *allocated)
{
    if (!allocated)
        guard_abandon(GUARD_OUT_OF_MEMORY);
    return allocated;
}

/*
 * A heap graph's arrays are read at random, and most of that time would go to the TLB. The advice
 * covers malloc's whole mapping, which realloc could not move if it were split.
 */
static void *prefer_huge_pages(void *block, size_t size)
{
    if (size >= HUGE_ARRAY_SIZE) {
        size_t lead = (uintptr_t)block % (size_t)getpagesize();
        madvise((char *)block - lead, lead + malloc_usable_size(block), MADV_HUGEPAGE);
    }
    return block;
}

/* The kernel aligns a mapping of whole huge pages, and realloc then moves it without splitting
 * them. */
static size_t padded_count(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes < HUGE_ARRAY_SIZE ||
        bytes > SIZE_MAX / 2)
        return count;
    size_t padded = roundup(bytes + MALLOC_OVERHEAD, HUGE_PAGE_SIZE) - MALLOC_OVERHEAD;
    return padded - bytes <= bytes / PADDING_DIVISOR ? padded / size : count;
}

void *alloc_zeroed(size_t count, size_t size)
{
    count = padded_count(count, size);
    return prefer_huge_pages(alloc_check(calloc(MAX(count, 1), MAX(size, 1))), count * size);
}

void *alloc_grow(void *items, size_t *capacity, size_t needed, size_t size)
{
    if (items && needed <= *capacity)
        return items;
    /* A large one is moved without a copy, and its unused room counts against RLIMIT_DATA. */
    size_t step = *capacity * size < LARGE_ARRAY_SIZE ? *capacity : *capacity / 4;
    size_t grown = padded_count(MAX(MAX(needed, 8), *capacity + step), size);
    items = alloc_check(reallocarray(items, grown, size));
    *capacity = grown;
    return prefer_huge_pages(items, grown * size);
}

char *alloc_string(const char *text)
{
    return alloc_check(strdup(text));
}

char *alloc_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return alloc_check(length < 0 ? NULL : text);
}
