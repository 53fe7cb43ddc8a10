#include "backtracer/util/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/util/guard.h"

void *alloc_check(void *allocated)
{
    if (!allocated)
        guard_abandon(GUARD_OUT_OF_MEMORY);
    return allocated;
}

void *alloc_zeroed(size_t count, size_t size)
{
    return alloc_check(calloc(MAX(count, 1), MAX(size, 1)));
}

void *alloc_grow(void *items, size_t *capacity, size_t needed, size_t size)
{
    if (items && needed <= *capacity)
        return items;
    size_t grown = MAX(MAX(needed, 8), *capacity * 2);
    items = alloc_check(reallocarray(items, grown, size));
    *capacity = grown;
    return items;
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
