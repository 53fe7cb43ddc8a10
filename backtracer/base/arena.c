#include "backtracer/base/arena.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/base/alloc.h"

enum {
    BLOCK_SIZE = 32 * 1024
};

struct arena_block {
    struct arena_block *older;
    size_t size;
    unsigned char bytes[];
};

void arena_deinit(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
}

void *arena_alloc(struct arena *arena, size_t size)
{
    size = roundup(size, sizeof(uint64_t));
    if (!arena->newest || size > arena->newest->size - arena->used) {
        size_t block_size = MAX(size, BLOCK_SIZE);
        struct arena_block *block = alloc_check(malloc(sizeof *block + block_size));
        block->older = arena->newest;
        block->size = block_size;
        *arena = (struct arena){.newest = block};
    }
    void *start = arena->newest->bytes + arena->used;
    arena->used += size;
    return memset(start, 0, size);
}

char *arena_substring(struct arena *arena, const char *text, size_t limit)
{
    size_t length = strnlen(text, limit);
    return memcpy(arena_alloc(arena, length + 1), text, length);
}

char *arena_string(struct arena *arena, const char *text)
{
    return text ? arena_substring(arena, text, strlen(text)) : NULL;
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}

char *arena_vformat(struct arena *arena, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    size_t size = (size_t)MAX(length, 0) + 1;
    char *text = arena_alloc(arena, size);
    vsnprintf(text, size, format, arguments);
    return text;
}
